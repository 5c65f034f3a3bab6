"""Who may say yes to a change, and the two ways of saying it: a form at the client, or a command.

The open form is stored with its change, so any replica can take the answer, and only once.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.gate import find_block
from fastlymcpd.changes.history import ROOT, Action, ChangeError, actor_of, audit_change, principal_of
from fastlymcpd.changes.model import Actor, Approval, Change, OpenForm, Status
from fastlymcpd.changes.store import Store
from fastlymcpd.config.approval import ApprovalSettings
from fastlymcpd.incident.controls import Controls

FORM_SECONDS = 600
CONFIRMATION = "yes"

_UNDECIDED = (Status.PLANNED, Status.AWAITING_APPROVAL)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    message: str
    label: str  # of the one field. Some clients accept a form with no field without showing it.
    seconds: float


@dataclass(frozen=True, slots=True)
class Answer:
    question_id: str
    action: Literal["accept", "decline", "cancel"]
    typed: str = ""


class Ask(Protocol):
    """Puts a question to the person at the client."""

    @property
    def answer(self) -> Answer | None:
        """The answer to an earlier question, if this call is the client's retry that brings it."""

    async def __call__(self, question: Question) -> Answer:
        """Waits for the answer. For a 2026 client it raises an exception, which must reach the listener."""


class Approvals:
    """Methods raise ChangeError and StoreError."""

    def __init__(self, settings: ApprovalSettings, store: Store, audit: AuditLog, controls: Controls) -> None:
        self._settings = settings
        self._store = store
        self._audit = audit
        self._controls = controls

    def may_see(self, actor: Actor, change: Change) -> bool:
        if actor.id == ROOT.id or actor.id == change.author.id:
            return True
        return bool(change.needs_approval) and self._is_approver(actor, change)

    def is_listed(self, actor: Actor) -> bool:
        """Whether `approvers` names the actor or one of their groups."""
        return not {actor.id, *(f"group:{group}" for group in actor.groups)}.isdisjoint(self._settings.approvers)

    def is_approved(self, change: Change) -> bool:
        """Whether these exact requests were approved, by someone who may under today's settings and blocks."""
        approval = change.approval
        if approval is None or approval.digest != change.digest or not self._may_approve(approval.by, change):
            return False
        return approval.by.id == ROOT.id or not find_block(self._controls, principal_of(approval.by))

    def describe(self, change: Change) -> dict[str, str]:
        """What approval a change still needs and how to get it; empty if it needs none."""
        if not change.needs_approval or change.status not in _UNDECIDED or self.is_approved(change):
            return {}
        command = f"`fastlymcpd approve {change.id}` (with `--server URL` from another machine)"
        if self._settings.by == "requester":
            how = (
                f'apply shows the user a form, where they must type "{CONFIRMATION}". If their client has no forms, '
                f"ask them to run {command}, then call apply again. Never run that command yourself."
            )
        else:
            how = f"Tell the user that an approver other than them must run {command}. Then call apply."
        return {"why": change.needs_approval, "by": self._settings.by, "how": how}

    async def obtain(self, change: Change, caller: Caller, ask: Ask | None) -> Change:
        """Gives the change approved, rejected, or still awaiting approval."""
        actor = actor_of(caller)

        def await_approval(stored: Change) -> None:
            if stored.status in _UNDECIDED and not self.is_approved(stored):
                stored.needs_approval = change.needs_approval
                stored.status, stored.approval = Status.AWAITING_APPROVAL, None

        waiting = await self._store.update(change.id, await_approval)
        may_ask = self._settings.by == "requester" and self._may_approve(actor, waiting) and not caller.read_only
        if ask is None or not may_ask or waiting.status is not Status.AWAITING_APPROVAL:
            return waiting
        answer = ask.answer or await ask(await self._open_form(waiting, caller))
        return await self._decide(change.id, lambda stored: _take(answer, stored, caller), actor, caller)

    async def find(self, actor: Actor, change_id: str) -> Change:
        """Says the same of a change that the actor may not see as of one that does not exist."""
        change = await self._store.get(change_id)
        if change is None or not self.may_see(actor, change):
            raise UnknownChange(
                "There is no such change, or it is not yours to see.",
                "A change is shown to its author, to root, and to approval.approvers of the same Fastly account.",
            )
        return change

    async def approve(self, actor: Actor, change_id: str, digest: str, caller: Caller | None = None) -> Change:
        """`digest` is that of the change as the actor was shown it."""
        if not self._may_approve(actor, await self.find(actor, change_id)):
            raise NotAllowed(
                "You asked for this change, so you can't approve it.",
                'approval.by is "another": ask one of approval.approvers, or root on the host.',
            )

        def approve(stored: Change) -> None:
            _require_undecided(stored, "approved")
            if not stored.needs_approval:
                raise ChangeError("This change needs no approval.", "Its author can apply it.")
            if digest != stored.digest:
                raise ChangeError("The digest is not that of this change.", "Read the change again, then approve it.")
            if not self.is_approved(stored):  # approving again must not make a plan last longer
                _approve(stored, actor)

        return await self._decide(change_id, approve, actor, caller)

    async def reject(self, actor: Actor, change_id: str, caller: Caller | None = None) -> Change:
        """Its author may, too, and an approval can be taken back until the change is applied in full."""
        await self.find(actor, change_id)

        def reject(stored: Change) -> None:
            if stored.status is not Status.REJECTED:
                if stored.status is not Status.INTERRUPTED or stored.origin == "execute":  # else it could be resumed
                    _require_undecided(stored, "rejected")
                _reject(stored, actor)

        return await self._decide(change_id, reject, actor, caller)

    def _may_approve(self, actor: Actor, change: Change) -> bool:
        if actor.id == ROOT.id:
            return True
        if _same_person(actor, change.author):
            return self._settings.by == "requester"
        return self._is_approver(actor, change)

    def _is_approver(self, actor: Actor, change: Change) -> bool:
        same_account = actor.customer_id is not None and actor.customer_id == change.author.customer_id
        return same_account and self.is_listed(actor)

    async def _open_form(self, change: Change, caller: Caller) -> Question:
        """It replaces any form that was open."""
        form = OpenForm(
            id=secrets.token_urlsafe(24),
            principal=caller.principal.id,
            digest=change.digest,
            expires=time.time() + FORM_SECONDS,
        )

        def keep(stored: Change) -> None:
            stored.form = form

        await self._store.update(change.id, keep)
        message = f"Apply {change.id} to your Fastly account?\n\n{change.summary}"
        return Question(form.id, message, f'Type "{CONFIRMATION}" to apply it', FORM_SECONDS)

    async def _decide(
        self, change_id: str, edit: Callable[[Change], None], actor: Actor, caller: Caller | None
    ) -> Change:
        """Makes the edit, and audits what it decided, if anything."""
        before: tuple[Status, Approval | None] | None = None

        def watched(stored: Change) -> None:
            nonlocal before
            before = stored.status, stored.approval
            edit(stored)

        change = await self._store.update(change_id, watched)
        if before != (change.status, change.approval):
            action: Action = "rejected" if change.status is Status.REJECTED else "approved"
            audit_change(self._audit, change, action, actor, caller)
        return change


