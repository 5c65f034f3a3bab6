"""What is remembered of each call: its `api_call` audit records, and its entry in `writes`."""

import asyncio
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote

from fastlymcpd.audit.events import ApiCall
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.audit.record import WITHHELD
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.files.echoes import Echoes, sent_values
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import all_fields, short_urlencoded_fields
from fastlymcpd.broker.request.intent import Intent
from fastlymcpd.shield.scanner import holds_secret
from fastlymcpd.shield.shapes import OPENER

UNKNOWN_OPERATION = "unknown"
MAX_VALUE_CHARS = 1024
# Without audit.required, how long a write waits for its record before it goes anyway.
OPTIONAL_RECORD_SECONDS = 0.5

MAX_READ_BYTES = 64 * 1024  # a larger body is not parsed for names and ids
VERSION_MAKERS = ("VersionApi.cloneServiceVersion", "VersionApi.createServiceVersion")

_OPTION_NAME = re.compile(r"[a-z][a-z0-9_.\[\]]{0,39}")
_SERVICE_IN_PATH = re.compile(r"/(?i:services?)/(?P<service_id>[0-9A-Za-z]{16,24})(?![0-9A-Za-z_-])")


# The HTTP status; "unknown" if the request left and no answer came; "held" if it went into a plan.
Status = int | Literal["unknown", "not_sent", "held"]


@dataclass(slots=True)
class Write:
    """One entry of a result's `writes`. Unlike an audit record it holds what the snippet chose, such as a key."""

    call: str
    status: Status
    target: str | None = None  # the path; None if the call was refused before it was built
    name: str | None = None  # of what a POST makes
    id: str | None = None  # of what it made
    version: int | None = None  # that it made
    path_values: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class CallRecord:
    """One `call` frame. It is filled in as the call goes on, and holds nothing that may not be logged."""

    id: int
    started: float
    name: str = UNKNOWN_OPERATION
    verb: str | None = None
    writes: bool = False
    resources: dict[str, str] = field(default_factory=dict)
    refused_by: str | None = "execution_ended"  # stays so if the call is given up before it has been judged
    status: Status = "not_sent"
    matched: bool | None = None  # the answer of fastly.secretEquals
    option_names: str | None = None
    raw_path: str | None = None
    made_id: str | None = None
    made_version: int | None = None

    def refuse(self, error: CallError) -> None:
        self.refused_by = error.rule if isinstance(error, Refused) else "invalid_call"

    def mark_sent(self) -> None:
        self.status = "unknown"


