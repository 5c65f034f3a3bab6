"""Services and their versions: which one a call addresses, what runs where, and so what an edit of one does."""

import asyncio
import json
import re
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, unquote

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call, Request
from fastlymcpd.broker.request.fields import is_form
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect, Origin
from fastlymcpd.changes.model import Activation, Read, ServiceState, Values
from fastlymcpd.resources.workers import ON_LOOP_BYTES

PRODUCTION, STAGING = "production", "staging"
CLONE = "VersionApi.cloneServiceVersion"
MAKES_VERSION = (CLONE, "VersionApi.createServiceVersion")
ACTIVATES = ("VersionApi.activateServiceVersion", "VersionApi.activateServiceVersionEnvironment")
DEACTIVATES = ("VersionApi.deactivateServiceVersion", "VersionApi.deactivateServiceVersionEnvironment")
SERVICE, DETAILS = "ServiceApi.getService", "ServiceApi.getServiceDetail"
# These belong to a version but are addressed by an id of their own, which a clone changes.
BY_OWN_ID = ("rate-limiters", "apex-redirects")

VERSION_PATH = re.compile(r"/service/([^/]+)/version/0*([0-9]{1,9})(?=[/?]|$)")
_SERVICE_PATH = re.compile(r"/services?/([^/]+)")


@dataclass(frozen=True, slots=True)
class Address:
    """The service and the version that a call is about."""

    service_id: str | None = None
    version: int | None = None

    @classmethod
    def of(cls, call: Call) -> Self:
        if found := VERSION_PATH.match(call.path):
            return cls(unquote(found[1]), int(found[2]))
        if not call.operation and (found := _SERVICE_PATH.search(call.path)):
            return cls(unquote(found[1]))
        return cls(call.service_id)

    @classmethod
    def of_record(cls, record: JsonValue) -> Self:
        """For a write that `edits_by_own_id`, from the record as Fastly shows it."""
        match record:
            case {"service_id": str(service_id), "version": version} if re.fullmatch("[0-9]{1,9}", str(version)):
                return cls(service_id, int(str(version)))
        return cls()


@dataclass(slots=True)
class Service:
    """A service as Fastly describes it."""

    id: str
    name: str
    versions: dict[int, Values]
    running: dict[str, int] = field(default_factory=dict)  # by environment
    compute: bool = False

    @classmethod
    def of(cls, service_id: str, document: JsonValue) -> Self:
        """Raises CallError unless it is a reply of getService or getServiceDetail."""
        if not isinstance(document, dict) or not isinstance(document.get("versions"), list):
            raise CallError("Fastly's description of the service lists no versions.")
        versions = {n: each for each in _records(document["versions"]) if isinstance(n := each.get("number"), int)}
        active = [number for number, version in versions.items() if version.get("active")]
        running = {PRODUCTION: active[-1]} if active else {}
        # A version's own `staging` flag is not used by the API; only `environments` says what is staged.
        for owner in (*versions.values(), document):
            for environment in _records(owner.get("environments")):
                if isinstance(number := environment.get("active_version"), int):
                    running.setdefault(str(environment.get("name")), number)
        return cls(
            service_id, str(document.get("name") or service_id), versions, running, document.get("type") == "wasm"
        )

    @property
    def state(self) -> ServiceState:
        active, staged = self.running.get(PRODUCTION), self.running.get(STAGING)
        return ServiceState(name=self.name, active=active, staged=staged, compute=self.compute)

    def effect_of_editing(self, version: int | None) -> Effect:
        return Effect.DRAFT if version in self.versions and version not in self.running.values() else Effect.LIVE

    def activation(self, call: Call) -> Activation:
        environment = environment_of(call)
        after = Address.of(call).version if call.name in ACTIVATES else None
        return Activation(environment=environment, before=self.running.get(environment), after=after)

    def note(self, activation: Activation) -> None:
        if activation.after is None:
            self.running.pop(activation.environment, None)
        else:
            self.running[activation.environment] = activation.after


def draft_key(customer: str | None, service_id: str, version: int) -> str:
    """What an apply reserves. It has the customer in it because anyone can name any service id."""
    return f"{customer or ''}/{service_id}/{version}"


