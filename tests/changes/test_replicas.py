"""Two real servers that share PostgreSQL: applies at once, a hang-up, a frozen replica and a lost database."""

import asyncio
import json
import signal
from contextlib import ExitStack, closing

import pytest

from tests.changes.rollouts import WRITES, Rollout
from tests.support.fastly import StandIn
from tests.support.server import Server, read_response, tool_reply
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def fastly():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def replicas(fastly, postgres, tmp_path_factory):
    settings = asyncio.run(postgres.new_database(tmp_path_factory.mktemp("store")))
    config = "api.write_timeout_seconds = 120\n"
    config += "".join(f"changes.{name} = {json.dumps(value)}\n" for name, value in settings.items())
    with ExitStack() as stack:
        started = [Server(fastly, config=config).start() for _ in range(2)]
        yield [stack.enter_context(server) for server in started]


def answer(connection):
    with closing(connection):
        return tool_reply(read_response(connection).json).data


def test_applies_at_once_on_both_send_each_write_once(fastly, replicas):
    rollouts, connections = [Rollout(fastly).plan(replicas[number % 2]) for number in range(4)], []
    for rollout in rollouts:
        for replica in replicas * 2:
            rollout.begin(replica)
            connections.append(rollout.connection)
    assert [answer(connection)["status"] for connection in connections] == ["applied"] * len(connections)
    for rollout in rollouts:
        rollout.assert_applied(replicas[0])


def test_it_goes_on_after_a_hang_up_and_the_other_replica_waits_for_it(fastly, replicas):
    first, second = replicas
    rollout = Rollout(fastly).plan(first)
    stall = rollout.stall(first, "backend")
    rollout.connection.close()
    rollout.begin(second)
    assert rollout.stored(second)["status"] == "running"
    stall.release()
    assert answer(rollout.connection)["status"] == "applied"
    rollout.assert_applied(second)
    assert second.records("change", changeId=rollout.change) == []


def test_a_replica_that_wakes_after_the_other_took_over_sends_nothing_more(fastly, replicas):
    first, second = replicas
    rollout = Rollout(fastly).plan(first)
    stall = rollout.stall(first, "backend", applied=True)
    first.process.send_signal(signal.SIGSTOP)
    try:
        stall.release()
        rollout.wait_until(second, "interrupted")
        assert rollout.apply(second)["status"] == "applied"
    finally:
        first.process.send_signal(signal.SIGCONT)
    assert "Another may have taken it over" in answer(rollout.connection)["problems"][0]
    rollout.assert_applied(first)


def test_a_lost_database_interrupts_applies_and_they_resume_when_it_is_back(fastly, replicas, postgres):
    first, second = replicas
    rollouts = {step: Rollout(fastly).plan(first) for step in ("validation", *WRITES)}
    unstarted, executed = Rollout(fastly).plan(first), Rollout(fastly)
    stalls = [rollout.stall(first, step) for step, rollout in rollouts.items()]
    sent = [rollout.sent for rollout in rollouts.values()]
    with postgres.stopped():
        for stall in stalls:
            stall.release()
        assert {answer(rollout.connection)["status"] for rollout in rollouts.values()} == {"interrupted"}
        assert [rollout.sent for rollout in rollouts.values()] == sent
        assert ("store of changes" in unstarted.apply(second)["error"], unstarted.sent) == (True, [])
        assert "store of changes" in second.call(executed.token, "plan", code=executed.code).data["error"]

        done = second.execute(executed.token, executed.code).data
        assert ("error" in done, "change" in done, "not all on record" in done["hint"]) == (False, False, True)
        assert (executed.shop.active.number, len(executed.sent)) == (3, len(WRITES))

    for step, rollout in (*rollouts.items(), (None, unstarted)):
        # Only the replica that heard the answer can know that a purge was done.
        replica = first if step == "purge" else second
        wait_until(lambda rollout=rollout: rollout.stored(second)["status"] != "running")
        assert rollout.apply(replica)["status"] == "applied", step
        rollout.assert_applied(second)
