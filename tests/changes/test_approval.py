"""Who may approve a change, and what an answer to the form decides, on a real store."""

import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

import pytest

from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes import approval
from fastlymcpd.changes.approval import Answer, Approvals, NotAllowed, UnknownChange
from fastlymcpd.changes.history import ROOT, ChangeError, actor_of
from fastlymcpd.changes.model import Change, Status, Step
from fastlymcpd.changes.store import open_store
from fastlymcpd.config.approval import ApprovalSettings
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.incident.controls import Controls
from tests.support.calls import make_caller


def caller(token, user, customer="shop"):
    return make_caller("request", token, token_id=token, user_id=user, customer_id=customer)


ANN, ANN_AGAIN, BOB = caller("a1", "ann"), caller("a2", "ann"), caller("b1", "bob")
CAT, OUTSIDER = caller("c1", "cat"), caller("o1", "out", customer="other")
APPROVERS = ["user:ann", "user:bob", "user:out", "user:None", "subject:cat", "group:cat", "key:cat"]


class Retry(Exception):
    pass


@dataclass
class Person:
    """Answers at once, or with no action ends the call, as for a 2026 client."""

    action: str | None = None
    typed: str = ""
    answer: Answer | None = None
    questions: list = field(default_factory=list)

    async def __call__(self, question):
        self.questions.append(question)
        if self.action is None:
            raise Retry
        return Answer(question.id, self.action, self.typed)


class Replica:
    def __init__(self, store, by):
        self.store, self.events = store, []
        self.approvals = Approvals(ApprovalSettings(by=by, approvers=APPROVERS), store, self, Controls(None))

    def emit(self, event):
        self.events.append((event.action, event.actor))

    async def plan(self, author=ANN, **fields):
        request = {"verb": "POST", "origin": "api", "target": "/service/s/purge_all", "headers": {}, "body": None}
        step = Step(index=0, operation="PurgeApi.purgeAll", request=request, effect=Effect.IRREVERSIBLE)
        usual = {"status": Status.PLANNED, "needs_approval": "it is live", "summary": "shop: purge everything"}
        change = Change(origin="plan", author=actor_of(author), steps=[step], **usual | fields)
        await self.store.add(change)
        return change

    async def open_form(self, change):
        """Gives the state that the client would bring back."""
        person = Person()
        with pytest.raises(Retry):
            await self.approvals.obtain(change, ANN, person)
        return person.questions[0].id

    async def retry(self, change, state, action="accept", by=ANN):
        return await self.approvals.obtain(change, by, Person(answer=Answer(state, action, "yes")))


@pytest.fixture
async def start(tmp_path):
    async def start(by="requester"):
        store = await stack.enter_async_context(open_store(ChangesSettings(), {"STATE_DIRECTORY": str(tmp_path)}))
        return Replica(store, by)

    async with AsyncExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    ("action", "typed", "status", "events"),
    [
        ("accept", " Yes\n", Status.PLANNED, [("approved", "user:ann")]),
        ("accept", "", Status.AWAITING_APPROVAL, []),
        ("accept", "no", Status.AWAITING_APPROVAL, []),
        ("cancel", "yes", Status.AWAITING_APPROVAL, []),
        ("decline", "yes", Status.REJECTED, [("rejected", "user:ann")]),
    ],
)
async def test_what_each_answer_decides(start, action, typed, status, events):
    replica, person = await start(), Person(action, typed)
    change = await replica.approvals.obtain(await replica.plan(), ANN, person)
    assert (change.status, replica.approvals.is_approved(change)) == (status, status is Status.PLANNED)
    assert await replica.store.get(change.id) == change
    assert replica.events == events
    assert "shop: purge everything" in person.questions[0].message


@pytest.mark.parametrize(("by", "asker"), [("another", ANN), ("requester", replace(ANN, read_only=True))])
async def test_no_form_is_sent_to_someone_who_may_not_approve(start, by, asker):
    replica, person = await start(by), Person("accept", "yes")
    change = await replica.approvals.obtain(await replica.plan(), asker, person)
    assert (change.status, person.questions) == (Status.AWAITING_APPROVAL, [])
    assert f"fastlymcpd approve {change.id}" in replica.approvals.describe(change)["how"]


async def test_another_replica_takes_the_answer(start):
    first, second = await start(), await start()
    change = await first.plan()
    approved = await second.retry(change, await first.open_form(change))
    assert first.approvals.is_approved(approved)
    assert first.approvals.describe(approved) == {}