def catalog_effect(call: Call) -> Effect:
    """The effect of a write, unless it `edits_version`."""
    return (call.operation and call.operation.effect) or Effect.IRREVERSIBLE


def edits_version(call: Call) -> bool:
    """Whether the write is a draft edit or a live one according to the state of its version."""
    return edits_by_own_id(call) or (catalog_effect(call) is Effect.DRAFT and call.name not in MAKES_VERSION)


def edits_by_own_id(call: Call) -> bool:
    return call.operation is not None and call.operation.path.split("/")[1] in BY_OWN_ID


def environment_of(call: Call) -> str:
    return call.path_values.get("environment_name", PRODUCTION)


def describes_service(call: Call) -> bool:
    """Whether the reply lists all of a service's versions."""
    return call.name in (SERVICE, DETAILS) and call.request.verb == "GET" and "filter" not in call.request.query


def with_version(request: Request, old: int, new: int) -> Request:
    """The same request for another version. A few forms repeat the number that is in the path."""
    target = request.target
    if found := VERSION_PATH.match(target):
        target = f"{target[: found.start(2)]}{new}{target[found.end(2) :]}"
    body = request.body
    if body and is_form(request):
        body = b"&".join(b"version=%d" % new if pair == b"version=%d" % old else pair for pair in body.split(b"&"))
    return replace(request, target=target, body=body)


def service_path(service_id: str) -> str:
    return f"/service/{quote(service_id, safe='')}"


def get_call(catalog: Catalog, target: str) -> Call:
    call = Call.of(catalog, Request("GET", Origin.API, target, {}, None))
    if call.operation and call.operation.accept:
        call.request.headers["Accept"] = call.operation.accept
    return call


async def document_of(response: Response) -> JsonValue:
    """None if the body is not JSON."""
    try:
        large = len(response.body) > ON_LOOP_BYTES
        document: JsonValue = await asyncio.to_thread(json.loads, response.body) if large else json.loads(response.body)
    except (ValueError, RecursionError):
        return None
    return document


async def read_versions(catalog: Catalog, service_id: str, read: Read) -> Service:
    """Raises CallError."""
    return Service.of(service_id, await _read(catalog, service_path(service_id), read, "The service"))


async def read_diff(catalog: Catalog, service_id: str, base: int, version: int, read: Read) -> str:
    """Fastly's diff has every line of both versions, so that of a version with itself shows it whole."""
    what = f"The diff from version {base} to version {version}"
    document = await _read(catalog, f"{service_path(service_id)}/diff/from/{base}/to/{version}", read, what)
    if not isinstance(document, dict) or not isinstance(text := document.get("diff"), str):
        raise CallError(f"{what} could not be read: Fastly's reply holds no diff.")
    return text


async def read_full_diff(
    catalog: Catalog, service_id: str, state: ServiceState | None, base: int, version: int, read: Read
) -> str:
    """The diff of all that an activation would change. Fastly does not promise that its own shows a Compute package."""
    text = await read_diff(catalog, service_id, base, version, read)
    if not (state and state.compute):
        return text
    old, new = [await _package_hash(catalog, service_id, number, read) for number in (base, version)]
    lines = f" package: {new}\n" if old == new else f"-package: {old}\n+package: {new}\n"
    return text.removesuffix("\n") + "\n" + lines


async def _package_hash(catalog: Catalog, service_id: str, version: int, read: Read) -> str:
    target = f"{service_path(service_id)}/version/{version}/package"
    try:
        package = await _read(catalog, target, read, f"The package of version {version}")
    except CallError as error:
        if error.status == 404:
            return "none"
        raise
    match package:
        case {"metadata": {"hashsum": str(digest)}} | {"metadata": {"files_hash": str(digest)}}:
            return digest
    return "none"


async def _read(catalog: Catalog, target: str, read: Read, what: str) -> JsonValue:
    response = await read(get_call(catalog, target))
    if response.status != 200:
        raise CallError(f"{what} could not be read: Fastly answered HTTP {response.status}.", status=response.status)
    return await document_of(response)


def _records(value: JsonValue) -> list[Values]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
