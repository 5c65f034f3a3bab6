"""Turns an execution's ending into the JSON that the model gets: secrets encrypted, and within the cap.

Nothing here truncates a string, since that could split a secret. The runner truncates safely, and this module only
chooses which whole pieces to keep.
"""

import asyncio
import json
import logging
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

from fastlymcpd.broker.call_log import Write
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.outcome import Ending, Outcome, Returned, Stopped, Threw
from fastlymcpd.sandbox.protocol import ResultLimits, Setup
from fastlymcpd.shield.errors import BudgetError
from fastlymcpd.shield.outbound import Protected
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.result import ToolResult, encode
from fastlymcpd.tools.result_files import MAX_FILE_BYTES, ResultFiles
from fastlymcpd.tools.writes import by_service, list_writes, succeeded

_CONSOLE_NOTE_BYTES = 120
_SMALLER = "Return less: filter, slice, count, or keep only the fields that you need."

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Report:
    ending: Ending
    console: ConsoleLog
    writes: Sequence[Write]
    hints: Sequence[str]  # the broker's
    change: Mapping[str, object] = field(default_factory=dict)  # fields about the change that it made or planned


class _TooLarge(Exception):
    pass


def child_setup(classes: Sequence[str], max_bytes: int, files: ResultFiles | None, call_bytes: int) -> Setup:
    return Setup(tuple(classes), Shaper(max_bytes, files).limits, call_bytes)


def left_out(max_bytes: int) -> str:
    """Stands in for the details of a change that is too large to describe."""
    return (
        f"The details do not fit in a reply of {max_bytes} bytes. `fastlymcpd changes ID` shows them. "
        "To see a whole summary here, plan the work in smaller parts."
    )