async def test_an_answer_counts_only_for_its_own_form_caller_and_change_and_only_once(start):
    replica = await start()
    change, other = await replica.plan(), await replica.plan()
    replaced = await replica.open_form(change)
    state, others = await replica.open_form(change), await replica.open_form(other)
    for wrong, by in (("", ANN), ("made-up", ANN), (replaced, ANN), (others, ANN), (state, ANN_AGAIN), (state, BOB)):
        assert (await replica.retry(change, wrong, by=by)).status is Status.AWAITING_APPROVAL
    await replica.retry(other, others, "cancel")
    assert (await replica.retry(other, others)).status is Status.AWAITING_APPROVAL
    assert (await replica.retry(change, state)).approval


async def test_a_late_answer_decides_nothing(start, monkeypatch):
    replica = await start()
    change = await replica.plan()
    state, late = await replica.open_form(change), time.time() + approval.FORM_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: late)
    assert (await replica.retry(change, state)).status is Status.AWAITING_APPROVAL


async def test_an_answer_does_not_bring_back_a_change_that_was_rejected_meanwhile(start):
    replica = await start()
    change = await replica.plan()
    state = await replica.open_form(change)
    await replica.approvals.reject(actor_of(BOB), change.id)
    assert (await replica.retry(change, state)).status is Status.REJECTED


@pytest.mark.parametrize(
    ("by", "actor", "refusal"),
    [
        ("another", actor_of(BOB), None),
        ("another", ROOT, None),
        ("another", actor_of(ANN), NotAllowed),
        ("another", actor_of(ANN_AGAIN), NotAllowed),
        ("another", actor_of(CAT), UnknownChange),
        ("another", actor_of(OUTSIDER), UnknownChange),
        ("another", actor_of(caller("robot", None)), UnknownChange),
        ("requester", actor_of(ANN_AGAIN), None),
        ("requester", actor_of(BOB), None),
        ("requester", actor_of(CAT), UnknownChange),
    ],
)
async def test_who_may_approve(start, by, actor, refusal):
    replica = await start(by)
    change = await replica.plan()
    if refusal:
        with pytest.raises(refusal):
            await replica.approvals.approve(actor, change.id, change.digest)
    else:
        await replica.approvals.approve(actor, change.id, change.digest)
    assert replica.approvals.is_approved(await replica.store.get(change.id)) == (refusal is None)
    assert replica.events == ([] if refusal else [("approved", actor.id)])


async def test_an_approver_sees_no_change_of_an_unknown_account_or_that_needs_no_approval(start):
    replica = await start("another")
    unknown = await replica.plan(caller("x", None, customer=None))
    assert not replica.approvals.may_see(actor_of(caller("b2", "bob", customer=None)), unknown)
    assert not replica.approvals.may_see(actor_of(BOB), await replica.plan(needs_approval=""))


async def test_an_approval_is_for_the_exact_requests_and_under_the_present_settings(start):
    lenient, strict = await start(), await start("another")
    change = await lenient.plan()
    with pytest.raises(ChangeError, match="digest"):
        await lenient.approvals.approve(actor_of(ANN), change.id, (await lenient.plan()).digest)
    approved = await lenient.approvals.approve(actor_of(ANN), change.id, change.digest)
    assert (lenient.approvals.is_approved(approved), strict.approvals.is_approved(approved)) == (True, False)
    approved.steps[0].request["target"] = "/service/other/purge_all"
    assert not lenient.approvals.is_approved(approved)


async def test_approving_again_changes_nothing_and_a_rejection_is_final(start):
    replica = await start("another")
    change = await replica.plan()
    first = await replica.approvals.approve(actor_of(BOB), change.id, change.digest)
    assert await replica.approvals.approve(ROOT, change.id, change.digest) == first
    with pytest.raises(UnknownChange):
        await replica.approvals.reject(actor_of(CAT), change.id)
    for _ in range(2):
        assert (await replica.approvals.reject(actor_of(ANN), change.id)).rejected_by.id == "user:ann"
    with pytest.raises(ChangeError, match="rejected"):
        await replica.approvals.approve(ROOT, change.id, change.digest)
    assert replica.events == [("approved", "user:bob"), ("rejected", "user:ann")]


async def test_a_change_that_has_ended_can_be_neither_approved_nor_rejected(start):
    replica = await start()
    change = await replica.plan(status=Status.APPLIED)
    with pytest.raises(ChangeError, match="applied"):
        await replica.approvals.approve(ROOT, change.id, change.digest)
    with pytest.raises(ChangeError, match="applied"):
        await replica.approvals.reject(ROOT, change.id)
