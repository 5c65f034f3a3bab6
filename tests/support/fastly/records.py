"""Create, read, list, update and delete, for every operation of the catalog that has no endpoint of its own.

An operation's path tells its job. `things/{}` is one record, and `things` is their collection. A path that is read
and written but has no members is a single document. What is left holds no state, and gets an empty reply of its type.
"""

from urllib.parse import unquote

from . import paging, rules
from .facts import LISTS, UPDATED
from .kinds import blank, kind_at, operations, template_of
from .routing import OK
from .wire import JSON_API, Reply, errors, message, problem, timestamp

ONLY = ""  # the key of a single document
FILTERS = ("name", "fqdn", "type", "service_id")


def require_unlocked(version):
    if version.locked:
        raise message(422, "Version locked", f"Version {version.number} is locked and cannot be changed")


class Collection:
    """The records of one kind in one place. `ids` fill the template."""

    def __init__(self, call, template, *ids):
        self.kind, self._call, self._version = kind_at(template), call, None
        self.path = self.kind.template.format(*ids)
        self._context = {}  # what each record shows of its path
        if template.startswith("/service/"):
            service = call.service(ids[0])
            self._context["service_id"] = service.id
            if self.kind.versioned:
                self._version = version = service.version(ids[1])
                self._context["version"] = version.number if self.kind.facts.typed else str(version.number)
            else:
                container = template.split("/")[3]
                self._context[f"{container}_id"] = service.find_by_id(container, ids[1])["id"]
        else:
            _require_parent(call, template, ids)
        self.records = self._version.resources[self.kind.name] if self._version else call.customer.records[self.path]

    def find(self, key):
        if key in self.records:
            return self.records[key]
        detail = f"Couldn't find {self.kind.name.rpartition('/')[2]} '{key}'"
        if self.kind.older:
            raise message(404, "Record not found", detail)
        raise (errors if self.kind.json_api else problem)(404, "Not found", detail)

    def show(self, key):
        record, facts = self.find(key), self.kind.facts
        hidden = facts.write_only + facts.shown_once
        shown = {name: value for name, value in record.items() if name not in hidden} | self._context
        if not self.kind.json_api:
            return shown
        shown.pop("id", None)
        related = {"relationships": shown.pop("relationships")} if "relationships" in shown else {}
        type_name = facts.type or self.kind.name.rpartition("/")[2].removesuffix("s")
        return {"id": key or record.get("id"), "type": type_name, "attributes": shown} | related

    def listed(self):
        return [self.show(key) for key in self.records]

    def require_writable(self):
        if self._version:
            require_unlocked(self._version)

    def create(self, sent, key=None):
        self.require_writable()
        record = self.kind.new(self.kind.accept(sent))
        if "customer_id" in record:
            record["customer_id"] = self._call.customer.id
        if key is None:
            key = self._key_of(record)
        self._require_unique(key, record, replacing=None)
        rules.settle(self.kind, record, sent)
        self.records[key] = record
        return key

    def update(self, key, sent):
        """Returns the record's key, which a rename changes."""
        self.require_writable()
        earlier = self.find(key)
        sent = {name: value for name, value in sent.items() if name not in self.kind.facts.fixed}
        record = earlier | self.kind.accept(sent) | ({UPDATED: timestamp()} if UPDATED in earlier else {})
        if "relationships" in earlier:
            record["relationships"] = earlier["relationships"] | record["relationships"]
        rules.settle(self.kind, record, sent)
        new_key = self._key_of(record) if key != ONLY and self.kind.key == "name" else key
        self._require_unique(new_key, record, replacing=key)
        if new_key != key:
            del self.records[key]
        self.records[new_key] = record
        return new_key

    def delete(self, key):
        self.require_writable()
        self.find(key)
        del self.records[key]
        everything = self._call.customer.records
        for path in [path for path in everything if path.startswith(f"{self.path}/{key}/")]:
            del everything[path]

    def ensure_document(self):
        """A document that can't be created, such as a version's settings, is always there."""
        if ONLY not in self.records and "POST" not in operations()[self.kind.template]:
            self.records[ONLY] = self.kind.new({})
        return self

    def reply(self, key, status=200, **extra):
        if self.kind.json_api:
            return Reply(status, {"data": self.show(key)}, {"Content-Type": JSON_API})
        return Reply(status, self.show(key) | extra)

    def _key_of(self, record):
        if not record.get(self.kind.key):
            raise message(400, "Bad request", f"Missing required field '{self.kind.key}'")
        return record[self.kind.key]

    def _require_unique(self, key, record, replacing):
        if key != replacing and key in self.records:
            raise message(409, "Duplicate record", f"Duplicate {self.kind.name}: '{key}'")
        field = self.kind.facts.unique
        if field and any(k != replacing and other.get(field) == record.get(field) for k, other in self.records.items()):
            if self.kind.older:
                raise message(409, "Duplicate record", f"Duplicate {field}: '{record.get(field)}'")
            raise errors(400, f"Invalid value for {field}", f"{field} has already been taken")