class Shaper:
    def __init__(self, max_bytes: int, files: ResultFiles | None) -> None:
        self.max_bytes = max_bytes
        self._files = files

    @property
    def limits(self) -> ResultLimits:
        return ResultLimits(
            result_bytes=max(self.max_bytes, MAX_FILE_BYTES) if self._files else self.max_bytes,
            preview_over_bytes=self.max_bytes // 6,
            preview_bytes=self.max_bytes * 16 // 100,
            max_preview_bytes=self.max_bytes * 45 // 100,  # encryption at most doubles it
        )

    async def shape(self, report: Report, shield: Shield | None) -> tuple[ToolResult, Outcome]:
        """Whatever else fails or is cut, `writes` is delivered."""
        writes = await self._account(report, shield)
        try:
            return await _ResultBuilder(self.max_bytes, self._files, shield).build(
                report, writes
            ), report.ending.outcome
        except BudgetError as error:
            stopped = Stopped(Outcome.WITHHELD, f"The result was withheld: {error}", error.hint)
        except _TooLarge:
            stopped = Stopped(Outcome.OUTPUT_TOO_LARGE, f"Output too large: over {self.max_bytes} bytes.", _SMALLER)
        fields = {"error": stopped.message, "hint": stopped.hint, **writes}
        return ToolResult(encode(fields).decode(), is_error=True), stopped.outcome

    async def _account(self, report: Report, shield: Shield | None) -> dict[str, object]:
        writes = report.writes
        fields = dict(report.change)
        if writes:
            fields["writes"] = list_writes(writes, self.max_bytes // 2)
        unfinished = not isinstance(report.ending, Returned) or not all(map(succeeded, writes))
        if unfinished and (services := by_service(writes)):
            fields["byService"] = services
        if not fields:
            return fields
        with suppress(BudgetError):
            protected = (await shield.protect(encode(fields))).json_text if shield else encode(fields)
            if len(protected) <= self.max_bytes * 3 // 4:
                return dict(json.loads(protected))
        # These hold nothing that a snippet chose, so they need no scan.
        plain = {name: report.change[name] for name in ("change", "status") if name in report.change}
        if "summary" in report.change:
            plain["detailsLeftOut"] = left_out(self.max_bytes)
        return plain | ({"writes": list_writes(writes, 0)} if writes else {})


class _ResultBuilder:
    """Builds one reply. Space goes first to `writes`, then to the error or the result, then to the console."""

    def __init__(self, max_bytes: int, files: ResultFiles | None, shield: Shield | None) -> None:
        self._max_bytes = max_bytes
        self._files = files
        self._shield = shield
        self._fields: dict[str, object] = {}
        self._hints: list[str] = []
        self._withheld = 0

    async def build(self, report: Report, writes: dict[str, object]) -> ToolResult:
        ending = report.ending
        details, hints = _describe(ending)
        lines = [{"level": line.level, "text": line.text} for line in report.console.lines]
        if details or hints or report.hints or lines:
            beside = await self._protect(encode([details, [*hints, *report.hints], lines]))
            details, self._hints, lines = json.loads(beside.json_text)
            self._withheld = beside.withheld
        self._fields = details | writes
        result = await self._result(ending) if isinstance(ending, Returned) else None
        self._add_console(lines, report.console.dropped, result)
        if len(text := self._text(result)) > self._max_bytes:
            raise _TooLarge
        return ToolResult(text.decode(), is_error=result is None)

    async def _protect(self, json_text: bytes) -> Protected:
        return await self._shield.protect(json_text) if self._shield else Protected(json_text, withheld=0)

    def _text(self, result: Protected | None) -> bytes:
        hints = self._hints
        if withheld := self._withheld + (result.withheld if result else 0):
            hints = [*hints, f"{withheld} string(s) were withheld; the notice in the place of each says why."]
        rest = encode(self._fields | ({"hint": " ".join(hints)} if hints else {}))
        if result is None:
            return rest
        return b'{"result":' + result.json_text + (b"}" if rest == b"{}" else b"," + rest[1:])

    async def _result(self, returned: Returned) -> Protected:
        head, whole = returned.head, None
        try:
            whole = await self._protect(returned.json) if returned.json else None
        except BudgetError:
            if head.preview is None or len(returned.json) <= self._max_bytes:
                raise
            # Only the file is lost: the preview has a budget of its own.
        self._fields |= {"truncated": True} if head.truncated else {}
        if whole and (head.preview is None or len(self._text(whole)) <= self._max_bytes):
            return whole
        self._fields |= {"truncated": True, "resultBytes": head.size}
        preview = await self._protect(encode(head.preview))
        self._hints.append(f"The result is too large for a reply of {self._max_bytes} bytes, so this is a preview.")
        self._hints.append(await self._spill(whole.json_text) if whole else _SMALLER)
        return preview

    async def _spill(self, whole: bytes) -> str:
        if self._files is None:
            return _SMALLER
        try:
            self._fields["resultFile"] = str(await asyncio.to_thread(self._files.write, whole))
        except OSError as error:
            log.warning("can't write a result file: %s", error)
            return _SMALLER
        return "All of it is in the file `resultFile`, as JSON."

    def _add_console(self, lines: list[dict[str, str]], dropped: int, result: Protected | None) -> None:
        """Keeps whole lines from both ends. The result comes first, even before the note that lines are missing."""
        room = self._max_bytes - len(self._text(result))
        sizes = [len(encode(line)) + 1 for line in lines]
        if lines and (dropped or sum(sizes) + len(',"console":[]') > room):
            kept = max(0, room - _CONSOLE_NOTE_BYTES)
            last = _how_many_fit(sizes[::-1], kept // 5)
            first = _how_many_fit(sizes[: len(lines) - last], kept - sum(sizes[len(lines) - last :]))
            dropped += len(lines) - first - last
            lines = lines[:first] + lines[len(lines) - last :]
            if room >= _CONSOLE_NOTE_BYTES:
                self._hints.append(f"The console output is too large: {dropped} lines were dropped from its middle.")
        if lines:
            self._fields["console"] = lines


def _how_many_fit(sizes: Sequence[int], room: int) -> int:
    return bisect_right(list(accumulate(sizes)), room)


def _describe(ending: Ending) -> tuple[dict[str, object], Sequence[str]]:
    match ending:
        case Returned(head):
            return {}, head.hints
        case Threw(head):
            details = head.model_dump(by_alias=True, exclude_none=True, exclude={"kind", "cause", "message", "hints"})
            prefix = "Execution ran out of memory: " if ending.outcome is Outcome.OOM else ""
            return {"error": prefix + head.message, **details}, head.hints
        case Stopped(_, message, hint):
            return {"error": message}, [hint] if hint else []
