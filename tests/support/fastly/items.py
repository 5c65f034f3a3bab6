"""The items of dictionaries and config stores, the entries of both kinds of ACL, and their batches.

A batch is all or nothing.
"""

from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address, ip_network

from . import paging
from .records import Collection
from .routing import OK, route
from .wire import Refusal, Reply, find, message, problem

CONFIG_STORE = "/resources/stores/config/{store_id}"
DICTIONARY = "/service/{service}/dictionary/{dictionary_id}"
COMPUTE_ACL = "/resources/acls/{acl_id}"
MAX_KEY_LENGTH, MAX_VALUE_LENGTH = 256, 8000


@dataclass
class Items:
    values: dict[str, str]
    context: dict  # what each item shows besides its key and value
    write_only: bool = False

    def show(self, key):
        return self.context | {"item_key": key, "item_value": find(self.values, key, "item")}

    def require_readable(self):
        if self.write_only:
            raise message(403, "Not allowed to read contents of write_only dictionary")


def _dates(container):
    return {name: container[name] for name in ("created_at", "updated_at", "deleted_at")}


def _dictionary(call, service, dictionary_id):
    record = service.find_by_id("dictionary", dictionary_id)
    context = {"service_id": service.id, "dictionary_id": dictionary_id} | _dates(record)
    return Items(service.items[dictionary_id], context, record["write_only"])


def _config_store(call, store_id):
    record = Collection(call, "/resources/stores/config").find(store_id)
    return Items(call.customer.config_items[store_id], {"store_id": store_id} | _dates(record))


def item_route(verb, suffix):
    """Serves an endpoint for dictionaries and config stores alike."""

    def register(endpoint):
        @route(verb, DICTIONARY + suffix)
        def in_dictionary(call, service, dictionary_id, **rest):
            return endpoint(call, _dictionary(call, service, dictionary_id), **rest)

        @route(verb, CONFIG_STORE + suffix)
        def in_config_store(call, store_id, **rest):
            return endpoint(call, _config_store(call, store_id), **rest)

        return endpoint

    return register


def _change(values, op, key, value):
    if op not in ("create", "update", "upsert", "delete") or not isinstance(key, str) or not key:
        raise message(400, "Bad request", "An item needs an item_key, and an op of create, update, upsert or delete")
    if op == "create" and key in values:
        raise message(409, "Duplicate record", f"Duplicate item: '{key}'")
    if op in ("update", "delete"):
        find(values, key, "item")
    if op == "delete":
        del values[key]
    elif len(key) > MAX_KEY_LENGTH or len(str(value)) > MAX_VALUE_LENGTH:
        raise message(400, "Bad request", "The item's key or value is too long")
    else:
        values[key] = "" if value is None else str(value)


@route("GET", DICTIONARY + "/items")
def list_dictionary_items(call, service, dictionary_id):
    items = _dictionary(call, service, dictionary_id)
    items.require_readable()
    return paging.by_link(call, list(items.values), items.show)


@route("GET", CONFIG_STORE + "/items")
def list_config_items(call, store_id):
    items = _config_store(call, store_id)
    return [items.show(key) for key in items.values]


@item_route("PATCH", "/items")
def update_items(call, items):
    changed = dict(items.values)
    for change in call.batch("items"):
        _change(changed, change.get("op", "upsert"), change.get("item_key"), change.get("item_value"))
    items.values.clear()
    items.values.update(changed)
    return OK


@item_route("POST", "/item")
def create_item(call, items):
    _change(items.values, "create", call.required("item_key"), call.fields.get("item_value"))
    return items.show(call.fields["item_key"])


@item_route("GET", "/item/{key}")
def get_item(call, items, key):
    items.require_readable()
    return items.show(key)


@item_route("PUT", "/item/{key}")
@item_route("PATCH", "/item/{key}")
def put_item(call, items, key):
    _change(items.values, "upsert" if call.request.verb == "PUT" else "update", key, call.fields.get("item_value"))
    return items.show(key)


@item_route("DELETE", "/item/{key}")
def delete_item(call, items, key):
    _change(items.values, "delete", key, None)
    return OK


@route("GET", r"/service/{service}/version/{version:\d+}/dictionary/{dictionary_id}/info")
def dictionary_info(call, service, version, dictionary_id):
    items = _dictionary(call, service, dictionary_id)
    digest = sha256(repr(sorted(items.values.items())).encode()).hexdigest()
    updated = items.context["updated_at"].replace("T", " ").removesuffix("Z")
    return {"item_count": len(items.values), "digest": digest, "last_updated": updated}


@route("GET", CONFIG_STORE + "/info")
def config_store_info(call, store_id):
    return {"item_count": len(_config_store(call, store_id).values)}


@route("GET", CONFIG_STORE + "/services")
def list_linked_services(call, store_id):
    _config_store(call, store_id)
    return [
        {"id": service.id, "name": service.name, "type": service.type}
        for service in call.customer.services.values()
        if any(link["resource_id"] == store_id for v in service.versions for link in v.resources["resource"].values())
    ]


@route("PATCH", "/service/{service}/acl/{acl_id}/entries")
def update_acl_entries(call, service, acl_id):
    entries = Collection(call, "/service/{}/acl/{}/entry", service.id, acl_id)
    before = dict(entries.records)
    try:
        for change in call.batch("entries"):
            match change.get("op"):
                case "create":
                    entries.create(change)
                case "update":
                    entries.update(change.get("id"), change)
                case "delete":
                    entries.delete(change.get("id"))
                case _:
                    raise message(400, "Bad request", "An entry's op must be create, update or delete")
    except Refusal:
        call.customer.records[entries.path] = before
        raise
    return OK


def _compute_entries(call, acl_id):
    Collection(call, "/resources/acls").find(acl_id)
    return call.customer.records[f"/resources/acls/{acl_id}/entries"]


@route("GET", COMPUTE_ACL + "/entries")
def list_compute_entries(call, acl_id):
    page = paging.by_cursor(call, list(_compute_entries(call, acl_id).values()))
    return {"entries": page["data"], "meta": page["meta"]}


@route("PATCH", COMPUTE_ACL + "/entries")
def update_compute_entries(call, acl_id):
    entries, changes = _compute_entries(call, acl_id), call.batch("entries")
    try:
        prefixes = [str(ip_network(change.get("prefix"), strict=False)) for change in changes]
    except ValueError as error:
        raise problem(400, "Bad request", str(error)) from None
    for prefix, change in zip(prefixes, changes, strict=True):
        if change.get("op") == "delete":
            entries.pop(prefix, None)
        else:
            entries[prefix] = {"prefix": prefix, "action": change.get("action")}
    return Reply(202)


@route("GET", COMPUTE_ACL + "/entry/{address}")
def look_up_address(call, acl_id, address):
    entries = _compute_entries(call, acl_id)
    try:
        wanted = ip_address(address)
    except ValueError as error:
        raise problem(400, "Bad request", str(error)) from None
    holding = [network for network in map(ip_network, entries) if wanted in network]
    return entries[str(max(holding, key=lambda network: network.prefixlen))] if holding else Reply(204)
