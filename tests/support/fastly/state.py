"""What the stand-in remembers. Everything but the tokens hangs from a customer, which keeps accounts apart."""

import secrets
import string
import time
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

from .wire import find, message

# Kinds of versioned resource: the name of their list in a service's details, and the fields that Fastly fills in.
KINDS = {
    "acl": ("acls", {}),
    "backend": ("backends", {"port": 80, "use_ssl": False, "prefer_ipv6": None, "ssl_client_key": None}),
    "condition": ("conditions", {"priority": "100"}),
    "dictionary": ("dictionaries", {"write_only": False}),
    "director": ("directors", {"quorum": 75}),
    "domain": ("domains", {"comment": ""}),
    "header": ("headers", {"ignore_if_set": "0", "priority": "100"}),
    "healthcheck": ("healthchecks", {"expected_response": 200}),
    "pool": ("pools", {"tls_client_key": None}),
    "request_settings": ("request_settings", {"force_ssl": "0", "force_miss": "0"}),
    "snippet": ("snippets", {"dynamic": "0", "priority": "100", "content": None}),
    "vcl": ("vcls", {"main": False}),
}
# Their ids outlive a clone, so that what hangs from the id needs no version.
KINDS_WITH_IDS = ("acl", "dictionary", "pool", "snippet")

_TOKEN_ONLY = "datadog grafanacloudlogs heroku honeycomb logentries loggly logshuttle newrelic newrelicotlp scalyr"
LOGGING_CREDENTIALS = {
    **dict.fromkeys(("s3", "kinesis", "digitalocean"), ("access_key", "secret_key")),
    **dict.fromkeys(("cloudfiles", "openstack"), ("access_key",)),
    **dict.fromkeys(("bigquery", "gcs", "pubsub"), ("secret_key",)),
    **dict.fromkeys(_TOKEN_ONLY.split(), ("token",)),
    **dict.fromkeys(("splunk", "syslog"), ("token", "tls_client_key")),
    **dict.fromkeys(("elasticsearch", "kafka"), ("password", "tls_client_key")),
    "azureblob": ("sas_token",),
    "ftp": ("password",),
    "https": ("header_value", "tls_client_key"),
    "sftp": ("password", "secret_key"),
    "sumologic": ("url",),
}


def random_text(length=22):
    """Fastly's ids have 22 letters and digits, and its tokens 32."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(length))


def timestamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def defaults(kind):
    if kind.startswith("logging/"):
        return {"format_version": "2"} | dict.fromkeys(LOGGING_CREDENTIALS.get(kind.removeprefix("logging/"), ()))
    return KINDS[kind][1]


@dataclass
class Version:
    number: int
    active: bool = False
    locked: bool = False
    comment: str = ""
    created_at: str = field(default_factory=timestamp)
    # Records by kind ("backend", "logging/s3"), then by name.
    resources: dict = field(default_factory=lambda: defaultdict(dict))

    def add(self, kind, /, **fields):
        identity = {"id": random_text()} if kind in KINDS_WITH_IDS else {}
        record = self.resources[kind][fields["name"]] = defaults(kind) | identity | fields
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

    @property
    def active(self):
        return next((version for version in self.versions if version.active), None)

    def version(self, number):
        return find({str(version.number): version for version in self.versions}, str(number), "Version")

    def add_version(self, **fields):
        self.versions.append(Version(len(self.versions) + 1, **fields))
        return self.versions[-1]

    def clone(self, number):
        return self.add_version(resources=deepcopy(self.version(number).resources))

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
    private_keys: dict[str, dict] = field(default_factory=dict, repr=False)  # attributes by id
    operations: list[dict] = field(default_factory=list, repr=False)  # API security's
    purges: list[Purge] = field(default_factory=list, repr=False)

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
    id: str = field(default_factory=random_text)
    secret: str = field(default_factory=lambda: random_text(32), repr=False)

    def revoke(self):
        self.revoked = True
