"""Makes up a write's reply, and the record that it leaves, from the catalog's models and the request's fields."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from urllib.parse import parse_qsl

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import json_or_text
from fastlymcpd.broker.request.fields import is_form, is_json
from fastlymcpd.broker.secrets.credential_fields import ISSUED
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Location, Operation
from fastlymcpd.changes.held.responses import empty_response, json_response, timestamp
from fastlymcpd.changes.model import Values

MAX_DEPTH = 3
IDS = ("id", "integration_id")  # two names for the id of what a write makes
# Other values that only Fastly can give.
GIVEN = ("reference_id", "secret_id", "customer_id", "client_key", "signature")
# A write changes the members of these, and replaces any other field whole.
ENVELOPES = ("data", "attributes", "relationships", "configuration")
PATH_FIELDS = {"version_id": "version", "director_name": "director"}
# The older API answers 200 to a write that makes something.
OLDER_API = re.compile(r"/(?:service|user|purge|tokens|sudo|customer|resources/stores/config)(?:/|$)")


def sent_fields(call: Call) -> Values:
    """The members of a JSON body, or the fields of a form with their lists and objects rebuilt."""
    request = call.request
    text = (request.body or b"").decode(errors="replace") if is_form(request) or is_json(request) else ""
    if not is_form(request):
        document = json_or_text(text)
        return document if isinstance(document, dict) else {}
    encodings = {param.wire_name: param.encoding for param in (call.operation.params if call.operation else ())}
    fields: Values = {}
    for key, value in parse_qsl(text, keep_blank_values=True):
        name, bracket, member = key.removesuffix("]").partition("[")
        if member and isinstance(members := fields.setdefault(name, {}), dict):
            members[member] = value
        elif bracket or encodings.get(key) is Encoding.REPEATED:
            if isinstance(items := fields.setdefault(name, []), list):
                items.append(value)
        else:
            fields[name] = value
    return fields


def blank(catalog: Catalog, type_name: str, depth: int = MAX_DEPTH) -> JsonValue:
    """A value of the type, with nothing in it."""
    if type_name.startswith("["):
        return []
    if fields := catalog.fields(type_name):
        return {
            field.name: field.allowed_values[0]
            if field.name == "type" and len(field.allowed_values) == 1
            else blank(catalog, field.type, depth - 1)
            for field in (fields if depth else ())
        }
    return {} if type_name == "Object" or type_name.startswith("{") else None


class Shaper:
    """One for each held write. `markers` says where in the reply each new marker is."""

    def __init__(self, catalog: Catalog, call: Call, operation: Operation, new_marker: Callable[[], str]) -> None:
        self._catalog = catalog
        self._call = call
        self._operation = operation
        self._new_marker = new_marker
        self._given: dict[str, str] = {}
        self.sent = sent_fields(call)
        self.markers: dict[str, list[str | int]] = {}

    def given(self, name: str) -> str | None:
        """The marker that the reply has for a field."""
        return self._given.get(name)

    def reply(self, reader: Operation | None, existing: Values | None) -> Response:
        """`reader` reads what the write makes or changes, and `existing` is what it gave before."""
        operation = self._operation
        makes = operation.verb == "POST"
        status = 201 if makes and not OLDER_API.match(operation.path) else 200
        if [field.name for field in self._catalog.fields(operation.return_type)] == ["status"]:
            return json_response({"status": "ok"})
        if operation.return_type == "String":
            return Response(200, "OK", {"content-type": "text/plain"}, b"Published\n")
        if operation.return_type == "null" or (operation.verb == "DELETE" and not self._call.request.body):
            return empty_response(204)
        if operation.method == "bulkPurgeTag":
            return json_response({key: self._mark([key]) for key in self._purged_keys()})
        described = self._catalog.fields(operation.return_type)
        document = self.record(reader if reader and not described else operation, existing)
        document = {field.name: blank(self._catalog, field.type) for field in described} | document
        if makes:
            self._give_ids(document, needs_id=bool(reader and reader.path.endswith("id}")))
        if operation.api_class == "PurgeApi":
            document["status"] = "ok"
        return json_response(document, status)

    def record(self, shown_by: Operation, existing: Values | None) -> Values:
        """The record after the write, as an operation shows it."""
        document = deepcopy(existing) if existing else self._new_record(shown_by.return_type)
        self._merge(document, shown_by.return_type, self.sent)
        body = _body(document)
        body |= {name: marker for name, marker in self._given.items() if name in body or name == "id"}
        if "item_key" in body and (keys := [v for k, v in self._call.path_values.items() if k.endswith("item_key")]):
            body["item_key"] = keys[0]
        return document

    def _new_record(self, type_name: str) -> Values:
        document = blank(self._catalog, type_name)
        if not isinstance(document, dict):
            return {}
        if not self._catalog.fields(type_name) and isinstance(self.sent.get("data"), dict):
            document["data"] = {}
        defaults: Values = {
            param.wire_name: param.default
            for param in self._operation.params
            if param.location is Location.FORM and param.default not in ("", "null")
        }
        write = self._catalog.records.write(self._operation)
        self._merge(document, type_name, {**defaults, **(write.kind.defaults if write else {})})
        body = _body(document)
        for owner in (body, body.get("attributes")):
            if isinstance(owner, dict):
                owner |= {name: timestamp() for name in ("created_at", "updated_at") if name in owner}
        self._merge(document, type_name, {name: value for name, value in self._path_fields().items() if name in body})
        if self._operation.path.startswith("/enabled-products/"):
            body["product"] = {"id": self._operation.path.split("/")[3], "object": "product"}
            body |= {"service": {"id": self._call.service_id, "object": "service"}} if "service" in body else {}
        return document

    def _path_fields(self) -> Values:
        fields: Values = dict(self._call.path_values)
        fields |= {short: fields[name] for name, short in PATH_FIELDS.items() if name in fields}
        for name, value in self._call.path_values.items():
            if self._operation.path.endswith(f"{{{name}}}"):
                fields.setdefault("name" if name.endswith("name") else "id", value)
            if name.endswith("_store_id"):
                fields["store_id"] = value
        return fields

    def _merge(self, document: Values, type_name: str, sent: Values) -> None:
        """Fastly ignores, or never shows, a field that the record does not have."""
        types = {field.name: field.type for field in self._catalog.fields(type_name)}
        for name, value in sent.items():
            inner = document.get(name)
            if name in ENVELOPES and isinstance(inner, dict) and isinstance(value, dict):
                self._merge(inner, types.get(name, "") if name != "relationships" else "", value)
            elif name in document or name in types or not types:
                document[name] = _typed(value, inner, types.get(name, ""))
            elif isinstance(configuration := document.get("configuration"), dict):
                configuration[name] = value

    def _give_ids(self, document: Values, *, needs_id: bool) -> None:
        body = _body(document)
        issued = [name for name in ISSUED.get(self._operation.api_class, ()) if name in body]
        others = [name for name in (*IDS, *GIVEN) if name in body and body[name] is None]
        if needs_id and not body.get("id") and not set(others) & set(IDS):
            others.append("id")
        for name in (*issued, *others):
            marker = self._mark([name] if body is document else ["data", name])
            body[name] = self._given["id" if name in IDS else name] = marker

    def _mark(self, path: list[str | int]) -> str:
        marker = self._new_marker()
        self.markers[marker] = path
        return marker

    def _purged_keys(self) -> list[str]:
        headers = {name.lower(): value for name, value in self._call.request.headers.items()}
        keys = self.sent.get("surrogate_keys")
        return [*headers.get("surrogate-key", "").split(), *map(str, keys if isinstance(keys, list) else ())]


def _body(document: Values) -> Values:
    """JSON:API keeps a record's id under `data`."""
    data = document.get("data")
    return data if isinstance(data, dict) else document


def _typed(value: JsonValue, earlier: JsonValue, declared: str) -> JsonValue:
    """A form sends text. Fastly shows it in the type that the field had, or else in the model's."""
    if not isinstance(value, str) or isinstance(earlier, str):
        return value
    if isinstance(earlier, bool) or (earlier is None and declared == "Boolean"):
        return value.lower() in ("1", "true")
    if isinstance(earlier, int) or declared == "Number":
        return int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else value or None
    if isinstance(earlier, list) or declared.startswith("["):
        items: JsonValue = json.loads(value) if isinstance(json_or_text(value), list) else [value] if value else []
        return items
    return value