def _require_parent(call, template, ids):
    """The nearest thing above a path must exist, if it is one that can be made."""
    parent, found, _ = template.rpartition("/{}/")
    if not found:
        return
    *above, key = ids[: parent.count("{}") + 1]
    if parent.endswith(("/service", "/services")):
        call.service(key)
    elif parent == "/customer":
        if key != call.customer.id:
            raise message(404, "Record not found", f"Couldn't find Customer '{key}'")
    elif "POST" in operations().get(parent, ()) and parent not in ("/automation-tokens", "/user"):
        Collection(call, parent, *above).find(key)


def fields_sent(call, kind):
    if not kind.json_api:
        return call.fields
    data = call.fields.get("data", call.fields)
    if not isinstance(data, dict) or not isinstance(data.get("attributes", {}), dict):
        raise errors(400, "Bad request", "'data' and its 'attributes' must be objects")
    return data.get("attributes", {}) | {name: data[name] for name in ("relationships",) if data.get(name)}


def envelope(call, operation, kind, records):
    if kind.json_api:
        return paging.by_json_api(call, records)
    if operation.paging == "page":
        return paging.by_link(call, records, dict) if kind.older else paging.by_page(call, records)
    if kind.older:
        return records
    if operation.paging == "page_limit":
        return paging.by_page_and_limit(call, records, operation.first_page or 0)
    if any(param.wire_name == "cursor" for param in operation.params):
        return paging.by_cursor(call, records, total=len(records), **kind.facts.meta)
    return {"data": records, "meta": {"total": len(records)}}


def _list(call, operation, collection):
    query, records = call.request.query, collection.listed()
    for name in FILTERS:
        if query.get(name):
            records = [record for record in records if query[name] in (record.get(name) or "")]
    return envelope(call, operation, collection.kind, records)


def _create(call, collection, key=None):
    kind = collection.kind
    key = collection.create(fields_sent(call, kind), key)
    credentials = {name: collection.records[key][name] for name in kind.facts.shown_once}
    return collection.reply(key, kind.facts.created or (200 if kind.older else 201), **credentials)


def serve_record(call, collection, key):
    kind = collection.kind
    if call.request.verb == "GET":
        return collection.reply(key)
    if call.request.verb == "DELETE":
        collection.delete(key)
        return OK if kind.older else Reply(kind.facts.deleted or 204)
    return collection.reply(collection.update(key, fields_sent(call, kind)))


def _serve_stateless(call, operation, template, ids):
    _require_parent(call, template, ids)
    body = blank(operation.return_type)
    if operation.writes:
        return Reply(204) if body is None else OK if "status" in body else body
    if operation.return_type == "String":
        return Reply(200, "", {"Content-Type": "text/plain"})
    if body == {} or (operation.paging and body and body.get("data") == [] and "status" not in body):
        return envelope(call, operation, kind_at(template), [])
    if isinstance(body, dict) and "status" in body and "data" in body:
        return body | {"status": "success"}
    return Reply(200, body)


def serve(operation, call):
    template, verb = template_of(operation), operation.verb
    segments = zip(template.split("/"), call.request.path.split("/"), strict=True)
    ids = [unquote(segment) for part, segment in segments if part == "{}"]
    verbs = operations()[template].keys()
    if template.endswith("/{}"):
        parent = template.removesuffix("/{}")
        if parent in operations() or verbs != {"GET"}:
            return serve_record(call, Collection(call, parent, *ids[:-1]), ids[-1])
    elif template in LISTS or template + "/{}" in operations() or kind_at(template).facts.key:
        collection = Collection(call, template, *ids)
        return _list(call, operation, collection) if verb == "GET" else _create(call, collection)
    elif "GET" in verbs and len(verbs) > 1:
        document = Collection(call, template, *ids).ensure_document()
        return _create(call, document, ONLY) if verb == "POST" else serve_record(call, document, ONLY)
    return _serve_stateless(call, operation, template, ids)
