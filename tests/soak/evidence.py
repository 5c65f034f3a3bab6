"""All that one run saw, from each side. The checks read nothing else."""

import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter


@dataclass(frozen=True)
class Caller:
    token_id: str
    token: str
    service_id: str
    dictionary_id: str
    canary: str  # its service's name, and part of every answer to its writes
    secret: str  # token-shaped, and stored in its service


@dataclass(frozen=True)
class Exchange:
    """One request, as its client saw it. `status` is None if no response came, and then `body` says why."""

    tag: str
    caller: int
    kind: str
    status: int | None
    body: str
    seconds: float
    hung_up: bool = False
    wave: int | None = None  # of the overload

    @property
    def report(self):
        """The tool's JSON, if it was delivered."""
        try:
            report = json.loads(json.loads(self.body)["result"]["content"][0]["text"])
        except (ValueError, LookupError, TypeError):
            return None
        return report if isinstance(report, dict) else None

    @property
    def served(self):
        return self.report is not None and "error" not in self.report

    @property
    def error(self):
        """The tool's error or the protocol's, if there is one."""
        if self.report is not None:
            return self.report.get("error", "")
        try:
            return json.loads(self.body)["error"]["message"]
        except (ValueError, LookupError, TypeError):
            return ""


@dataclass(frozen=True)
class Arrival:
    """One request, as the stand-in Fastly saw it."""

    verb: str
    path: str
    token: str | None
    status: int | None
    applied: bool


@dataclass(frozen=True)
class StoredChange:
    """A plan or an undo, as the store had it once the faults were over."""

    id: str
    tag: str
    verb: str  # of its writes: PUT for a plan, DELETE for an undo
    status: str
    states: dict[str, str]  # of its steps, by the item's key


@dataclass(frozen=True)
class Usage:
    """What the service's processes hold between them, at rest."""

    moment: str
    processes: int
    descriptors: int
    cgroups: int
    memory_bytes: int  # resident, without the Node children

    def is_back_to(self, start):
        same = self.processes == start.processes and self.cgroups == start.cgroups
        return same and self.descriptors <= start.descriptors


@dataclass
class Evidence:
    callers: list[Caller]
    exchanges: list[Exchange] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    planned: list[str] = field(default_factory=list)  # the ids of the plans and undos that callers were given
    changes: list[StoredChange] = field(default_factory=list)
    items: list[str] = field(default_factory=list)  # the keys in all the dictionaries, at the end
    faults: dict[str, int] = field(default_factory=dict)  # those that the stand-in and the host were made to have
    failed_reloads: list[str] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)  # the first is the start
    trail: str = ""
    stderr: str = ""
    exit_code: int | None = None
    survivors: int = 0  # processes that outlived the supervisor

    def records(self, event):
        """Lines that the full disk tore are left out."""
        found = []
        for line in self.trail.splitlines():
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if record["event"] == event:
                found.append(record)
        return found

    def count(self, fault):
        self.faults[fault] = self.faults.get(fault, 0) + 1


AS_JSON = TypeAdapter(Evidence)
