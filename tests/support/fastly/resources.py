"""What a version holds (backends, domains, logging endpoints, ...), and the dictionary items that outlive it."""

from . import paging
from .routing import OK, route
from .state import KINDS, defaults
from .wire import find, message

VERSION = r"/service/{service}/version/{version:\d+}"
RESOURCES = VERSION + "/{kind:" + "|".join(KINDS) + r"|logging/\w+}"
DICTIONARY = "/service/{service}/dictionary/{dictionary_id}"
MAX_BATCH_ITEMS = 1000

# Fastly answers with these kinds' numbers as numbers, and with the others' as text.
TYPED_KINDS = ("backend", "dictionary", "director", "domain", "healthcheck", "vcl")


def require_unlocked(version):
    if version.locked:
        raise message(422, "Version locked", f"Version {version.number} is locked and cannot be changed")


def listed(service, version, kind):
    return [_show(service, version, kind, record) for record in version.resources[kind].values()]


def _show(service, version, kind, record):
    number = version.number if kind in TYPED_KINDS else str(version.number)
    return record | {"service_id": service.id, "version": number}


def _stored(kind, fields):
    """A form holds only text, so each field takes the type of its default. As at Fastly, `true` is not `1`."""
    stored = dict(fields)
    for name, default in defaults(kind).items():
        if name not in fields:
            continue
        text = str(fields[name]).lower()
        if isinstance(default, bool):
            stored[name] = text in ("1", "true")
        elif isinstance(default, int):
            if not text.isdecimal():
                raise message(400, "Bad request", f"'{name}' must be a whole number")
            stored[name] = int(text)
        elif default == "0":
            stored[name] = "1" if text == "1" else "0"
    return stored


def _require_new(records, name, what):
    if name in records:
        raise message(409, "Duplicate record", f"Duplicate {what}: '{name}'")


@route("GET", RESOURCES)
def list_resources(call, service, version, kind):
    return listed(service, version, kind)


@route("POST", RESOURCES)
def create_resource(call, service, version, kind):
    require_unlocked(version)
    _require_new(version.resources[kind], call.required("name"), kind)
    return _show(service, version, kind, version.add(kind, **_stored(kind, call.fields)))


@route("GET", RESOURCES + "/{name}")
def get_resource(call, service, version, kind, name):
    return _show(service, version, kind, find(version.resources[kind], name, kind))


@route("PUT", RESOURCES + "/{name}")
def update_resource(call, service, version, kind, name):
    require_unlocked(version)
    records = version.resources[kind]
    record = find(records, name, kind) | _stored(kind, call.fields)
    if record["name"] != name:
        _require_new(records, record["name"], kind)
        del records[name]
    records[record["name"]] = record
    return _show(service, version, kind, record)


@route("DELETE", RESOURCES + "/{name}")
def delete_resource(call, service, version, kind, name):
    require_unlocked(version)
    find(version.resources[kind], name, kind)
    del version.resources[kind][name]
    return OK


def _items(service, dictionary_id):
    ids = {record["id"] for version in service.versions for record in version.resources["dictionary"].values()}
    find(dict.fromkeys(ids), dictionary_id, "dictionary")
    return service.items[dictionary_id]


def _show_item(service, dictionary_id, key):
    value = find(service.items[dictionary_id], key, "item")
    return {"service_id": service.id, "dictionary_id": dictionary_id, "item_key": key, "item_value": value}


@route("GET", DICTIONARY + "/items")
def list_items(call, service, dictionary_id):
    keys = list(_items(service, dictionary_id))
    return paging.by_link(call, keys, lambda key: _show_item(service, dictionary_id, key))


@route("PATCH", DICTIONARY + "/items")
def update_items(call, service, dictionary_id):
    items, changes = _items(service, dictionary_id), call.required("items")
    if len(changes) > MAX_BATCH_ITEMS or not all("item_key" in change for change in changes):
        raise message(400, "Bad request", f"A batch holds up to {MAX_BATCH_ITEMS} items, each with an item_key")
    for change in changes:
        if change.get("op") == "delete":
            items.pop(change["item_key"], None)
        else:
            items[change["item_key"]] = change.get("item_value", "")
    return OK


@route("POST", DICTIONARY + "/item")
def create_item(call, service, dictionary_id):
    _require_new(_items(service, dictionary_id), call.required("item_key"), "item")
    return upsert_item(call, service, dictionary_id, call.required("item_key"))


@route("GET", DICTIONARY + "/item/{key}")
def get_item(call, service, dictionary_id, key):
    _items(service, dictionary_id)
    return _show_item(service, dictionary_id, key)


@route("PUT", DICTIONARY + "/item/{key}")
def upsert_item(call, service, dictionary_id, key):
    _items(service, dictionary_id)[key] = call.fields.get("item_value", "")
    return _show_item(service, dictionary_id, key)


@route("PATCH", DICTIONARY + "/item/{key}")
def update_item(call, service, dictionary_id, key):
    get_item(call, service, dictionary_id, key)
    return upsert_item(call, service, dictionary_id, key)


@route("DELETE", DICTIONARY + "/item/{key}")
def delete_item(call, service, dictionary_id, key):
    get_item(call, service, dictionary_id, key)
    del service.items[dictionary_id][key]
    return OK
