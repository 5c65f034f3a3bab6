"""The stand-in behaves as the other tests trust it to."""

import asyncio
import json
import subprocess
import sys
import time
from base64 import b64encode
from dataclasses import dataclass

import aiohttp
import pytest
from yarl import URL

from tests.support.fastly import ALWAYS, Mix, Purge, Reply, Reset, Stall, StandIn, Truncate, rate_limited, redirect


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


async def send(url, secret, verb, target, headers=(), **options):
    headers = {"Fastly-Key": secret, **dict(headers)}
    target = URL(url + target, encoded=True)
    async with aiohttp.request(verb, target, headers=headers, allow_redirects=False, **options) as response:
        return Answer(response.status, response.headers, await response.read())


@pytest.fixture
def api(fastly):
    usual = fastly.add_token()
    return lambda verb, target, token=usual, **options: send(fastly.url, token.secret, verb, target, **options)


async def test_tokens_describe_themselves(fastly, api):
    person, robot = fastly.add_token(), fastly.add_token(automation=True, shows_customer=False)
    shown = (await api("GET", "/tokens/self", person)).json
    assert (shown["id"], shown["user_id"], shown["customer_id"]) == (person.id, person.user_id, fastly.customer.id)
    assert "customer_id" not in (await api("GET", "/tokens/self", robot)).json
    assert (await api("GET", "/current_customer", robot)).json["id"] == fastly.customer.id
    assert [(await api("GET", "/current_user", token)).status for token in (person, robot)] == [200, 404]


async def test_a_token_works_from_its_creation_until_it_is_revoked_or_expires(fastly, api):
    secret = (await api("POST", "/tokens", data={"name": "new"})).json["access_token"]
    assert len(secret) == 32
    assert (await send(fastly.url, secret, "DELETE", "/tokens/self")).status == 204
    assert (await send(fastly.url, secret, "GET", "/service")).status == 401
    assert (await api("GET", "/service", fastly.add_token(expires_at=time.time() - 1))).status == 401


async def test_scopes_and_customers_bound_what_a_token_reaches(fastly, api):
    path = f"/service/{fastly.add_service().id}"
    reader, stranger = fastly.add_token(scope="global:read"), fastly.add_token(fastly.add_customer())
    assert (await api("GET", path, reader)).status == 200
    assert (await api("POST", f"{path}/purge_all", reader)).status == 403
    assert (await api("GET", path, fastly.add_token(services=["another"]))).status == 403
    assert (await api("GET", path, stranger)).status == 404
    assert (await api("GET", "/service", stranger)).json == []


async def test_a_change_takes_clone_edit_validate_activate(fastly, api):
    service = fastly.add_service()
    versions = f"/service/{service.id}/version"
    locked = await api("POST", f"{versions}/1/backend", data={"name": "b"})
    assert (locked.status, locked.json["msg"]) == (422, "Version locked")
    assert (await api("PUT", f"{versions}/1/clone")).json["number"] == 2
    await api("POST", f"{versions}/2/backend", data={"name": "b", "port": "8080"})
    assert (await api("GET", f"{versions}/2/validate")).json["status"] == "error"
    assert (await api("PUT", f"{versions}/2/activate")).status == 422
    await api("PUT", f"{versions}/2/backend/b", data={"address": "b.example.com"})
    assert (await api("PUT", f"{versions}/2/activate")).json["locked"]
    backends = (await api("GET", f"/service/{service.id}/details")).json["active_version"]["backends"]
    assert [(backend["name"], backend["port"]) for backend in backends] == [("origin", 443), ("b", 8080)]
    assert list(service.version(1).resources["backend"]) == ["origin"]


async def test_types_are_as_loose_as_fastlys(fastly, api):
    version = f"/service/{fastly.add_service(active=False).id}/version/1"
    made = await api("POST", f"{version}/request_settings", data={"name": "r", "force_ssl": "1", "force_miss": "true"})
    assert (made.json["version"], made.json["force_ssl"], made.json["force_miss"]) == ("1", "1", "0")
    assert (await api("GET", f"{version}/backend/origin")).json["prefer_ipv6"] is None


