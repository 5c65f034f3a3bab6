"""What is remembered of each call: its `api_call` audit records, and its entry in `writes`."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from fastlymcpd.audit.events import ApiCall
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.policy import Refused
from fastlymcpd.broker.request.call import Call, Intent
from fastlymcpd.broker.writes import Status, Write
from fastlymcpd.shield.scanner import holds_secret
from fastlymcpd.shield.shapes import OPENER

UNKNOWN_OPERATION = "unknown"
WITHHELD = "[withheld]"
MAX_VALUE_CHARS = 1024
# Without audit.required, how long a write waits for its record before it goes anyway.
OPTIONAL_RECORD_SECONDS = 0.5

_SERVICE_IN_PATH = re.compile(r"/(?i:services?)/(?P<service_id>[0-9A-Za-z]{16,24})(?![0-9A-Za-z_-])")


@dataclass(slots=True)
class Attempt:
    """One `call` frame. It is filled in as the call goes on, and holds nothing that may not be logged."""

    id: int
    started: float
    name: str = UNKNOWN_OPERATION
    verb: str | None = None
    writes: bool = False
    resources: dict[str, str] = field(default_factory=dict)
    refused_by: str | None = "execution_ended"  # stays so if the call is given up before it has been judged
    status: Status = "not_sent"

    def refuse(self, error: CallError) -> None:
        self.refused_by = error.rule if isinstance(error, Refused) else "invalid_call"

    def mark_sent(self) -> None:
        self.status = "unknown"


class Trail:
    def __init__(self, audit: AuditLog, caller: Caller, *, required: bool) -> None:
        self._audit = audit
        self._caller = caller
        self._required = required
        self._sink_is_slow = False
        self._writes: dict[int, Attempt] = {}

    @property
    def writes(self) -> list[Write]:
        return [Write(attempt.name, attempt.status) for attempt in self._writes.values()]

    def describe(self, attempt: Attempt, known: Intent | Call) -> None:
        attempt.name, attempt.writes = known.name, known.writes
        if isinstance(known, Call):
            attempt.verb = known.request.verb
            attempt.resources = {name: self._loggable(value) for name, value in _resources(known).items()}
        else:
            attempt.verb = known.verb
        if known.writes:
            self._writes[attempt.id] = attempt
        else:
            self._writes.pop(attempt.id, None)  # a raw POST that turns out only to read

    async def begin(self, attempt: Attempt) -> bool:
        """Records a write that is about to be sent. False if it must not be."""
        event = self._event(attempt, "begin")
        if self._required:
            return await self._audit.record(event)
        if self._sink_is_slow or self._audit.failing:
            self._audit.emit(event)
            return True
        try:
            async with asyncio.timeout(OPTIONAL_RECORD_SECONDS):
                await self._audit.record(event)
        except TimeoutError:
            self._sink_is_slow = True
        return True

    def end(self, attempt: Attempt) -> None:
        self._audit.emit(self._event(attempt, "end"))

    def _event(self, attempt: Attempt, phase: Literal["begin", "end"]) -> ApiCall:
        ended = phase == "end"
        return ApiCall(
            request_id=self._caller.request_id,
            call_id=attempt.id,
            phase=phase,
            token_id=self._caller.token_id,
            user_id=self._caller.user_id,
            customer_id=self._caller.customer_id,
            operation=attempt.name,
            verb=attempt.verb,
            write=attempt.writes,
            service_id=attempt.resources.get("service_id"),
            resources=attempt.resources,
            decision="refused" if attempt.refused_by else "allowed",
            rule=attempt.refused_by,
            status=attempt.status if ended else None,
            duration_ms=round((asyncio.get_running_loop().time() - attempt.started) * 1000) if ended else None,
        )

    def _loggable(self, value: str) -> str:
        token = self._caller.token
        hidden = len(value) > MAX_VALUE_CHARS or (token and token in value) or OPENER in value or holds_secret(value)
        return WITHHELD if hidden else value


def _resources(call: Call) -> Mapping[str, str]:
    if call.operation:
        return {name: value for name, value in call.path_values.items() if _names_a_resource(name)}
    # An unknown path may hold anything, but a change made through one must still be found by its service.
    service = _SERVICE_IN_PATH.search(unquote(call.path))
    return service.groupdict() if service else {}


def _names_a_resource(option: str) -> bool:
    """Not an item's key, a surrogate key, a purged URL, an access key, an address or a login."""
    return option.rpartition("_")[2] in ("id", "name")
