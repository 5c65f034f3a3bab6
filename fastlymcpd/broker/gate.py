"""Stops a call for what has happened since its execution began: a freeze, a block, a cancel, or a reload's policy."""

from fastlymcpd.audit.record import fold_login
from fastlymcpd.broker.caller import Caller, Principal
from fastlymcpd.broker.errors import Halted
from fastlymcpd.broker.policy import Policy, named_services
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import has_unreadable_json
from fastlymcpd.incident.control import Control
from fastlymcpd.incident.controls import Controls

FREEZE_HINT = "Reads and plans still work. Do not retry, or look for another way to write. Tell the user."
BLOCK_HINT = "Do not retry, or look for another way in. Tell the user to ask the server's operator."
_UNPLACED = "this write is not confined to another service, and there is a "


class Gate:
    """One caller's. It is asked again after every wait, up to the moment before a request leaves."""

    def __init__(self, controls: Controls, policy: Policy, caller: Caller, *, is_undo: bool) -> None:
        self._controls = controls
        self._policy = policy
        self._caller = caller
        self._exempt = is_undo and caller.operator
        self._closed_by = ""

    @property
    def has_controls(self) -> bool:
        return bool(self._controls.active())

    def close(self, rule: str) -> None:
        """Refuses every further write. Reads go on, since they settle writes whose answers were lost."""
        self._closed_by = rule

    def refusal(self, call: Call) -> Halted | None:
        if self._closed_by and call.writes:
            return Halted(call.name, self._closed_by, "the operator has stopped this change", "Tell the user.")
        for control in () if self._exempt else self._controls.active():
            if refusal := self._refuse(control, call):
                return refusal
        if (newer := self._policy.successor) and (refused := newer.judge(call, self._caller).refusal):
            return Halted(*refused.parts)
        return None

    def _refuse(self, control: Control, call: Call) -> Halted | None:
        if control.kind == "block":
            principal = self._caller.principal
            if is_named(principal, control.target) or _could_be_named(principal, control.target):
                return Halted(call.name, "block", f"there is a {control}", BLOCK_HINT)
        elif call.writes:
            frozen = control.target.casefold()
            if not frozen or frozen in map(str.casefold, named_services(call)):
                return Halted(call.name, "freeze", f"there is a {control}", FREEZE_HINT)
            if not _is_confined(call):
                return Halted(call.name, "freeze", f"{_UNPLACED}{control}", FREEZE_HINT)
        return None


def find_block(controls: Controls, principal: Principal) -> Control | None:
    blocks = (control for control in controls.active() if control.kind == "block")
    return next((control for control in blocks if is_named(principal, control.target)), None)


def is_named(principal: Principal, name: str) -> bool:
    """A name with no kind is a login, or a name of any kind."""
    kind, _, value = name.partition(":")
    login = fold_login(principal.login or "")
    if value:
        return login == fold_login(value) if kind == "login" else name in principal.names
    return login == fold_login(name) or any(name == each.partition(":")[2] for each in principal.names)


def _could_be_named(principal: Principal, name: str) -> bool:
    """A token whose ids Fastly would not tell could be any."""
    if principal.signed_in or principal.token_id:
        return False
    kind, _, value = name.partition(":")
    return kind == "token" or (principal.user_id is None and (kind == "user" or not value))


def _is_confined(call: Call) -> bool:
    """Only a plain service id in the path says whose resource is changed. A store or a URL may be any service's."""
    service_id = call.service_id or ""
    return service_id.isascii() and service_id.isalnum() and not has_unreadable_json(call.request)
