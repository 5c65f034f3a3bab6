"""Where a record is, and calls to the operations that address it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Self
from urllib.parse import unquote

from fastlymcpd.broker.request.build import build_method_call
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import escape
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation, Param
from fastlymcpd.catalog.records import VERSIONED, RecordKind
from fastlymcpd.catalog.routes import template
from fastlymcpd.changes.model import Edit, Values

KV_ITEM = "/resources/stores/kv/{}/keys/{}"


@dataclass(frozen=True, slots=True)
class Target:
    kind: RecordKind
    parents: tuple[str, ...]  # the ids in the path of its collection; none if its own path does not have them
    key: str | None  # None for a single document, and for a new record until Fastly gives its id

    @classmethod
    def of(cls, catalog: Catalog, edit: Edit, path: str = "") -> Self | None:
        """The edit's target, or `path` if one is given. None if this catalog does not know its kind."""
        if not (kind := catalog.records.kinds.get(edit.route)):
            return None
        route = (kind.collection if edit.awaits_id else kind.path).split("/")
        segments = zip(route, (path or edit.target).split("/"), strict=False)
        ids = tuple(unquote(segment) for part, segment in segments if part == "{}")
        return cls(kind, ids, None) if edit.awaits_id or not kind.key else cls(kind, ids[:-1], ids[-1])

    @property
    def awaits_id(self) -> bool:
        return bool(self.kind.key) and self.key is None

    @property
    def is_kv_item(self) -> bool:
        return self.kind.path == KV_ITEM

    @property
    def ids(self) -> tuple[str, ...]:
        return self.parents if self.key is None else (*self.parents, self.key)

    @property
    def path(self) -> str:
        """That of its collection while it awaits its id."""
        route = self.kind.collection if self.awaits_id else self.kind.path
        return route.format(*map(escape, self.ids))

    @property
    def collection(self) -> "Target":
        return Target(self.kind, self.parents, None)

    def member(self, key: object) -> "Target":
        text = str(key)
        if self.kind.key == "prefix":
            with suppress(ValueError):
                text = str(ip_network(text, strict=False))
        parents = self.parents if self.kind.path.startswith(self.kind.collection) else ()
        return Target(self.kind, parents, text)

    def named_by(self, values: Values | None) -> "Target":
        """Where the record is once it has these values. Only inside a version does an update rename."""
        name = values.get("name") if values and self.kind.key == "name" else None
        return replace(self, key=str(name)) if name and self.kind.path.startswith(VERSIONED) else self


def call_to(catalog: Catalog, operation: Operation, ids: Sequence[str], options: Mapping[str, object]) -> Call:
    """Fills the operation's path with as many of the ids as it takes. Raises CallError."""
    params = [part.name for part in template(operation) if isinstance(part, Param)]
    return build_method_call(catalog, operation, {**options, **dict(zip(params, ids, strict=False))})
