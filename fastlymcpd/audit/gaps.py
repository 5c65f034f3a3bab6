"""Finds the records that are missing from a trail, by their sequence numbers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter


@dataclass(frozen=True, slots=True)
class Gap:
    """The records `first` to `last` of one process are missing. The times are those of the records around them."""

    host: str
    instance: str
    first: int
    last: int
    after: datetime
    before: datetime


@dataclass(slots=True)
class _Run:
    first: int
    last: int
    began: datetime
    ended: datetime


class Sequences:
    """Keeps runs of consecutive numbers, so a whole trail takes an entry for each process and file.

    Only a hole between two records of one process is a gap. What comes before its first may have been rotated away.
    """

    def __init__(self) -> None:
        self._runs: defaultdict[tuple[str, str], list[_Run]] = defaultdict(list)

    def add(self, host: str, instance: str, seq: int, time: datetime) -> None:
        runs = self._runs[host, instance]
        if runs and seq == runs[-1].last + 1:
            runs[-1].last, runs[-1].ended = seq, time
        else:
            runs.append(_Run(seq, seq, time, time))

    def gaps(self) -> Iterator[Gap]:
        for (host, instance), runs in self._runs.items():
            furthest, *later = sorted(runs, key=attrgetter("first"))
            for run in later:
                if run.first > furthest.last + 1:
                    yield Gap(host, instance, furthest.last + 1, run.first - 1, furthest.ended, run.began)
                furthest = max(furthest, run, key=attrgetter("last"))
