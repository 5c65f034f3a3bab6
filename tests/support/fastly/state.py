"""What the stand-in remembers. Everything but the tokens hangs from a customer, which keeps accounts apart."""

import time
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

from .facts import LOGGING_CREDENTIALS, VERSIONED
from .kinds import kind_at, match, template_of
from .wire import find, message, random_text, timestamp


@dataclass
class Version:
    number: int
    active: bool = False
    locked: bool = False
    staged: bool = False
    comment: str = ""
    created_at: str = field(default_factory=timestamp)
    # Records by kind ("backend", "logging/s3"), then by name, or by id where the path has that. A kind of which
    # a version has only one, such as "settings", keeps it under "".
    resources: dict = field(default_factory=lambda: defaultdict(dict))

    def add(self, kind, /, **fields):
        shape = kind_at(VERSIONED + kind)
        record = shape.new(fields)
        self.resources[kind][record[shape.key]] = record
        return record

    def add_logging(self, kind, /, name="logs", **fields):
        credentials = {credential: random_text(24) for credential in LOGGING_CREDENTIALS.get(kind, ())}
        if "url" in credentials:
            credentials["url"] = f"https://collector.example.com/receiver/{credentials['url']}"
        return self.add(f"logging/{kind}", name=name, **credentials | fields)


@dataclass
class Service:
    name: str
    customer_id: str
    comment: str = ""
    type: str = "vcl"
    id: str = field(default_factory=random_text)
    versions: list = field(default_factory=lambda: [Version(1)])
    # Values by dictionary id, then by key.
    items: dict = field(default_factory=lambda: defaultdict(dict))
    snippets: dict[str, str] = field(default_factory=dict)  # the content of dynamic snippets, by id
    products: dict[str, dict] = field(default_factory=dict)  # the configuration of each that is enabled
    validation_errors: list[str] = field(default_factory=list)  # while it has any, no version is valid
    created_at: str = field(default_factory=timestamp)

    @property
    def staged(self):
        return next((version for version in self.versions if version.staged), None)

    def find_by_id(self, kind, record_id):
        """The newest record of a dictionary, an ACL, a pool or a snippet, whose id outlives a clone."""
        records = {each["id"]: each for version in self.versions for each in version.resources[kind].values()}
        return find(records, record_id, kind)

    @property
    def active(self):
        return next((version for version in self.versions if version.active), None)

    def version(self, number):
        return find({str(version.number): version for version in self.versions}, str(number), "Version")

    def add_version(self, **fields):
        self.versions.append(Version(len(self.versions) + 1, **fields))
        return self.versions[-1]

    def clone(self, number):
        source = self.version(number)
        clone = self.add_version(comment=source.comment, resources=deepcopy(source.resources))
        for kind in ("rate-limiters", "apex-redirects"):  # their ids name the version too
            copies = [record | {"id": random_text()} for record in clone.resources[kind].values()]
            clone.resources[kind] = {record["id"]: record for record in copies}
        return clone

    def stage(self, number):
        """Unlike activating, this leaves the version open to edits."""
        chosen = self.version(number)
        for version in self.versions:
            version.staged = version is chosen
        return chosen

    def activate(self, number):
        chosen = self.version(number)
        for version in self.versions:
            version.active = version is chosen
        chosen.locked = True
        return chosen


@dataclass
class Store:
    """A KV store or a secret store."""

    name: str
    id: str = field(default_factory=random_text)
    values: dict[str, bytes] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    generations: dict[str, int] = field(default_factory=dict)
    created_at: str = field(default_factory=timestamp)

    def generation(self, key):
        return self.generations.setdefault(key, time.time_ns() // 1000)

    def put(self, key, value, metadata=None):
        self.values[key] = value
        self.generations[key] = max(self.generations.get(key, 0) + 1, time.time_ns() // 1000)
        self.metadata.pop(key, None)
        if metadata:
            self.metadata[key] = metadata


@dataclass(frozen=True)
class Purge:
    kind: str  # url, key or all
    service_id: str | None
    what: str | None
    soft: bool = False


@dataclass(eq=False)
class Customer:
    name: str
    id: str = field(default_factory=random_text)
    services: dict[str, Service] = field(default_factory=dict, repr=False)
    kv_stores: dict[str, Store] = field(default_factory=dict, repr=False)
    secret_stores: dict[str, Store] = field(default_factory=dict, repr=False)
    operations: list[dict] = field(default_factory=list, repr=False)  # API security lists them for every service
    purges: list[Purge] = field(default_factory=list, repr=False)
    # Every other record, by the path of its collection and then by id.
    records: dict = field(default_factory=lambda: defaultdict(dict), repr=False)
    config_items: dict = field(default_factory=lambda: defaultdict(dict), repr=False)  # values by store id and key
    deleted_services: set[str] = field(default_factory=set, repr=False)
    issued_tokens: list = field(default_factory=list, repr=False)  # those that were made through the API

    @property
    def private_keys(self):
        return self.records["/tls/private_keys"]

    def add(self, path, /, **fields):
        """Adds a record to the collection at `path`, such as "/tls/configurations"."""
        kind = kind_at(template_of(match("POST", path) or match("GET", path)))
        record = kind.new(fields)
        self.records[path][record[kind.key]] = record
        return record

    def create_service(self, name, **fields):
        if any(service.name == name for service in self.services.values()):
            raise message(409, "Duplicate record", f"Duplicate service: '{name}'")
        service = Service(name, self.id, **fields)
        self.services[service.id] = service
        return service

    def add_kv_store(self, name="store", values=()):
        store = Store(name, values=dict(values))
        self.kv_stores[store.id] = store
        return store

    def add_secret_store(self, name="secrets"):
        store = Store(name)
        self.secret_stores[store.id] = store
        return store


@dataclass(eq=False)
class Token:
    customer: Customer
    user_id: str | None  # None for an automation token
    name: str = "token"
    scope: str = "global"
    services: tuple[str, ...] = ()  # empty means all
    expires_at: float | None = None  # Unix seconds
    shows_customer: bool = True
    writes_left: int = 10_000
    revoked: bool = False
    role: str = "engineer"
    created_at: str = field(default_factory=timestamp)
    id: str = field(default_factory=random_text)
    secret: str = field(default_factory=lambda: random_text(32), repr=False)

    def revoke(self):
        self.revoked = True