class UnknownChange(ChangeError):
    pass


class NotAllowed(ChangeError):
    pass


def _same_person(one: Actor, other: Actor) -> bool:
    pairs = [(one.id, other.id), (one.user_id, other.user_id)]
    if not all(each.subject or each.key for each in (one, other)):  # those who sign in may share a held token
        pairs.append((one.token_id, other.token_id))
    return any(mine is not None and mine == theirs for mine, theirs in pairs)


def _take(answer: Answer, change: Change, caller: Caller) -> None:
    """An answer to any form but the open one decides nothing."""
    form = change.form
    if form is None or (form.id, form.principal) != (answer.question_id, caller.principal.id):
        return
    change.form = None
    if change.status is not Status.AWAITING_APPROVAL or form.digest != change.digest or time.time() > form.expires:
        return
    if answer.action == "decline":
        _reject(change, actor_of(caller))
    elif answer.action == "accept" and answer.typed.strip().lower() == CONFIRMATION:
        _approve(change, actor_of(caller))


def _approve(change: Change, actor: Actor) -> None:
    change.status, change.form = Status.PLANNED, None
    change.approval = Approval(by=actor, at=time.time(), digest=change.digest)


def _reject(change: Change, actor: Actor) -> None:
    change.status, change.form, change.rejected_by = Status.REJECTED, None, actor


def _require_undecided(change: Change, verb: str) -> None:
    if change.status not in _UNDECIDED:
        raise ChangeError(
            f"This change's status is {change.status}, so it can't be {verb}.",
            "Only a plan that has not been applied can be.",
        )