async def test_logging_endpoints_give_their_credentials_back(fastly, api):
    service = fastly.add_service()
    secret_key = service.active.add_logging("s3")["secret_key"]
    assert (await api("GET", f"/service/{service.id}/version/1/logging/s3/logs")).json["secret_key"] == secret_key
    assert secret_key.encode() in (await api("GET", f"/service/{service.id}/details")).body


async def test_a_slash_in_an_item_key_must_be_escaped(fastly, api):
    service = fastly.add_service()
    dictionary_id = service.active.add("dictionary", name="d")["id"]
    item = f"/service/{service.id}/dictionary/{dictionary_id}/item"
    unescaped = await api("PUT", f"{item}//a", data={"item_value": "1"})
    assert (unescaped.status, unescaped.headers["Content-Type"]) == (404, "text/html")
    await api("PUT", f"{item}/%2Fa", data={"item_value": "1"})
    assert service.items[dictionary_id] == {"/a": "1"}


async def test_purges_are_kept_and_only_purge_all_is_metered(fastly, api):
    service = fastly.add_service()
    await api("POST", "/purge/example.com/a/b", headers={"Fastly-Soft-Purge": "0"})
    bulk = await api("POST", f"/service/{service.id}/purge", json={"surrogate_keys": ["a//b"]})
    assert list(bulk.json) == ["a//b"]
    assert not {"Content-Type", "Fastly-RateLimit-Remaining"} & set(bulk.headers)
    token = fastly.add_token(writes_left=1)
    answers = [await api("POST", f"/service/{service.id}/purge_all", token) for _ in range(2)]
    assert [(a.status, a.headers["Fastly-RateLimit-Remaining"]) for a in answers] == [(200, "0"), (429, "0")]
    assert fastly.customer.purges == [
        Purge("url", None, "example.com/a/b", soft=True),
        Purge("key", service.id, "a//b"),
        Purge("all", service.id, None),
    ]


async def test_stores_keep_bytes(fastly, api):
    kv, secrets = fastly.customer.add_kv_store(), fastly.customer.add_secret_store()
    value, key = bytes(range(256)) * 8192, f"/resources/stores/kv/{kv.id}/keys/k"
    await api("PUT", key, data=memoryview(value), chunked=True)
    assert (await api("PUT", f"{key}?add=true", data=b"other")).status == 412
    assert (await api("GET", key)).body == value
    path = f"/resources/stores/secret/{secrets.id}/secrets"
    assert (await api("POST", path, json={"name": "s", "secret": "not Base64"})).status == 400
    await api("POST", path, json={"name": "s", "secret": b64encode(b"\xff").decode()})
    assert secrets.values == {"s": b"\xff"}


async def test_each_style_of_paging_ends(fastly, api):
    services = [fastly.add_service() for _ in range(3)]
    keys = f"/resources/stores/kv/{fastly.customer.add_kv_store(values=dict.fromkeys('abc', b'')).id}/keys?limit=2"
    fastly.customer.private_keys.update(a={}, b={}, c={})
    fastly.customer.operations.extend({"id": name} for name in "abc")

    first, last = [await api("GET", f"/service?per_page=2&page={page}") for page in (1, 2)]
    assert f'<{fastly.url}/service?per_page=2&page=2>; rel="next"' in first.headers["Link"]
    assert ([service["id"] for service in last.json], "next" in last.headers["Link"]) == ([services[2].id], False)

    cursor = (await api("GET", keys)).json["meta"]["next_cursor"]
    assert (await api("GET", f"{keys}&cursor={cursor}")).json == {"data": ["c"], "meta": {"limit": 2}}

    following = (await api("GET", "/tls/private_keys?page%5Bsize%5D=2")).json["links"]["next"]
    last = (await api("GET", following.removeprefix(fastly.url))).json
    assert ([key["id"] for key in last["data"]], last["links"]["next"]) == (["c"], None)

    operations = await api("GET", f"/api-security/v1/services/{services[0].id}/operations?limit=2&page=1")
    assert operations.json["data"] == [{"id": "c"}]


