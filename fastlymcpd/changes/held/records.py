"""The records that held writes have made, changed or deleted, by the path that reads each."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.model import Param
from fastlymcpd.catalog.routes import template
from fastlymcpd.changes.held.responses import NOT_FOUND, Unplannable

Key = tuple[str, ...]
"""The decoded segments of a path. A KV key is one segment, whatever slashes it has."""


def key_of(call: Call) -> Key:
    if not call.operation:
        return tuple(unquote(segment) for segment in call.path.split("/")[1:])
    parts = [call.path_values[part.name] if isinstance(part, Param) else part for part in template(call.operation)]
    if parts[:3:2] == ["service", "version"] and len(parts) > 3:
        parts[3] = parts[3].lstrip("0") or "0"
    return tuple(parts)


def version_key(service_id: str, version: int) -> Key:
    return "service", service_id, "version", str(version)


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands for a record that only Fastly can work out."""

    operation: str  # the write that changed it


Held = Response | Unknown


class HeldRecords:
    def __init__(self) -> None:
        self._by_parent: defaultdict[Key, dict[str, Held]] = defaultdict(dict)
        self._deleted: set[Key] = set()  # even if made again: what was below them is gone
        self._written: set[Key] = set()  # the path of each write, and all above it

    def put(self, key: Key, held: Held) -> None:
        self._by_parent[key[:-1]][key[-1]] = held
        if held is NOT_FOUND:
            self._deleted.add(key)
            for parent in [parent for parent in self._by_parent if parent[: len(key)] == key]:
                del self._by_parent[parent]
        self.note_write(key)

    def note_write(self, key: Key) -> None:
        self._written.update(key[:length] for length in range(1, len(key) + 1))

    def written_below(self, key: Key) -> bool:
        return key in self._written

    def members(self, parent: Key) -> Mapping[str, Held]:
        return self._by_parent.get(parent, {})

    def get(self, key: Key) -> Response | None:
        """None if no held write decides what a read gives. Raises Unplannable if only Fastly could say."""
        held = self.members(key[:-1]).get(key[-1])
        if isinstance(held, Unknown):
            raise Unplannable("This read", f"only Fastly can say what {held.operation} leaves of its target")
        if held is None and any(key[:length] in self._deleted for length in range(1, len(key))):
            return NOT_FOUND
        return held

    def is_below_deleted(self, key: Key) -> bool:
        return any(self.members(key[:length]).get(key[length]) is NOT_FOUND for length in range(len(key) - 1))

    def copy(self, source: Key, clone: Key) -> None:
        """Gives a cloned version the held edits of its source."""

        def moved(keys: list[Key]) -> dict[Key, Key]:
            return {key: clone + key[len(source) :] for key in keys if key[: len(source)] == source}

        self._by_parent.update({new: dict(self._by_parent[old]) for old, new in moved(list(self._by_parent)).items()})
        self._deleted.update(moved(list(self._deleted)).values())
        self._written.update(moved(list(self._written)).values())
