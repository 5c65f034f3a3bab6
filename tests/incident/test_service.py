"""The real service: a reload, its status and metrics, a restart, and two replicas that share PostgreSQL."""

import asyncio
import json
import re
from contextlib import ExitStack, closing

import pytest

from fastlymcpd.auth.keys import new_key
from tests.support.fastly import Stall, StandIn
from tests.support.grants import grant, named_keys, write_secret
from tests.support.namespaces import private_network
from tests.support.oidc import bearer
from tests.support.server import Server, read_response, tool_call, tool_reply
from tests.support.supervised import NOBODY, Supervised
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

METRICS = "[metrics]\nport = 0\n"
PATIENT = "[api]\nwrite_timeout_seconds = 120\n"


def purge(service, key="k"):
    return f"await purgeApi.purgeTag({{service_id: '{service.id}', surrogate_key: '{key}'}});"


def gauge(server, name):
    text = server.metrics.request("GET").body.decode()
    return float(re.search(rf"^fastlymcpd_{name} (\S+)", text, re.MULTILINE)[1])


def answer(connection):
    with closing(connection):
        return tool_reply(read_response(connection).json).data


def begin_held(fastly, server, token, key, code, headers=None):
    """Starts a snippet, and returns once Fastly holds its purge of that key."""
    stall = fastly.script(Stall(), "POST", f"*/purge/{key}")
    connection = server.begin(token, tool_call("execute", code=code, timeout_seconds=120), headers)
    fastly.wait_for("POST", f"*/purge/{key}")
    return connection, stall


def test_what_drains_after_a_reload_is_counted_listed_and_bound(operator, monkeypatch):
    pytest.importorskip("prctl")
    with private_network(), StandIn() as fastly, Supervised(fastly, config=METRICS + PATIENT) as service:
        monkeypatch.setenv("STATE_DIRECTORY", str(service.state))
        shop, token = fastly.add_service("shop"), fastly.add_token()

        def status():
            return [each for each in service.notifications if each.startswith("STATUS=")][-1]

        clone = f"await versionApi.cloneServiceVersion({{service_id: '{shop.id}', version_id: 1}});"
        denied, first = begin_held(fastly, service, token, "a", purge(shop, "a") + purge(shop))
        frozen, second = begin_held(fastly, service, token, "b", purge(shop, "b") + clone)
        service.configure(f'{METRICS}{PATIENT}[policy]\ndeny = ["PurgeApi.*"]')
        assert service.command("reload").returncode == 0
        wait_until(lambda: "Serving: 2 running" in status() and "draining: 2 running" in status())
        assert (gauge(service, "executions_running"), gauge(service, "listeners_draining")) == (2, 1)
        assert operator.run("ps").out.count("running, in a draining listener") == 2

        first.release()
        assert "policy.deny" in answer(denied)["error"]
        assert operator.run("freeze", "--reason", "INC-7").status == 0
        second.release()
        assert "INC-7" in answer(frozen)["error"]
        assert operator.run("block", f"user:{token.user_id}").status == 0
        wait_until(lambda: re.search(r"FROZEN: .*olga.*INC-7.*BLOCKED: block of user:.*; 0 running", status()))
        wait_until(lambda: gauge(service, "listeners_draining") == 0)
        assert (gauge(service, "freezes"), gauge(service, "blocks")) == (1, 1)
        refused = service.request("GET", "/changes/chg_0", headers={"Fastly-Key": token.secret})
        assert (refused.status, b"block of user:" in refused.body) == (403, True)

        assert len([each for each in fastly.requests if each.verb != "GET"]) == 2
        assert {path.lstat().st_uid for path in service.state.rglob("*")} == {NOBODY.pw_uid}


