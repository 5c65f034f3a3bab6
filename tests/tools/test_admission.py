import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.config.sandbox import AdmissionSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.sandbox.outcome import Outcome
from fastlymcpd.tools.admission import Admission, NotAdmitted
from fastlymcpd.tools.capacity import Capacity, HostSize, Limit, check_file_limit, plan_capacity

GIB = 1 << 30


def admission(total, customer=None, token=None, wait=60):
    return Admission(Capacity(Limit(*total), Limit(*(customer or total)), Limit(*(token or total)), wait))


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


class Callers:
    """Each holds its slot until it is cancelled. A name is a customer's letter and a token's digit."""

    def __init__(self, gate):
        self.gate, self.order, self.running, self.tasks = gate, [], {}, []

    async def arrive(self, *names):
        for name in names:
            self.tasks.append(asyncio.create_task(self._hold(name)))
        await settle()

    async def _hold(self, name):
        async with self.gate.slot(name[0], name):
            self.order.append(name)
            self.running[asyncio.current_task()] = name
            try:
                await asyncio.Future()
            finally:
                del self.running[asyncio.current_task()]

    async def finish_all(self):
        while self.running:
            next(iter(self.running)).cancel()
            await settle()
        await asyncio.gather(*self.tasks, return_exceptions=True)


async def test_slots_go_round_customers_then_tokens():
    callers = Callers(admission((1, 20)))
    await callers.arrive("z0", "a1", "a1", "a1", "a2", "b1", "b1")
    await callers.finish_all()
    assert callers.order == ["z0", "a1", "b1", "a2", "b1", "a1", "a1"]


async def test_a_token_and_a_customer_at_their_limits_leave_room_for_others():
    callers = Callers(admission((4, 20), customer=(3, 20), token=(2, 20)))
    await callers.arrive("a1", "a1", "a1", "a2", "a2", "b1", "b1")
    assert callers.order == ["a1", "a1", "a2", "b1"]
    await callers.finish_all()
    assert len(callers.order) == 7


@pytest.mark.parametrize(("name", "whose"), [("a1", "this token"), ("a3", "this account"), ("c1", "this server")])
async def test_a_full_queue_refuses_at_once_and_says_whose_it_is(name, whose):
    callers = Callers(gate := admission((1, 3), customer=(1, 2), token=(1, 1)))
    await callers.arrive("z0", "a1", "a2", "b1")
    with pytest.raises(NotAdmitted, match=f"already waiting .* {whose}") as refused:
        await gate.slot(name[0], name).__aenter__()
    assert (refused.value.ending.outcome, gate.running, gate.waiting) == (Outcome.QUEUE_FULL, 1, 3)
    await callers.finish_all()


async def test_the_wait_is_bounded():
    gate = admission((1, 1), wait=0.01)
    async with gate.slot("a", "1"):
        with pytest.raises(NotAdmitted) as refused:
            await gate.slot("b", "2").__aenter__()
    assert (refused.value.ending.outcome, gate.running, gate.waiting) == (Outcome.QUEUE_TIMEOUT, 0, 0)


@given(st.lists(st.sampled_from(["a1", "a2", "b1", "c1"]) | st.lists(st.integers(0, 30), max_size=3), max_size=30))
async def test_limits_hold_and_no_slot_is_lost_whoever_leaves_when(steps):
    callers = Callers(gate := admission((3, 5), customer=(2, 4), token=(1, 3)))
    for step in steps:
        if isinstance(step, str):
            await callers.arrive(step)
        for index in step if isinstance(step, list) and callers.tasks else ():
            callers.tasks[index % len(callers.tasks)].cancel()
            await asyncio.sleep(0)
        await settle()
        names = list(callers.running.values())
        assert gate.running == len(names) == len(set(names)) <= 3
    await callers.finish_all()
    assert (gate.running, gate.waiting, gate._server.parts) == (0, 0, {})


@pytest.mark.parametrize(
    ("cores", "memory", "running", "per_token"),
    [(1, GIB // 2, 2, 1), (2, 2 * GIB, 7, 3), (2, 24 * GIB, 32, 8), (64, 512 * GIB, 256, 64)],
)
def test_defaults_follow_the_host_and_always_take_eight_parallel_calls(cores, memory, running, per_token):
    capacity = plan_capacity(AdmissionSettings(), 512, HostSize(cores, memory), shared=True)
    assert (capacity.total.running, capacity.per_token.running) == (running, per_token)
    assert capacity.per_token.running + capacity.per_token.waiting >= 8
    assert capacity.per_token.running <= capacity.per_customer.running < running


def test_memory_for_messages_is_taken_from_what_children_may_use():
    def running(**settings):
        return plan_capacity(AdmissionSettings(**settings), 512, HostSize(8, 8 * GIB), shared=True).total.running

    assert (running(), running(reply_memory_mb=2304), running(request_memory_mb=1280)) == (30, 22, 26)


@pytest.mark.parametrize(("limit", "warns"), [(1024, True), (4096, False)])
def test_a_limit_on_open_files_that_admission_can_pass_is_reported(caplog, limit, warns):
    capacity = plan_capacity(AdmissionSettings(max_executions=32), 512, HostSize(2, 8 * GIB), shared=True)
    check_file_limit(capacity, Settings(), limit)
    assert ("LimitNOFILE" in caplog.text) == warns


def test_one_user_has_the_whole_server():
    capacity = plan_capacity(AdmissionSettings(max_executions=8), 512, HostSize(1, GIB), shared=False)
    assert capacity.per_token == capacity.total == Limit(8, 256)
