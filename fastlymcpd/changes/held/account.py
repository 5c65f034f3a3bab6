"""Answers reads as Fastly would if the held writes had been sent. No marker or forecast number goes to Fastly."""

import re
from dataclasses import replace

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.changes.held.answers import Answers
from fastlymcpd.changes.held.records import HeldRecords, Key, key_of, version_key
from fastlymcpd.changes.held.responses import NOT_ENABLED, NOT_FOUND, Unplannable, json_response, record_of
from fastlymcpd.changes.held.shapes import blank
from fastlymcpd.changes.held.versions import HeldService, HeldServices
from fastlymcpd.changes.markers import markers_in
from fastlymcpd.changes.model import Read, Values
from fastlymcpd.changes.services import (
    BY_OWN_ID,
    DETAILS,
    PRODUCTION,
    SERVICE,
    Address,
    document_of,
    get_call,
    service_path,
    with_version,
)

VALIDATE = "VersionApi.validateServiceVersion"
VERSION, VERSIONS = "VersionApi.getServiceVersion", "VersionApi.listServiceVersions"
SERVICES, SEARCH, DOMAINS = "ServiceApi.listServices", "ServiceApi.searchService", "ServiceApi.listServiceDomains"
PUT_OFF = "Validation is put off until apply, which validates every draft before anything goes live."
NEW_SETTINGS: Values = {
    "general.default_host": "",
    "general.default_pci": 0,
    "general.default_ttl": 3600,
    "general.stale_if_error": False,
    "general.stale_if_error_ttl": 43200,
}

_DIFF = re.compile(r"(/service/[^/]+/(?:vcl/)?diff/from/)(-?[0-9]{1,9})/to/(-?[0-9]{1,9})")


def is_list(operation: Operation) -> bool:
    if operation.path.endswith("}"):
        return False
    return operation.return_type.startswith("[") or bool(operation.paging) or "list" in operation.method.lower()