async def test_a_quiet_service_has_no_realtime_data(fastly, api):
    busy, quiet = fastly.add_service(), fastly.add_service(active=False)
    assert (await api("GET", f"/v1/channel/{busy.id}/ts/0")).json["Data"]
    assert "Error" in (await api("GET", f"/v1/channel/{quiet.id}/ts/h")).json
    assert len((await api("GET", f"/stats/service/{busy.id}")).json["data"]) == 3


async def test_requests_are_recorded_as_sent(fastly, api):
    token = fastly.add_token()
    await api("POST", "/a/..//%2f?b=%20", token, data=b"\x00", headers={"X-Test": "1"})
    [request] = fastly.received("POST", "/a/*", token=token)
    assert (request.target, request.body, request.headers["x-test"]) == ("/a/..//%2f?b=%20", b"\x00", "1")
    assert (request.status, request.applied) == (404, False)


async def test_scripts_answer_in_order_and_run_out(fastly, api):
    fastly.script(Reply(500), "POST", times=ALWAYS)
    fastly.script(rate_limited(retry_after=3), "GET", "/service", times=2)
    fastly.script(redirect("/elsewhere"))
    fastly.script(Reply(200, "text", gzip=True))
    answers = [await api("GET", "/service") for _ in range(5)]
    assert [answer.status for answer in answers] == [429, 429, 307, 200, 200]
    assert (answers[0].headers["Retry-After"], answers[3].headers["Content-Encoding"]) == ("3", "gzip")
    assert [answer.body for answer in answers[3:]] == [b"text", b"[]"]


@pytest.mark.parametrize(
    ("fault", "error", "applied"),
    [
        (Reset(), aiohttp.ClientOSError, False),
        (Reset(applied=True), aiohttp.ClientOSError, True),
        (Truncate(), aiohttp.ClientPayloadError, True),
    ],
)
async def test_a_broken_write_may_have_taken_effect(fastly, api, fault, error, applied):
    fastly.script(fault)
    with pytest.raises(error):
        await api("POST", "/service", data={"name": "new"})
    assert bool(fastly.customer.services) == fastly.requests[0].applied == applied


@pytest.mark.parametrize("applied", [False, True])
async def test_a_stall_holds_one_request_until_released(fastly, api, applied):
    stall = fastly.script(Stall(applied=applied), "POST")
    write = asyncio.create_task(api("POST", "/service", data={"name": "new"}))
    await fastly.until("POST")
    assert (len((await api("GET", "/service")).json), write.done()) == (applied, False)
    stall.release()
    assert ((await write).status, len(fastly.customer.services)) == (200, 1)


async def test_stopping_ends_stalled_requests(fastly, api):
    fastly.script(Stall())
    write = asyncio.create_task(api("POST", "/service"))
    await fastly.until("POST")
    fastly.stop()
    with pytest.raises(aiohttp.ClientConnectionError):
        await write


async def test_a_seed_repeats_its_mix_of_faults(fastly, api):
    async def statuses(seed):
        fastly.script(Mix(seed, 0.5, [Reply(500), Reply(503)]), times=20)
        return [(await api("GET", "/service")).status for _ in range(20)]

    first = await statuses(1)
    assert set(first) == {200, 500, 503}
    assert first == await statuses(1) != await statuses(2)


def test_a_port_in_use_is_an_error(fastly):
    with pytest.raises(OSError, match="in use"), StandIn(URL(fastly.url).port):
        pass


async def test_it_runs_as_a_process(pytestconfig):
    command = [sys.executable, "-m", "tests.support.fastly", "--customers", "2", "--services", "4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as process:
        try:
            started = json.loads(process.stdout.readline())
            customer = started["customers"][1]
            services = (await send(started["url"], customer["token"], "GET", "/service")).json
        finally:
            process.terminate()
    assert ([service["id"] for service in services], process.returncode) == (customer["services"], 0)
