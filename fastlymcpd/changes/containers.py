"""Finds the name of the dictionary, ACL or store that a write is in, since its path has only an id."""

from contextlib import suppress

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Param
from fastlymcpd.catalog.records import VERSIONED, RecordKind
from fastlymcpd.catalog.routes import template
from fastlymcpd.changes.held.versions import HeldServices
from fastlymcpd.changes.model import Container, Read, Step
from fastlymcpd.changes.records.reader import Reader, Unreadable
from fastlymcpd.changes.records.targets import Target
from fastlymcpd.changes.records.values import label

_IN_SERVICE = "/service/{}/"


class Containers:
    """One for each plan. A read that fails or is denied only leaves the name out."""

    def __init__(self, catalog: Catalog, services: HeldServices, read: Read) -> None:
        self._catalog = catalog
        self._services = services
        self._read = read
        self._found: dict[tuple[RecordKind, tuple[str, ...]], Container] = {}

    async def of(self, call: Call) -> Container | None:
        write = self._catalog.records.write(call.operation)
        if not write or not call.operation or not (kind := self._holder(write.kind)):
            return None
        ids = tuple(call.path_values[part.name] for part in template(call.operation) if isinstance(part, Param))
        ids = ids[: 2 if kind.path.startswith(VERSIONED) else kind.path.count("{}")]
        if (kind, ids) not in self._found:
            name = ""
            with suppress(CallError, Unreadable):
                name = await self._name(kind, ids)
            self._found[kind, ids] = Container(kind=kind.name, id=ids[-1], name="" if name == ids[-1] else name)
        return self._found[kind, ids]

    def _holder(self, kind: RecordKind) -> RecordKind | None:
        kinds = self._catalog.records.kinds
        if kind.path.startswith(_IN_SERVICE):
            return kinds.get(f"{VERSIONED}{kind.path.split('/')[3]}/{{}}")
        outer = (each for path, each in kinds.items() if path.endswith("{}") and kind.path.startswith(f"{path}/"))
        return max(outer, key=lambda each: len(each.path), default=None)

    async def _name(self, kind: RecordKind, ids: tuple[str, ...]) -> str:
        reader = Reader(self._catalog, self._read)
        if not kind.path.startswith(VERSIONED):
            return label(kind, await reader.record(Target(kind, ids[:-1], ids[-1])) or {}, "")
        service = (await self._services.load(ids[0])).now
        for number in dict.fromkeys([*service.running.values(), *sorted(service.versions)[-1:]]):
            for name, record in (await reader.listing(Target(kind, (ids[0], str(number)), None))).items():
                if record.get("id") == ids[1]:
                    return name
        return ""


def place(step: Step, container: Container | None) -> None:
    """A dynamic snippet's content is not inside the snippet of that id, so it takes the snippet's name instead."""
    if container and container.kind == "snippet":
        for edit in step.edits:
            edit.name = container.name or edit.name
    else:
        step.container = container