def test_what_drains_loses_a_key_or_a_grant_that_the_reload_took_away():
    pytest.importorskip("prctl")
    keys = {name: new_key() for name in ("kept", "removed", "replaced", "ungranted", "demoted")}
    with private_network(), StandIn() as fastly:
        shop, service = fastly.add_service("shop"), Supervised(fastly)
        held = write_secret(service.directory / "held", fastly.add_token().secret)

        room = "[admission]\nmax_executions = 8\n[http]\nbody_seconds = 120\n"

        def configure(keys, admins, others):
            grants = grant(keys=admins, token_file=held, manage_access=True) + grant(keys=others, token_file=held)
            service.configure(room + PATIENT + named_keys(**keys) + grants)

        configure(keys, list(keys), ["kept"])
        with service, closing(service.connect()) as approving:
            body = b'{"digest": ""}'
            unfinished = bearer(keys["removed"]) | {"Content-Type": "application/json", "Content-Length": len(body)}
            approving.request("POST", "/changes/chg_0/approve", headers=unfinished)
            make_token = "await tokensApi.createToken({name: 'mine'});"
            running = {
                name: begin_held(fastly, service, None, name, purge(shop, name) + make_token, bearer(key))
                for name, key in keys.items()
            }
            now = {name: key for name, key in keys.items() if name != "removed"} | {"replaced": new_key()}
            configure(now, ["kept", "removed", "replaced"], ["demoted"])
            assert service.command("reload").returncode == 0
            approving.send(body)
            assert b"Since a reload, your key has been revoked" in read_response(approving).body
            for _, stall in running.values():
                stall.release()
            errors = {name: answer(connection).get("error", "") for name, (connection, _) in running.items()}

        why = {"removed": "revoked", "replaced": "revoked", "ungranted": "no grant", "demoted": "manage_access"}
        assert errors["kept"] == ""
        assert all(reason in errors[name] for name, reason in why.items()), errors
        assert len(fastly.received("POST", "/tokens")) == 1


def test_replicas_follow_each_other_and_a_host_is_bound_without_the_store(
    fastly, token, postgres, operator, tmp_path, monkeypatch
):
    settings = asyncio.run(postgres.new_database(tmp_path))
    store = "".join(f"changes.{name} = {json.dumps(value)}\n" for name, value in settings.items())
    store += "sandbox.ready_children = 1\n"
    good_config = operator.config.read_text() + store
    operator.config.write_text(good_config)
    shop = fastly.add_service("shop")

    def replica(host):
        return Server(fastly, config=store + METRICS + PATIENT, env={"STATE_DIRECTORY": str(tmp_path / host)}).start()

    def run_on(host, *command):
        monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / host))
        return operator.run(*command)

    def refusal(server):
        return server.execute(token, purge(shop)).data.get("error", "")

    with ExitStack() as stack:
        one, two = (stack.enter_context(server) for server in [replica("one"), replica("two")])
        running, stall = begin_held(fastly, two, token, "a", purge(shop, "a") + purge(shop))
        done = run_on("one", "freeze", "--reason", "first")
        assert (done.status, "every replica" in done.out, "first" in refusal(one)) == (0, True, True)
        wait_until(lambda: gauge(two, "freezes") == 1)
        stall.release()
        assert "first" in answer(running)["error"]
        assert run_on("two", "unfreeze").status == 0
        wait_until(lambda: refusal(one) == "")

        # The service still has its last good config, so it tells the others.
        operator.config.write_text("[broken")
        assert run_on("two", "block", "key:ci").status == 3
        wait_until(lambda: gauge(one, "blocks") == 1)
        operator.config.write_text(good_config)

        with postgres.stopped():
            done = run_on("one", "freeze", "--reason", "second")
            assert (done.status, "Other replicas were not told" in done.log) == (3, True)
            assert ("second" in refusal(one), refusal(two)) == (True, "")
            wait_until(lambda: gauge(two, "controls_in_sync") == 0)
            one.stop()
            one = stack.enter_context(replica("one"))
            assert ("second" in refusal(one), gauge(one, "blocks")) == (True, 1)
        wait_until(lambda: "second" in refusal(two))
        wait_until(lambda: gauge(two, "controls_in_sync") == 1)

        # A replica with an empty state directory asks the store before it serves.
        two.stop()
        assert "second" in refusal(stack.enter_context(replica("three")))
