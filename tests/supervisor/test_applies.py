"""Applies under the supervisor, through a reload and a full disk."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.changes.rollouts import WRITES, Rollout
from tests.soak.host import filled
from tests.support.fastly import rate_limited
from tests.support.server import read_response, tool_reply
from tests.support.supervised import NOBODY, Supervised

pytestmark = pytest.mark.extended

# The supervisor has a mount namespace of its own.
ON_A_SMALL_DISK = f'mount -t tmpfs -o size=8m,mode=700,uid={NOBODY.pw_uid} tmpfs "$STATE_DIRECTORY" && exec "$@"'
LONG_WRITES = "[api]\nwrite_timeout_seconds = 120"


def test_a_reload_lets_an_apply_end_or_interrupts_it_between_writes(fastly):
    env = {"FASTLYMCPD_SANDBOX_TIMEOUT_SECONDS": "4"}  # which is how long the old listener lets an apply go on
    with Supervised(fastly, config=LONG_WRITES, env=env) as service:
        quick, slow, limited = (Rollout(fastly).plan(service) for _ in range(3))
        quick_stall, slow_stall = quick.stall(service, "purge"), slow.stall(service, "activation")
        limited.begin_until(service, "item", rate_limited(retry_after=3000))
        for rollout in (quick, slow, limited):
            rollout.connection.close()
        old = service.listener()
        assert service.command("reload").returncode == 0

        quick_stall.release()
        quick.wait_until(service, "applied")
        limited.wait_until(service, "interrupted")
        slow_stall.release()
        service.listener(other_than=old)
        assert slow.stored(service)["status"] == "interrupted"
        assert slow.states(service) == limited.states(service) == ["done"] * 3 + ["pending"] * 3
        for rollout in (quick, slow, limited):
            assert rollout.apply(service)["status"] == "applied"
            rollout.assert_applied(service)


def test_a_full_disk_stops_applies_before_their_next_write_and_execute_goes_on(fastly):
    with Supervised(fastly, config=LONG_WRITES, through=("sh", "-c", ON_A_SMALL_DISK, "sh")) as service:
        rollouts = {step: Rollout(fastly).plan(service) for step in ("validation", "clone", "activation", "purge")}
        unstarted, executed = Rollout(fastly).plan(service), Rollout(fastly)
        stalls = [rollout.stall(service, step) for step, rollout in rollouts.items()]
        sent = [rollout.sent for rollout in rollouts.values()]
        with filled(Path(f"/proc/{service.pid}/root{service.state}")):
            for stall, rollout in zip(stalls, rollouts.values(), strict=True):
                stall.release()
                with closing(rollout.connection):
                    reply = tool_reply(read_response(rollout.connection).json).data
                assert (reply["status"], "disk is full" in reply["problems"][0]) == ("interrupted", True)
            assert [rollout.sent for rollout in rollouts.values()] == sent
            assert ("disk is full" in unstarted.apply(service)["error"], unstarted.sent) == (True, [])
            done = service.execute(executed.token, executed.code).data
            assert ("error" in done, "not all on record" in done["hint"]) == (False, True)
            assert len(executed.sent) == len(WRITES)

        for rollout in rollouts.values():
            rollout.wait_until(service, "interrupted")
        for rollout in (*rollouts.values(), unstarted):
            assert rollout.apply(service)["status"] == "applied"
            rollout.assert_applied(service)
