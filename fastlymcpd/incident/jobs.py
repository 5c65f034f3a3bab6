"""The snippets and applies that run in this process."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

CANCEL_SECONDS = 3  # how long `cancel` waits for a job's sent writes to be answered

JobKind = Literal["execute", "plan", "apply"]
JobState = Literal["waiting", "running", "stopping", "cancelled"]


class JobView(BaseModel, frozen=True, alias_generator=to_camel, populate_by_name=True):
    id: str
    kind: JobKind
    state: JobState
    who: str
    names: list[str]
    request_id: str
    seconds: float
    writes: int  # that have been sent
    draining: bool


@dataclass(eq=False, kw_only=True)
class Job:
    id: str  # of its change
    kind: JobKind
    who: str
    names: frozenset[str]
    request_id: str
    writes: Callable[[], int]
    stop: Callable[[str], None]  # takes a sentence for the caller
    is_waiting: Callable[[], bool] = lambda: False
    started: float = field(default_factory=time.monotonic)
    cancelled: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def state(self) -> JobState:
        if self.cancelled:
            return "cancelled" if self.ended.is_set() else "stopping"
        return "waiting" if self.is_waiting() else "running"


class Jobs:
    def __init__(self) -> None:
        self.draining = False
        self._jobs: dict[Job, None] = {}

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        self._jobs[job] = None
        try:
            yield
        finally:
            del self._jobs[job]
            job.ended.set()

    def count(self, kind: JobKind) -> int:
        return sum(job.kind == kind for job in self._jobs)

    def views(self) -> list[JobView]:
        return list(map(self._view, self._jobs))

    async def cancel(self, ids: Sequence[str] | None, why: str) -> list[JobView]:
        """None stands for every job. Gives those that were found."""
        jobs = [job for job in self._jobs if ids is None or job.id in ids]
        for job in jobs:
            if not job.cancelled:
                job.cancelled = True
                job.stop(why)
        if endings := [asyncio.create_task(job.ended.wait()) for job in jobs]:
            for late in (await asyncio.wait(endings, timeout=CANCEL_SECONDS))[1]:
                late.cancel()
        return list(map(self._view, jobs))

    def _view(self, job: Job) -> JobView:
        return JobView(
            id=job.id,
            kind=job.kind,
            state=job.state,
            who=job.who,
            names=sorted(job.names),
            request_id=job.request_id,
            seconds=round(time.monotonic() - job.started, 1),
            writes=job.writes(),
            draining=self.draining,
        )
