"""KV stores and secret stores."""

import json
from base64 import b64decode, b64encode
from hashlib import sha256

from . import paging
from .routing import route
from .state import Store
from .wire import Refusal, Reply, problem, timestamp

STORES = "/resources/stores/{kind:kv|secret}"
KEYS = "/resources/stores/kv/{store_id}/keys"
SECRETS = "/resources/stores/secret/{store_id}/secrets"


def _stores(call, kind):
    return call.customer.kv_stores if kind == "kv" else call.customer.secret_stores


def _find(records, key):
    if key not in records:
        raise problem(404, "Not found", f"Nothing is stored as '{key}'")
    return records[key]


def _values(call, kind, store_id):
    return _find(_stores(call, kind), store_id).values


def _show(kind, store):
    dates = ("created_at", "updated_at") if kind == "kv" else ("created_at",)
    return {"id": store.id, "name": store.name} | dict.fromkeys(dates, store.created_at)


def _show_secret(values, name):
    digest = b64encode(sha256(_find(values, name)).digest()).decode()
    return {"name": name, "digest": digest, "created_at": timestamp()}


def _delete(records, key):
    _find(records, key)
    del records[key]
    return Reply(204)


@route("GET", STORES)
def list_stores(call, kind):
    name = call.request.query.get("name")
    stores = [_show(kind, store) for store in _stores(call, kind).values() if name in (None, store.name)]
    return paging.by_cursor(call, stores, **({"total": len(stores)} if kind == "kv" else {}))


@route("POST", STORES)
def create_store(call, kind):
    store = Store(call.required("name"))
    if any(other.name == store.name for other in _stores(call, kind).values()):
        raise problem(409, "Conflict", f"A store named '{store.name}' exists")
    _stores(call, kind)[store.id] = store
    return Reply(201, _show(kind, store))


@route("PUT", "/resources/stores/kv/{store_id}")
def rename_store(call, store_id):
    _find(call.customer.kv_stores, store_id).name = call.required("name")
    return Reply(204)


@route("GET", STORES + "/(?!signing-key){store_id}")
def get_store(call, kind, store_id):
    return _show(kind, _find(_stores(call, kind), store_id))


@route("DELETE", STORES + "/{store_id}")
def delete_store(call, kind, store_id):
    return _delete(_stores(call, kind), store_id)


@route("GET", KEYS)
def list_keys(call, store_id):
    prefix = call.request.query.get("prefix", "")
    return paging.by_cursor(call, sorted(key for key in _values(call, "kv", store_id) if key.startswith(prefix)))


@route("GET", KEYS + "/{key}")
def get_value(call, store_id, key):
    store = _find(call.customer.kv_stores, store_id)
    value = _find(store.values, key)
    headers = {
        "Content-Type": "application/octet-stream",
        "Generation": str(store.generation(key)),
        "Metadata": store.metadata.get(key),
        "Stored-Content-Length": str(len(value)),
    }
    return Reply(200, value, headers)


def _require_generation(call, store, key):
    wanted = call.request.headers.get("If-Generation-Match")
    if wanted is not None and (key not in store.values or wanted != str(store.generation(key))):
        raise Refusal(412)


@route("PUT", KEYS + "/{key}")
def put_value(call, store_id, key):
    store, value = _find(call.customer.kv_stores, store_id), call.request.body
    _require_generation(call, store, key)
    if key in store.values and call.flag("add"):
        raise Refusal(412)
    if call.flag("append"):
        value = store.values.get(key, b"") + value
    elif call.flag("prepend"):
        value += store.values.get(key, b"")
    store.put(key, value, call.request.headers.get("Metadata"))
    return Reply(200)


@route("DELETE", KEYS + "/{key}")
def delete_value(call, store_id, key):
    store = _find(call.customer.kv_stores, store_id)
    _require_generation(call, store, key)
    store.metadata.pop(key, None)
    return Reply(204) if key not in store.values and call.flag("force") else _delete(store.values, key)


@route("PUT", "/resources/stores/kv/{store_id}/batch")
def put_values(call, store_id):
    store, failures = _find(call.customer.kv_stores, store_id), []
    for index, line in enumerate(filter(bytes.strip, call.request.body.splitlines())):
        try:
            entry = json.loads(line)
            store.put(entry["key"], b64decode(entry["value"], validate=True), entry.get("metadata"))
        except (KeyError, TypeError, ValueError):
            reason = "A line needs a key and a Base64 value"
            failures.append({"key": "", "index": index, "code": "bad_request", "reason": reason})
    return Reply(
        207 if failures else 200, {"type": "", "title": "error" if failures else "success", "errors": failures}
    )


@route("GET", SECRETS)
def list_secrets(call, store_id):
    values = _values(call, "secret", store_id)
    return paging.by_cursor(call, [_show_secret(values, name) for name in values])


@route("POST", SECRETS)
@route("PUT", SECRETS)
@route("PATCH", SECRETS)
def put_secret(call, store_id):
    values, name = _values(call, "secret", store_id), call.required("name")
    if call.request.verb == "POST" and name in values:
        raise problem(409, "Conflict", f"A secret named '{name}' exists")
    if call.request.verb == "PATCH":
        _find(values, name)
    recreated = {"recreated": True} if name in values else {}
    try:
        values[name] = b64decode(call.required("secret"), validate=True)
    except (TypeError, ValueError):
        raise problem(400, "Bad request", "The secret must be Base64") from None
    return _show_secret(values, name) | recreated


@route("GET", SECRETS + "/{name}")
def get_secret(call, store_id, name):
    return _show_secret(_values(call, "secret", store_id), name)


@route("DELETE", SECRETS + "/{name}")
def delete_secret(call, store_id, name):
    return _delete(_values(call, "secret", store_id), name)
