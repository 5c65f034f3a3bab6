"""One `kill -9` of a server whose applies are stalled, one at each step, and what the next server makes of them."""

from contextlib import ExitStack

import pytest

from tests.changes.rollouts import READS, WRITES, Rollout
from tests.support.fastly import Stall, StandIn
from tests.support.server import Server, tool_call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

LIVE_WRITES = ("activation", "item", "deletion")
# By what happens next: the steps to stall at, and whether Fastly has taken the write by the time of the kill.
CASES = {
    "resume unsent": (READS, False),
    "resume taken": (WRITES, True),
    "resume not taken": (WRITES, False),
    "taken late": (LIVE_WRITES, False),
    "undo taken": (LIVE_WRITES, True),
}
CONFIG = "[api]\nwrite_timeout_seconds = 300\nread_timeout_seconds = 300\n[sandbox]\ntimeout_seconds = 120"


class Aftermath:
    def __init__(self):
        self.server = self.executed = None
        self.rollouts, self.stalls = {}, {}


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    after, env = Aftermath(), {"STATE_DIRECTORY": str(tmp_path_factory.mktemp("state"))}
    with StandIn() as fastly, ExitStack() as stack:
        successor = Server(fastly, config=CONFIG, env=env).start()
        stack.callback(successor.close)
        victim = stack.enter_context(Server(fastly, config=CONFIG, env=env))
        for case, (steps, taken) in CASES.items():
            for step in steps:
                rollout = after.rollouts[case, step] = Rollout(fastly).plan(victim)
                after.stalls[case, step] = rollout.stall(victim, step, applied=taken)
                stack.callback(rollout.connection.close)
        executed = after.executed = Rollout(fastly)
        executed.script(Stall(applied=True), "item")
        stack.callback(victim.begin(executed.token, tool_call("execute", code=executed.code)).close)
        executed.wait_for("item")

        victim.process.kill()
        after.server = successor.wait_until_ready()
        executed.change = successor.call(executed.token, "changes").data["changes"][0]["change"]
        for rollout in (*after.rollouts.values(), executed):
            rollout.wait_until(successor, "interrupted")
        yield after


def states_up_to(step, its_state):
    index = list(WRITES).index(step)
    return ["done"] * index + [its_state] + ["pending"] * (len(WRITES) - index - 1)


@pytest.mark.parametrize("step", READS)
def test_killed_between_writes_it_is_resumed_to_its_end(after, step):
    rollout = after.rollouts["resume unsent", step]
    assert rollout.apply(after.server)["status"] == "applied"
    rollout.assert_applied(after.server)


@pytest.mark.parametrize("step", WRITES)
def test_a_write_that_fastly_took_is_found_and_the_rest_are_sent(after, step):
    rollout, server = after.rollouts["resume taken", step], after.server
    assert rollout.states(server) == states_up_to(step, "sending")
    status = rollout.apply(server)["status"]
    if step == "purge":  # which no read shows
        assert (status, rollout.states(server)) == ("failed", states_up_to(step, "unknown"))
    else:
        rollout.assert_applied(server)
    rollout.assert_undo_restores(server)


@pytest.mark.parametrize("step", WRITES)
def test_a_write_that_fastly_did_not_take_is_not_sent_again(after, step):
    rollout, server = after.rollouts["resume not taken", step], after.server
    assert [rollout.apply(server)["status"] for _ in range(2)] == ["failed"] * 2
    assert rollout.states(server) == states_up_to(step, "unknown" if step == "purge" else "failed")
    rollout.assert_undo_restores(server)


@pytest.mark.parametrize("step", LIVE_WRITES)
def test_a_write_that_fastly_takes_after_it_was_looked_up_can_be_undone(after, step):
    rollout = after.rollouts["taken late", step]
    assert rollout.apply(after.server)["status"] == "failed"
    after.stalls["taken late", step].release()
    wait_until(lambda: rollout.wait_for(step).applied)
    rollout.assert_undo_restores(after.server)


@pytest.mark.parametrize("step", LIVE_WRITES)
def test_an_interrupted_change_can_be_undone_and_then_not_resumed(after, step):
    rollout = after.rollouts["undo taken", step]
    rollout.assert_undo_restores(after.server)
    sent = rollout.sent
    assert (rollout.apply(after.server)["status"], rollout.sent) == ("failed", sent)


def test_the_writes_of_a_killed_execute_are_on_record_and_can_be_undone(after):
    assert after.executed.states(after.server) == ["done", "done", "done", "sending"]
    after.executed.assert_undo_restores(after.server)
