"""The kinds of record that writes make, change and delete, and the operations that read and write each kind.

Most follow from the routes: `things/{}` is one record, `things` lists and creates them, and a path that is read and
written but has no members is a single document. overlay/91-records.toml has the exceptions.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from fastlymcpd.catalog.corrections import Entry, OverlayError
from fastlymcpd.catalog.model import Field, Location, Operation

VERSIONED = "/service/{}/version/{}/"
PRODUCTS = "/enabled-products/"
CONFIGURATION = "/configuration"
# A few request models list these, though only Fastly or the path sets them.
NOT_SETTABLE = ("id", "created_at", "updated_at", "deleted_at", "version")
COMPRESSION = ("compression_codec", "gzip_level")

Models = Callable[[str], Sequence[Field]]


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    UPSERT = "upsert"
    DELETE = "delete"


@dataclass(frozen=True, slots=True)
class Batch:
    """A write that names its records in its body."""

    operation: Operation
    member: str = ""  # the list in the body; empty if the body is the list
    action: Action | None = None  # None if each entry has its own, in `op`
    adds_to: str = ""  # a list field that it adds to rather than replaces
    size: int = 0  # the most that an undo puts in one; 0 if it is not used to undo


@dataclass(eq=False, slots=True)
class RecordKind:
    path: str  # of one record, with {} for each id
    name: str  # in plain words
    collection: str  # the path at which one is made; a single document's is its own
    key: str = "id"  # the field that its path ends in; empty for a single document
    key_is_chosen: bool = False  # by whoever makes the record, and not by Fastly
    id_in_reply: str = ""  # where a create's reply has the key, if under another name
    fields: Sequence[str] = ()  # those that are compared and restored
    write_only: Sequence[str] = ()  # Fastly takes these and never shows them
    unique: Sequence[str] = ()  # no two records agree in all of these
    resent: Sequence[str] = ()  # an update needs these even if they don't change
    replaced: Sequence[str] = ()  # an update resets these if it leaves them out
    linked: Sequence[str] = ()  # setting one of these changes the others
    exclusive: Sequence[Sequence[str]] = ()  # with the first of a group, a request can't have the others
    holds: Sequence[str] = ()  # the lists of what is deleted with it, as paths with {record}, {service} and {id}
    lost_with: str = ""  # if this field is set, deleting the record loses more than a read of it shows
    keeps_one: bool = False  # Fastly refuses to delete the last in a collection
    defaults: Mapping[str, str] = field(default_factory=dict)  # of a new record, where no reply shows them
    json_api_type: str = ""
    get: Operation | None = None
    lister: Operation | None = None
    writes: dict[Action, Operation] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)

    @property
    def is_product(self) -> bool:
        return self.path.startswith(PRODUCTS)


@dataclass(frozen=True, slots=True)
class Write:
    """What an operation does to records of one kind."""

    kind: RecordKind
    action: Action | None  # None for a batch whose entries each say
    batch: Batch | None = None


def route_of(operation: Operation) -> str:
    return re.sub(r"\{[^}]*\}", "{}", operation.path)


def body_fields(models: Models, operation: Operation) -> dict[str, Field]:
    """What a request can set, by the names that a read shows. JSON:API's attributes and relationships count alike."""
    found = []
    for param in operation.params:
        if param.location is Location.FORM:
            found.append(Field(param.wire_name.removesuffix("[]"), param.type, param.required))
        elif param.location is Location.BODY:
            parts = _json_api_parts(models, operation)
            inner = [parts[name].type for name in ("attributes", "relationships") if name in parts]
            found += [each for model in (inner if parts else [param.type]) for each in models(model)]
    return {each.name: each for each in found if not each.read_only and each.name not in NOT_SETTABLE}


