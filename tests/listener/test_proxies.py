"""The shipped HAProxy and nginx configs, with TLS on both sides, before two replicas. Only names are changed."""

import itertools
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import pytest
import trustme

from tests.support.fastly import ALWAYS, Reply, Stall, StandIn
from tests.support.server import Endpoint, Server, read_response, rpc, tool_call, tool_reply
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

SHIPPED = Path(__file__).parents[2] / "packaging" / "proxy"
PUBLIC = {"Host": "mcp.example.com"}
GUIDE = Path(__file__).parents[2] / "docs" / "deployment.md"
REPLICA = """
[http]
allow_hosts = ["mcp.example.com"]
trusted_proxies = ["127.0.0.1"]
drain_grace_seconds = 3
tls_cert_file = "{0}/cert.pem"
tls_key_file = "{0}/key.pem"
tls_client_ca_file = "{0}/ca.pem"
"""
NGINX_MAIN = """
daemon off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; include site.conf;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
}
"""


def localize(name, changes):
    text = (SHIPPED / name).read_text()
    for shipped, local in changes.items():
        assert shipped in text
        text = text.replace(shipped, str(local))
    return text


def haproxy(directory, port, replicas, certificates):
    changes = {
        "/etc/haproxy/fastlymcpd": certificates,
        "    user haproxy\n    group haproxy\n": "",
        "log /dev/log": "log stderr",
        ":::443 v4v6": f"127.0.0.1:{port}",
        "/etc/haproxy/certs/mcp.example.com.pem": directory / "site.pem",
    }
    (directory / "haproxy.cfg").write_text(localize("haproxy.cfg", changes | replicas))
    return ["-db", "-f", directory / "haproxy.cfg"]


def nginx(directory, port, replicas, certificates):
    changes = {
        "/etc/nginx/fastlymcpd": certificates,
        "listen 443 ssl;\n    listen [::]:443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/certs/mcp.example.com.pem": directory / "site.pem",
        "/etc/ssl/private/mcp.example.com.key": directory / "site.pem",
    }
    (directory / "site.conf").write_text(localize("nginx.conf", changes | replicas))
    (directory / "nginx.conf").write_text(NGINX_MAIN)
    return ["-p", directory, "-e", "stderr", "-c", directory / "nginx.conf"]


@dataclass
class Site:
    front: Endpoint
    replicas: list
    tokens: list  # for each replica, some that the proxy sends to it


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Made by the guide's commands."""
    directory = tmp_path_factory.mktemp("certificates")
    commands = re.search(r"```sh\n(new=.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    subprocess.run(["sh", "-ec", commands], cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture(scope="module")
def server(api, certificates):
    with Server(api, config=REPLICA.format(certificates)) as server:
        yield server
        assert server.stop() == 0
        assert server.records("internal_error") == []
        assert "error: " not in server.stderr


@pytest.fixture(params=[haproxy, nginx])
def proxy_to(request, tmp_path, certificates):
    """Starts the proxy in front of two replicas, and returns its Endpoint."""
    name = request.param.__name__
    if not (program := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")

    def start(replicas, ready=True):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        addresses = {f"192.0.2.1{n}:8231": f"127.0.0.1:{replica.port}" for n, replica in enumerate(replicas, 1)}
        proxy = stack.enter_context(
            subprocess.Popen([program, *request.param(tmp_path, port, addresses, certificates)])
        )
        stack.callback(proxy.terminate)
        front = Endpoint(f"https://127.0.0.1:{port}/mcp", tls)
        wait_until(lambda: proxy.poll() is not None or is_up(front, ready))
        return front

    with ExitStack() as stack:
        yield start


@pytest.fixture
def site(proxy_to, api, server, certificates):
    """The first replica is the test's to end. The second is the module's."""
    with Server(api, config=REPLICA.format(certificates)) as first:
        front = proxy_to([first, server])
        yield Site(front, [first, server], sort_tokens(api, front, [first, server]))


def is_up(front, ready):
    with suppress(ConnectionError):
        return front.request("GET", "/readyz").status == 200 or not ready


def sort_tokens(api, front, replicas):
    tokens = [[], []]
    while min(map(len, tokens)) < 2:
        token = api.add_token()
        request_id = front.post(token, rpc("ping"), PUBLIC).headers["X-Request-Id"]
        wait_until(lambda: any(replica.records(requestId=request_id) for replica in replicas))  # noqa: B023
        tokens[bool(replicas[1].records(requestId=request_id))].append(token)
    return [some[:2] for some in tokens]


def purge(service, key, **options):
    code = f"return await purgeApi.purgeTag({{service_id: '{service.id}', surrogate_key: '{key}'}})"
    return tool_call("execute", code=code, **options)


def purged_keys(api, service):
    return sorted(request.path.rpartition("/")[2] for request in api.received("POST") if service.id in request.path)


def succeeded(response):
    return response.status == 200 and not tool_reply(response.json).is_error


@contextmanager
def load(site, service):
    """Each token writes and pings in a loop on a kept-alive connection. Yields the keys that have been purged."""
    stop, numbers, purged = threading.Event(), itertools.count(), []

    def work(token):
        with closing(site.front.connect()) as connection:
            while not stop.is_set():
                key = f"load-{next(numbers)}"
                response = site.front.post(token, purge(service, key), PUBLIC, connection=connection)
                assert succeeded(response), response
                purged.append(key)
                for _ in range(5):
                    assert site.front.post(token, rpc("ping"), PUBLIC, connection=connection).status == 200

    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, token) for token in itertools.chain(*site.tokens)]
        try:
            yield purged
        finally:
            stop.set()
            for worker in workers:
                worker.result()


