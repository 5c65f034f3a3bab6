"""Who acts on a change, and the audit records of its life."""

from typing import Literal

from fastlymcpd.audit.events import ChangeEvent
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.caller import Caller, Principal
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.model import Actor, Change

Action = Literal["planned", "approved", "rejected", "started", "resumed", "ended"]

ROOT = Actor(id="root")


class ChangeError(Exception):
    """What was asked of a change can't be done. The message and the hint are for the caller."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def actor_of(caller: Caller) -> Actor:
    """A person stays the same actor when their token is replaced."""
    principal = caller.principal
    return Actor(
        id=ROOT.id if caller.operator else principal.name,
        token_id=principal.token_id,
        user_id=principal.user_id,
        customer_id=principal.customer_id,
        subject=principal.subject,
        login=principal.login,
        key=principal.key,
        groups=list(principal.groups),
    )


def principal_of(actor: Actor) -> Principal:
    """With just the names that it had when it acted."""
    return Principal(
        actor.id,
        None,
        token_id=actor.token_id,
        user_id=actor.user_id,
        subject=actor.subject,
        login=actor.login,
        groups=tuple(actor.groups),
        key=actor.key,
    )


def audit_change(audit: AuditLog, change: Change, action: Action, actor: Actor, caller: Caller | None) -> None:
    """`caller` is None for a command on the host."""
    effects = {step.effect for step in change.steps}
    audit.emit(
        ChangeEvent(
            request_id=caller.request_id if caller else None,
            change_id=change.id,
            action=action,
            status=change.status.value,
            origin=change.origin,
            actor=actor.id,
            token_id=actor.token_id,
            user_id=actor.user_id,
            customer_id=actor.customer_id,
            attribution=caller.attribution if caller else None,
            planned_by=change.author.id,
            approved_by=change.approval.by.id if change.approval else None,
            applied_by=change.applied_by.id if change.applied_by else None,
            reason=change.reason or None,
            undoes=change.undoes,
            steps=len(change.steps) or None,
            effect=next((effect.value for effect in reversed(Effect) if effect in effects), None),
        )
    )
