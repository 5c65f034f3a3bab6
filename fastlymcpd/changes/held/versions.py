"""The versions of the services that a plan touches: clones with forecast numbers, activations and locks."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.held.answers import Answers
from fastlymcpd.changes.held.responses import NOT_FOUND, json_response, refusal, timestamp
from fastlymcpd.changes.held.shapes import sent_fields
from fastlymcpd.changes.markers import MARKER
from fastlymcpd.changes.model import NewVersion, ServiceState, Step, Values
from fastlymcpd.changes.services import (
    ACTIVATES,
    CLONE,
    DEACTIVATES,
    MAKES_VERSION,
    PRODUCTION,
    Service,
    document_of,
    environment_of,
    get_call,
    read_versions,
    service_path,
)

LOCK, UPDATE = "VersionApi.lockServiceVersion", "VersionApi.updateServiceVersion"
LIFE_CYCLE = (*MAKES_VERSION, *ACTIVATES, *DEACTIVATES, LOCK, UPDATE)


@dataclass(slots=True)
class HeldService:
    now: Service
    first: ServiceState
    # For each version that Fastly does not have yet, the real one whose contents it starts with, if any.
    origins: dict[int, int | None] = field(default_factory=dict)
    # Drafts are built before anything else is applied, so a version that has been running is never a draft again.
    ever_running: set[int] = field(default_factory=set)
    changed: bool = False

    def effect_of_editing(self, version: int | None) -> Effect:
        return Effect.LIVE if version in self.ever_running else self.now.effect_of_editing(version)

    def origin(self, version: int) -> int | None:
        return self.origins.get(version, version)

    def refusal(self, call: Call, version: int | None) -> Response | None:
        """What Fastly would answer, if it would refuse the write for the state of the service."""
        if call.name == "ServiceApi.deleteService" and PRODUCTION in self.now.running:
            return refusal(400, "Bad request", "The service has an active version, so it can't be deleted")
        if version is None or not call.operation:
            return None
        if version not in self.now.versions:
            return refusal(404, "Record not found", f"Couldn't find Version '{version}'")
        if call.name in DEACTIVATES and self.now.running.get(environment_of(call)) != version:
            return refusal(400, "Bad request", f"Version {version} is not active in {environment_of(call)}")
        if (call.name == UPDATE or call.name not in LIFE_CYCLE) and self.now.versions[version].get("locked"):
            return refusal(422, "Version locked", f"Version '{version}' for service '{self.now.id}' is locked")
        return None

    def hold(self, call: Call, step: Step) -> Response:
        """Takes one of the LIFE_CYCLE writes, and fills in its step."""
        self.changed = True
        if step.version is None or call.name == CLONE:
            number = self.add_version(step.version)
            step.new_version = NewVersion(number=number, source=step.version)
        else:
            number = step.version
        version = self.now.versions[number]
        if call.name in (*ACTIVATES, *DEACTIVATES):
            step.activation = self.now.activation(call)
            self.ever_running.update(self.now.running.values())
            self.now.note(step.activation)
        if call.name == LOCK or self.now.running.get(PRODUCTION) == number:
            version["locked"] = True
        if "comment" in (sent := sent_fields(call)):
            version["comment"] = sent["comment"]
        if step.version is None:
            return json_response({"service_id": self.now.id, "number": number})
        return json_response(self.show_version(number) | ({"msg": None} if call.name in ACTIVATES else {}))

    def add_version(self, source: int | None) -> int:
        number = max(self.now.versions, default=0) + 1
        self.origins[number] = None if source is None else self.origin(source)
        self.now.versions[number] = {
            "service_id": self.now.id,
            "number": number,
            "comment": "" if source is None else self.now.versions[source].get("comment"),
            **dict.fromkeys(("locked", "deployed", "staging", "testing"), False),
            **dict.fromkeys(("created_at", "updated_at"), timestamp()),
            "deleted_at": None,
        }
        return number

    def show_version(self, number: int) -> Values:
        active = self.now.running.get(PRODUCTION) == number
        return self.now.versions[number] | {"active": active, "environments": self._environments(number)}

    def show(self, service: Values) -> Values:
        """Brings one of Fastly's descriptions of the service up to date."""
        held: Values = {
            "versions": [self.show_version(number) for number in self.now.versions],
            "environments": self._environments(*self.now.running.values()),
        }
        if isinstance(service.get("version"), int):
            held["version"] = self.now.running.get(PRODUCTION, max(self.now.versions))
        return service | held

    def _environments(self, *numbers: int) -> list[JsonValue]:
        return [
            {"name": name, "service_id": self.now.id, "active_version": number}
            for name, number in self.now.running.items()
            if number in numbers
        ]


class HeldServices:
    def __init__(self, catalog: Catalog, answers: Answers) -> None:
        self._catalog = catalog
        self._answers = answers
        self._known: dict[str, HeldService] = {}

    def changed(self, service_id: str | None) -> HeldService | None:
        """The service, if a held write has changed its versions."""
        service = self._known.get(service_id or "")
        return service if service and service.changed else None

    async def load(self, service_id: str) -> HeldService:
        """Uses the snippet's own read of the service, if it made one. Raises CallError."""
        if service_id not in self._known:
            service = await self._read(service_id)
            self._known.setdefault(service_id, HeldService(service, service.state))
        return self._known[service_id]

    def add(self, service_id: str, name: str) -> None:
        """A new service comes with an empty first version."""
        self._known[service_id] = service = HeldService(Service(service_id, name, {}), ServiceState(name=name))
        service.add_version(None)
        service.changed = True

    async def _read(self, service_id: str) -> Service:
        if MARKER.search(service_id):
            raise CallError("The service's id is the placeholder for something else.", status=NOT_FOUND.status)
        details = f"{service_path(service_id)}/details"
        if self._answers.has(details):
            response = await self._answers.cached(get_call(self._catalog, details))
            if response.status == 200:
                return Service.of(service_id, await document_of(response))
        return await read_versions(self._catalog, service_id, self._answers.cached)