def test_draining_a_replica_under_load_fails_no_request_and_repeats_none(site, api):
    service, (leaving, staying) = api.add_service(), site.replicas
    with load(site, service) as purged:
        leaving.wait_for("execution", count=4)
        assert leaving.stop() == 0
        for token in site.tokens[0]:
            staying.wait_for("execution", tokenId=token.id)
    assert purged_keys(api, service) == sorted(purged)


def test_killing_a_replica_fails_only_what_ran_on_it_and_replays_nothing(site, api):
    service, (doomed, survivor) = api.add_service(), (tokens[0] for tokens in site.tokens)
    stall = api.script(Stall(applied=True), "POST", times=2)
    with (
        closing(site.front.begin(doomed, purge(service, "lost"), PUBLIC)) as lost,
        closing(site.front.begin(survivor, purge(service, "kept"), PUBLIC)) as kept,
    ):
        wait_until(lambda: purged_keys(api, service) == ["kept", "lost"])
        site.replicas[0].process.kill()
        site.replicas[0].process.wait()
        with suppress(ConnectionError, HTTPException):
            assert read_response(lost).status == 502
        assert succeeded(site.front.post(doomed, purge(service, "next"), PUBLIC))
        stall.release()
        assert succeeded(read_response(kept))
    assert purged_keys(api, service) == ["kept", "lost", "next"]


def test_a_2025_clients_later_posts_reach_the_replica_that_has_its_call(site, api):
    cancel = json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}).encode()
    for replica, (token, _) in zip(site.replicas, site.tokens, strict=True):
        api.script(Stall(), "GET", "/service", token=token)
        headers = PUBLIC | site.front.initialize(token, PUBLIC)
        with closing(site.front.begin(token, tool_call("execute", code="await serviceApi.listServices()"), headers)):
            api.wait_for("GET", "/service", token=token)
            assert site.front.post(token, cancel, headers).status == 202
            assert replica.wait_for("execution", tokenId=token.id)[0]["outcome"] == "cancelled"


def test_the_proxy_passes_on_what_the_server_needs(proxy_to, server, api, token):
    front = proxy_to([server, server])
    for path in ("/mcp", "/mcp/") * 3:
        response = front.post(token, rpc("ping"), PUBLIC | {"X-Forwarded-For": "203.0.113.1"}, path=path)
        assert server.wait_for(requestId=response.headers["X-Request-Id"], status=200)[0]["sourceIp"] == "127.0.0.1"
    assert front.request("GET", "/.well-known/oauth-protected-resource", headers=PUBLIC).json["error"] == "not_found"
    for verb, tail in (("GET", ""), ("POST", "/approve"), ("POST", "/reject")):
        headers = PUBLIC | {"Fastly-Key": token.secret, "Content-Type": "application/json"}
        response = front.request(verb, f"/changes/chg_0{tail}", b'{"digest": ""}' if tail else None, headers)
        assert "no such change" in response.json["error"]["message"]
    assert not front.call(token, "search", query="purge", padding=" " * 4_000_000, headers=PUBLIC).is_error

    # Progress is not buffered, and a hang-up reaches the replica, before the first byte of the answer or after.
    api.script(Stall(), "GET", "/service", token=token, times=ALWAYS)
    for count, meta in enumerate(({"progressToken": 1}, None), 1):
        call = tool_call("execute", code="await serviceApi.listServices()", meta=meta)
        with closing(front.begin(token, call, PUBLIC)) as connection:
            api.wait_for("GET", "/service", token=token, count=count)
            if meta:
                with connection.getresponse() as response:
                    assert any(b"notifications/progress" in line for line in response)
        assert server.wait_for("execution", tokenId=token.id, count=count)[-1]["outcome"] == "cancelled"


def test_the_proxy_sends_no_token_to_a_replica_that_its_ca_did_not_certify(proxy_to, api, token):
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("replica.fastlymcpd.internal").configure_cert(serving)
    with StandIn(ssl=serving) as impostor:
        impostor.script(Reply(200, "ok"), times=ALWAYS)
        front = proxy_to([Endpoint(impostor.url)] * 2, ready=False)
        assert front.post(token, rpc("ping"), PUBLIC).status in (502, 503)
        assert impostor.requests == []