class HeldAccount:
    def __init__(self, catalog: Catalog, answers: Answers) -> None:
        self._catalog = catalog
        self._answers = answers
        self.records = HeldRecords()
        self.services = HeldServices(catalog, answers)
        self.borrowed_ids: set[str] = set()  # of BY_OWN_ID records that a held clone showed from its source

    async def read(self, call: Call, fetch: Read) -> Response:
        """`fetch` asks Fastly. Raises Unplannable where the answer can't be worked out."""
        key, address = key_of(call), Address.of(call)
        service = self.services.changed(address.service_id)
        if (held := self.records.get(key)) is NOT_FOUND:
            return NOT_FOUND
        if call.name == VALIDATE and self._is_unbuilt(address):
            return json_response({"status": "ok", "msg": PUT_OFF, "errors": [], "warnings": []})
        if call.name == DETAILS and self.records.written_below(key[:2]):
            return await self._details(call, fetch)
        if call.name in (SERVICES, SEARCH, SERVICE):
            return await self._with_services(held or await self._from_fastly(call, fetch))
        if service and (response := await self._about_versions(call, service, fetch)):
            return response
        response = held or await self._from_fastly(call, fetch)
        if address.version is None or "json" not in response.headers.get("content-type", "") or response.status != 200:
            return response
        if not (service or self.records.members(key)):
            return response
        return json_response(self._in_version(key, await document_of(response), address.version))

    def hint(self, call: Call) -> str:
        """What the snippet's author should know about the answer to a read, if anything."""
        key, address, operation = key_of(call), Address.of(call), call.operation
        if call.name == VALIDATE:
            return PUT_OFF if self._is_unbuilt(address) else ""
        if call.name in (SERVICE, DETAILS, VERSION, VERSIONS, DOMAINS) or key[-1] in self.records.members(key[:-1]):
            return ""
        if call.name in (SERVICES, SEARCH):
            misses = bool(self.records.members(("service",)))
        elif _DIFF.match(call.path):
            misses = self.records.written_below((*key[:2], "version"))
        elif operation and is_list(operation) and address.version is not None and key[-1] not in BY_OWN_ID:
            misses = not all(isinstance(held, Response) for held in self.records.members(key).values())
        elif operation and (operation.path.endswith("}") or self._catalog.match("PUT", call.path)):
            misses = self.records.written_below(key)
        else:
            # A list, a count or generated VCL is worked out from what is beside it.
            misses = self.records.written_below(key if len(key) < 3 else key[:-1])
        if not misses:
            return ""
        return f"{call.name} does not show the writes that this plan holds. A read of one record does."

    def _is_unbuilt(self, address: Address) -> bool:
        if address.service_id is None or address.version is None:
            return False
        service = self.services.changed(address.service_id)
        is_new = bool(service and address.version in service.origins)
        return is_new or self.records.written_below(version_key(address.service_id, address.version))

    async def _from_fastly(self, call: Call, fetch: Read) -> Response:
        address, request = Address.of(call), call.request
        if markers_in(request):
            return self._of_something_new(call)
        if not (service := self.services.changed(address.service_id)):
            return await fetch(call)
        if address.version in service.origins and address.version is not None:
            if (origin := service.origin(address.version)) is None:
                return self._of_something_new(call)
            request = with_version(request, address.version, origin)
        elif service.origins and (diff := _DIFF.match(request.target)):
            old, new = service.origin(int(diff[2])), service.origin(int(diff[3]))
            if not old or not new or min(old, new) < 0:
                raise Unplannable(call.name, "it compares a version that Fastly does not have yet")
            request = replace(request, target=f"{diff[1]}{old}/to/{new}{request.target[diff.end() :]}")
        return await fetch(call if request is call.request else Call.of(self._catalog, request))

    def _of_something_new(self, call: Call) -> Response:
        """What the plan makes starts empty."""
        operation = call.operation
        if operation and operation.path.startswith("/enabled-products/"):
            return NOT_ENABLED
        if operation and is_list(operation):
            listing = blank(self._catalog, operation.return_type)
            return json_response({"data": [], "meta": {}} if listing in ({}, None) else listing)
        if operation and operation.verb == "GET" and operation.path.endswith(("}", "/http3")):
            return NOT_FOUND
        if operation and operation.path.endswith("/info"):
            fields = self._catalog.fields(operation.return_type)
            return json_response({field.name: 0 if field.type == "Number" else None for field in fields})
        if call.name == "SettingsApi.getServiceSettings":
            return json_response({"service_id": call.service_id, "version": Address.of(call).version, **NEW_SETTINGS})
        raise Unplannable(call.name, "it reads something that Fastly will have only when the plan is applied")

    def _in_version(self, key: Key, document: JsonValue, version: int) -> JsonValue:
        """A version's record or list, with its held edits and under its own number."""
        if isinstance(document, dict) and "version" in document:
            return document | {"version": str(version) if isinstance(document["version"], str) else version}
        if not isinstance(document, list):
            return document
        held = {name: each for name, each in self.records.members(key).items() if isinstance(each, Response)}
        shown: list[JsonValue] = []
        for record in document:
            if isinstance(record, dict):
                name, record_id = str(record.get("name")), str(record.get("id"))
                if key[-1] in BY_OWN_ID and str(record.get("version")) != str(version):
                    self.borrowed_ids.add(record_id)
                if replacement := held.pop(record_id if key[-1] == "resource" else name, None):
                    shown += filter(None, [record_of(replacement)])
                    continue
            shown.append(record)
        shown += filter(None, map(record_of, held.values()))
        return [self._in_version(key, each, version) if isinstance(each, dict) else each for each in shown]

    async def _about_versions(self, call: Call, service: HeldService, fetch: Read) -> Response | None:
        version = Address.of(call).version
        if call.name == VERSIONS:
            return json_response([service.show_version(number) for number in service.now.versions])
        if call.name == VERSION and version in service.now.versions and version is not None:
            return json_response(service.show_version(version))
        if call.name != DOMAINS:
            return None
        if not (active := service.now.running.get(PRODUCTION)):
            return json_response([])
        return await self.read(
            get_call(self._catalog, f"{service_path(service.now.id)}/version/{active}/domain"), fetch
        )

    async def _with_services(self, response: Response) -> Response:
        if response.status != 200 or not self.records.written_below(("service",)):
            return response
        document = await document_of(response)
        shown = [self._show_service(each) for each in document] if isinstance(document, list) else None
        return replace(response, body=json_response(self._show_service(document) if shown is None else shown).body)

    def _show_service(self, document: JsonValue) -> JsonValue:
        if not isinstance(document, dict):
            return document
        service_id = str(document.get("id"))
        held = self.records.members(("service",)).get(service_id)
        if isinstance(held, Response) and (record := record_of(held)):
            document = document | {name: record.get(name) for name in ("name", "comment")}
        service = self.services.changed(service_id)
        return service.show(document) if service else document

    async def _details(self, call: Call, fetch: Read) -> Response:
        service_id, query = call.path_values["service_id"], query_fields(call.request)
        edited = self.records.written_below(("service", service_id, "version"))
        if not (edited or self.services.changed(service_id)):
            return await self._with_services(await self._from_fastly(call, fetch))
        if query.keys() - {"version"} or not query.get("version", "1").isdecimal():
            raise Unplannable(call.name, "Fastly would filter versions that it does not have yet", "Leave filters out.")
        service = await self.services.load(service_id)
        number = int(query.get("version", max(service.now.versions)))
        if number not in service.now.versions:
            return NOT_FOUND
        if markers_in(call.request):
            response = self.records.get(("service", service_id)) or NOT_FOUND
        else:
            response = await fetch(get_call(self._catalog, call.path))
        if (details := record_of(response)) is None:
            return response
        active = service.now.running.get(PRODUCTION)
        contents: Values = {
            "version": await self._contents(service, number, details),
            "active_version": await self._contents(service, active, details) if active else None,
        }
        return json_response(self._show_service(details | contents))

    async def _contents(self, service: HeldService, number: int, details: Values) -> Values:
        """A version in full, as a service's details show it."""
        contents = await self._real_contents(service, service.origin(number), details)
        key = version_key(service.now.id, number)
        for plural, value in contents.items():
            kind = "dictionary" if plural == "dictionaries" else plural.removesuffix("s")
            if isinstance(value, list):
                contents[plural] = self._in_version((*key, plural if "_settings" in plural else kind), value, number)
        if settings := record_of(self.records.get((*key, "settings"))):
            contents["settings"] = {name: value for name, value in settings.items() if name.startswith("general.")}
        return contents | service.show_version(number)

    async def _real_contents(self, service: HeldService, origin: int | None, details: Values) -> Values:
        if origin is None:
            fields = self._catalog.fields("ServiceVersionDetail")
            lists = ["acls", "dictionaries", *(field.name for field in fields if field.type.startswith("["))]
            return {"settings": NEW_SETTINGS, **{name: [] for name in lists}}
        for version in (details.get("version"), details.get("active_version")):
            if isinstance(version, dict) and version.get("number") == origin:
                return dict(version)
        call = get_call(self._catalog, f"{service_path(service.now.id)}/details?version={origin}")
        version = (record_of(await self._answers.cached(call)) or {}).get("version")
        if not isinstance(version, dict):
            raise Unplannable(call.name, f"version {origin} could not be read", "Try again.")
        return version
