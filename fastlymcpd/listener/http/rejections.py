"""Audits refused requests. Anyone can cause these records, so a flood of them is folded into counts."""

import asyncio
from dataclasses import replace

from fastlymcpd.audit.events import Probe, RequestRejected
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.buckets import Buckets, Clock, take

FOLD_SECONDS = 1
MAX_FOLDED_SOURCES = 32


class Rejections:
    def __init__(self, audit: AuditLog, clock: Clock) -> None:
        self._audit = audit
        self._alike = Buckets(burst=100, per_second=2, clock=clock)
        self._all = Buckets(burst=1000, per_second=50, clock=clock)
        self._folded: dict[tuple[str | None, str], RequestRejected | Probe] = {}
        self._timer: asyncio.TimerHandle | None = None

    def record(self, event: RequestRejected | Probe) -> None:
        kind = event.indicator if isinstance(event, Probe) else event.category
        if not take((self._alike, (event.source_ip, kind)), (self._all, None)):
            self._audit.emit(event)
            return
        if (event.source_ip, kind) not in self._folded and len(self._folded) >= MAX_FOLDED_SOURCES:
            event = replace(event, source_ip=None)
        event = replace(event, attribution=None)  # the record will stand for other callers too
        first = self._folded.get((event.source_ip, kind), event)
        self._folded[event.source_ip, kind] = replace(first, count=(first.count or 0) + 1)
        self._timer = self._timer or asyncio.get_running_loop().call_later(FOLD_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for event in self._folded.values():
            self._audit.emit(event)
        self._folded.clear()