class Records:
    """Raises OverlayError if an entry of the overlay fits nothing."""

    def __init__(self, operations: Iterable[Operation], models: Models, overlay: Sequence[Entry]) -> None:
        self.kinds: dict[str, RecordKind] = {}
        self._models = models
        self._routes: dict[str, dict[str, Operation]] = defaultdict(dict)
        self._by_name: dict[str, Operation] = {}
        self._writes: dict[str, Write] = {}
        for operation in operations:
            self._routes[route_of(operation)][operation.verb] = self._by_name[operation.name] = operation
        facts = {path: entry for tables in overlay for path, entry in tables.get("record", {}).items()}
        batches = {name: entry for tables in overlay for name, entry in tables.get("batch", {}).items()}

        for path in dict.fromkeys([*self._routes, *(entry["record"] for entry in batches.values())]):
            if kind := self._derive(path, dict(facts.get(path, {})), batches):
                self.kinds[path] = kind
                self._writes |= {each.name: Write(kind, action) for action, each in kind.writes.items()}
        if unused := facts.keys() - self.kinds.keys():
            raise OverlayError(f"no records are read and written at {sorted(unused)}")
        for name, entry in batches.items():
            kind, action = self.kinds[entry["record"]], Action(entry["action"]) if "action" in entry else None
            options = {key: value for key, value in entry.items() if key not in ("record", "action")}
            kind.batches.append(Batch(self.named(name), action=action, **options))
            self._writes[name] = Write(kind, action, kind.batches[-1])

    @property
    def service(self) -> RecordKind:
        return self.kinds["/service/{}"]

    @property
    def version(self) -> RecordKind:
        return self.kinds[VERSIONED.removesuffix("/")]

    def write(self, operation: Operation | None) -> Write | None:
        """None unless it writes records: a purge does not, nor does an activation."""
        return self._writes.get(operation.name) if operation else None

    def named(self, name: str) -> Operation:
        if name not in self._by_name:
            raise OverlayError(f"there is no method {name}")
        return self._by_name[name]

    def _at(self, path: str, verb: str) -> Operation | None:
        return self._routes.get(path, {}).get(verb)

    def _derive(self, path: str, facts: Entry, batches: Mapping[str, Entry]) -> RecordKind | None:
        is_product, is_member = path.startswith(PRODUCTS), path.endswith("/{}")
        if f"{path}/{{}}" in self._routes or (is_product and path.endswith(CONFIGURATION)):
            return None
        collection = facts.pop("collection", path.removesuffix("/{}") if not is_product else path)
        kind = RecordKind(path, _words(path), collection, "name" if path.startswith(VERSIONED) else "id")
        kind.get = self._at(path, "GET")
        if is_member and not is_product:
            kind.lister = self._at(facts.pop("listed_at", collection), "GET")
        else:
            kind.key = ""
        writes = {
            Action.CREATE: self._at(path, "POST") or self._at(collection, "POST"),
            Action.UPDATE: self._at(path, "PATCH") or self._at(path, "PUT"),
            Action.DELETE: self._at(path, "DELETE"),
        }
        if is_product:
            kind.get = self._at(path + CONFIGURATION, "GET") or kind.get
            writes |= {Action.UPSERT: writes[Action.UPDATE], Action.UPDATE: self._at(path + CONFIGURATION, "PATCH")}
        for action in Action:
            if action in facts:
                named = self.named(name) if (name := facts.pop(action)) else None
                writes = {other: each for other, each in writes.items() if each is not named} | {action: named}
        kind.writes = {action: each for action, each in writes.items() if each and each.name not in batches}
        is_batched = any(entry["record"] == path for entry in batches.values())
        # A POST to a path that has no members, and that nothing deletes, is a command such as "rotate".
        is_command = not is_member and kind.writes.keys() == {Action.CREATE}
        if not (kind.get or kind.lister) or not (kind.writes or is_batched) or is_command:
            return None
        return self._with_fields(kind, facts)

    def _with_fields(self, kind: RecordKind, facts: Entry) -> RecordKind:
        extra = facts.pop("also_fields", ())
        kind = replace(kind, **facts)
        setters = [each for action, each in kind.writes.items() if action is not Action.DELETE]
        settable = [name for each in setters for name in body_fields(self._models, each)]
        create = kind.writes.get(Action.CREATE)
        kind.key_is_chosen = not create or kind.key in settable or route_of(create) == kind.path
        if kind.key == "id" and "key" not in facts:
            kind.key_is_chosen = False
        # A key that is in the path is a field only where an update can change it, which is inside a version.
        in_path = {"service_id"} if "/service/{}" in kind.collection else set()
        in_path |= set() if kind.path.startswith(VERSIONED) else {kind.key}
        known = ["enabled"] * kind.is_product + [*settable, *extra]
        kind.fields = kind.fields or [
            name for name in dict.fromkeys(known) if name not in in_path and name not in kind.write_only
        ]
        if set(COMPRESSION) <= set(kind.fields):
            kind.linked, kind.exclusive = COMPRESSION, [*kind.exclusive, COMPRESSION]
        for operation in setters:
            if type_field := _json_api_parts(self._models, operation).get("type"):
                kind.json_api_type = str(type_field.allowed_values[0])
        return kind


def _json_api_parts(models: Models, operation: Operation) -> dict[str, Field]:
    """The members of the body's `data`. Empty unless the body is a JSON:API document."""
    bodies = [param.type for param in operation.params if param.location is Location.BODY]
    data = [each.type for body in bodies for each in models(body) if each.name == "data"]
    return {each.name: each for model in data for each in models(model)}


def _words(path: str) -> str:
    segments = [segment.replace("_", " ").replace("-", " ") for segment in path.split("/") if segment != "{}"]
    if path.startswith(PRODUCTS):
        return "product"
    if segments[-2] == "logging":
        return f"{segments[-1]} logging endpoint"
    return segments[-1] if segments[-1].endswith(("settings", "ss")) else segments[-1].removesuffix("s")
