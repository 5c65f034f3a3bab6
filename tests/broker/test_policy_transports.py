"""The same policy, through each way of running the real program."""

import json
import os
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from tests.support.server import COMMAND, LEGACY, MODERN, Server, tool_call, tool_reply

pytestmark = pytest.mark.extended

CONFIG = """
[policy]
deny = ["ServiceApi.delete*", "*.listBackends"]
services = ["{ours}"]
[[policy.rules]]
tokens = ["{token}"]
allow = ["ServiceApi.*", "PurgeApi.*", "BackendApi.*"]
[[policy.rules]]
customers = ["another"]
read_only = true
"""
# Each call, and the rule that refuses it.
CALLS = {
    "serviceApi.getService({service_id: ours})": None,
    "purgeApi.purgeAll({service_id: ours})": None,
    "serviceApi.deleteService({service_id: ours})": "policy.deny",
    "serviceApi.deleteServiceWithHttpInfo({service_id: ours})": "policy.deny",
    "fastly.request({method: 'DELETE', path: `/service/${ours}`})": "policy.deny",
    "fastly.request({path: '/unknown'})": "policy.deny",
    "fastly.paginate(backendApi.listBackends, {service_id: ours, version_id: 1}).next()": "policy.deny",
    "purgeApi.purgeAll({service_id: theirs})": "policy.services",
    "serviceApi.createService({name: 'new'})": "policy.services",
    "versionApi.listServiceVersions({service_id: ours})": "policy.rules[0].allow",
}
READ, WRITE = list(CALLS)[:2]


@pytest.fixture(params=["remote", "one-token http", "stdio", "exec"])
def transport(request):
    return request.param


@pytest.fixture
def token(fastly):
    return fastly.add_token()


@pytest.fixture
def services(fastly):
    return {"ours": fastly.add_service().id, "theirs": fastly.add_service().id}


@pytest.fixture
def start(transport, fastly, token, services, tmp_path):
    """Gives a function from calls to the rule that refused each. Its keywords go to the MCP request."""
    config = CONFIG.format(token=token.id, **services)
    own_token = {"FASTLY_API_TOKEN": token.secret}

    def run(*arguments, input):
        (tmp_path / "config.toml").write_text(config)
        places = ["--config", tmp_path / "config.toml", "--api-url", fastly.url, "--realtime-url", fastly.url]
        command, environment = [COMMAND, transport, *arguments, *places], os.environ | own_token
        return json.loads(
            subprocess.run(command, input=input, env=environment, text=True, stdout=subprocess.PIPE).stdout
        )

    def over_stdio(flags, code, tool="execute"):
        request = json.dumps(tool_call(tool, code=code, revision=MODERN)[0])
        return tool_reply(run(*flags, input=request + "\n")).data

    def refusals(execute, calls, **options):
        rule = r"(error) => /refused by (\S+):/.exec(error.message)?.[1] ?? error.message"
        outcomes = ", ".join(f"await {call}.then(() => null, {rule})" for call in calls)
        return execute(f"const {{ours, theirs}} = {json.dumps(services)}; return [{outcomes}]", **options)["result"]

    @contextmanager
    def start(*flags):
        if transport == "exec":
            yield partial(refusals, lambda code: run("-", *flags, input=code))
        elif transport == "stdio":
            yield partial(refusals, partial(over_stdio, flags))
        else:
            mode = {} if transport == "remote" else {"command": ("--transport", "http"), "env": own_token}
            with Server(fastly, *flags, config=config, **mode) as server:
                yield partial(
                    refusals, lambda code, tool="execute", **rest: server.call(token, tool, code=code, **rest).data
                )

    return start


def sent(fastly):
    return [request.path for request in fastly.requests if request.path != "/tokens/self"]


def test_each_rule_holds(transport, start, fastly, services):
    with start() as refusals:
        assert refusals(CALLS) == list(CALLS.values())
        assert sent(fastly) == [f"/service/{services['ours']}", f"/service/{services['ours']}/purge_all"]
        if transport != "exec":
            assert refusals([READ, WRITE], tool="execute_read_only") == [None, "caller.read_only"]
        if transport not in ("exec", "stdio"):
            for revision in (LEGACY, MODERN):
                headers = {"Fastly-MCP-Read-Only": "true"}
                assert refusals([READ, WRITE], headers=headers, revision=revision) == [None, "caller.read_only"]
    assert len(fastly.received("POST")) == 1


def test_the_read_only_flag_holds_whatever_the_caller_asks(transport, start, fastly, services):
    asks = {} if transport in ("exec", "stdio") else {"headers": {"Fastly-MCP-Read-Only": "false"}}
    with start("--read-only") as refusals:
        assert refusals([READ, WRITE], **asks) == [None, "policy.read_only"]
    assert sent(fastly) == [f"/service/{services['ours']}"]