class CallLog:
    def __init__(self, audit: AuditLog, caller: Caller, *, required: bool) -> None:
        self.change_id: str | None = None  # of the change that its writes belong to
        self._audit = audit
        self._caller = caller
        self._required = required
        self._sink_is_slow = False
        self._writes: dict[int, tuple[CallRecord, Write]] = {}

    @property
    def writes(self) -> list[Write]:
        return [
            replace(write, status=record.status, id=record.made_id, version=record.made_version)
            for _, (record, write) in sorted(self._writes.items())
        ]

    @property
    def writes_sent(self) -> int:
        return sum(record.status not in ("not_sent", "held") for record, _ in self._writes.values())

    def describe(self, record: CallRecord, known: Intent | Call) -> None:
        record.name, record.writes = known.name, known.writes
        if isinstance(known, Call):
            record.verb = known.request.verb
            record.resources = {name: self._loggable(value) for name, value in _resources(known).items()}
            upload = known.request.upload
            self.note_files(
                record, [upload["file"]["name"]] if upload else [each["name"] for each in known.request.files]
            )
        else:
            record.verb = known.verb
        if not known.writes:
            self._writes.pop(record.id, None)  # a raw POST that turns out only to read
        elif isinstance(known, Call):
            self._describe_write(record, known)
        else:
            self._writes[record.id] = record, Write(known.name, record.status)

    def note_files(self, record: CallRecord, names: Iterable[str]) -> None:
        if listed := ",".join(sorted(set(names))):
            record.resources["input_files"] = self._loggable(listed)

    def note_reply(self, record: CallRecord, call: Call, response: Response) -> None:
        """Keeps the id or version that a write made."""
        makes_version = call.name in VERSION_MAKERS
        if response.status >= 300 or len(response.body) > MAX_READ_BYTES:
            return
        if not (makes_version or call.request.verb == "POST"):
            return
        try:
            reply = json.loads(response.body)
        except (ValueError, RecursionError):
            return
        match reply:
            case {"number": int(number)} if makes_version:
                record.made_version = number
            case {"id": str(made)} | {"data": {"id": str(made)}}:
                record.made_id = self._loggable(made)

    def _describe_write(self, record: CallRecord, call: Call) -> None:
        small = len(call.request.body or b"") <= MAX_READ_BYTES
        fields = dict(all_fields(call.request) if small else short_urlencoded_fields(call.request))
        # The members of a JSON body can be the caller's data, such as keys, so only plain words count as names.
        names = [name for name in fields if _OPTION_NAME.fullmatch(name) and not holds_secret(name)]
        record.option_names = ",".join(sorted(names)) or None
        record.raw_path = None if call.operation else self._loggable(unquote(call.path))
        name = fields.get("name") or fields.get("item_key") if call.request.verb == "POST" else None
        named = name if isinstance(name, str) and len(name) <= MAX_VALUE_CHARS else None
        if named and call.request.files:
            named = Echoes(sent_values(call.request)).in_data(named)
        write = Write(call.name, record.status, unquote(call.path), named, path_values=call.path_values)
        self._writes[record.id] = record, write

    async def begin(self, record: CallRecord) -> bool:
        """Records a write that is about to be sent. False if it must not be."""
        event = self._event(record, "begin")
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

    def end(self, record: CallRecord) -> None:
        self._audit.emit(self._event(record, "end"))

    def _event(self, record: CallRecord, phase: Literal["begin", "end"]) -> ApiCall:
        ended = phase == "end"
        return ApiCall(
            request_id=self._caller.request_id,
            call_id=record.id,
            phase=phase,
            token_id=self._caller.principal.token_id,
            user_id=self._caller.principal.user_id,
            customer_id=self._caller.principal.customer_id,
            attribution=self._caller.attribution,
            operation=record.name,
            verb=record.verb,
            write=record.writes,
            service_id=record.resources.get("service_id"),
            resources=record.resources,
            decision="refused" if record.refused_by else "allowed",
            rule=record.refused_by,
            status=record.status if ended else None,
            matched=record.matched,
            change_id=self.change_id if record.writes and not record.refused_by else None,
            options=record.option_names,
            path=record.raw_path,
            made_id=record.made_id,
            made_version=record.made_version,
            duration_ms=round((asyncio.get_running_loop().time() - record.started) * 1000) if ended else None,
        )

    def _loggable(self, value: str) -> str:
        return loggable(value, [self._caller.credential.token] if self._caller.credential else [])


def loggable(text: str, secrets: Iterable[str]) -> str:
    """A caller's text, unless it could hold a secret or does hold one of `secrets`."""
    is_known = any(secret in text for secret in secrets)
    return WITHHELD if len(text) > MAX_VALUE_CHARS or is_known or OPENER in text or holds_secret(text) else text


def _resources(call: Call) -> Mapping[str, str]:
    if call.operation:
        return {name: value for name, value in call.path_values.items() if _names_a_resource(name)}
    # An unknown path may hold anything, but a change made through one must still be found by its service.
    service = _SERVICE_IN_PATH.search(unquote(call.path))
    return service.groupdict() if service else {}


def _names_a_resource(option: str) -> bool:
    """Not an item's key, a surrogate key, a purged URL, an access key, an address or a login."""
    return option.rpartition("_")[2] in ("id", "name")
