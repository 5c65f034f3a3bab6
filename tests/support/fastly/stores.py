"""KV stores and secret stores."""

from base64 import b64decode, b64encode
from hashlib import sha256

from . import paging
from .routing import route
from .state import Store
from .wire import Refusal, Reply, problem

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


def _show(store):
    return {"id": store.id, "name": store.name}


def _show_secret(values, name):
    return {"name": name, "digest": b64encode(sha256(_find(values, name)).digest()).decode()}


def _delete(records, key):
    _find(records, key)
    del records[key]
    return Reply(204)


@route("GET", STORES)
def list_stores(call, kind):
    return paging.by_cursor(call, [_show(store) for store in _stores(call, kind).values()])


@route("POST", STORES)
def create_store(call, kind):
    store = Store(call.required("name"))
    if any(other.name == store.name for other in _stores(call, kind).values()):
        raise problem(409, "Conflict", f"A store named '{store.name}' exists")
    _stores(call, kind)[store.id] = store
    return Reply(201, _show(store))


@route("GET", STORES + "/{store_id}")
def get_store(call, kind, store_id):
    return _show(_find(_stores(call, kind), store_id))


@route("DELETE", STORES + "/{store_id}")
def delete_store(call, kind, store_id):
    return _delete(_stores(call, kind), store_id)


@route("GET", KEYS)
def list_keys(call, store_id):
    prefix = call.request.query.get("prefix", "")
    return paging.by_cursor(call, sorted(key for key in _values(call, "kv", store_id) if key.startswith(prefix)))


@route("GET", KEYS + "/{key}")
def get_value(call, store_id, key):
    return Reply(200, _find(_values(call, "kv", store_id), key), {"Content-Type": "application/octet-stream"})


@route("PUT", KEYS + "/{key}")
def put_value(call, store_id, key):
    values = _values(call, "kv", store_id)
    if key in values and call.request.query.get("add") in ("true", "1"):
        raise Refusal(412)
    values[key] = call.request.body
    return Reply(204)


@route("DELETE", KEYS + "/{key}")
def delete_value(call, store_id, key):
    return _delete(_values(call, "kv", store_id), key)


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
    try:
        values[name] = b64decode(call.required("secret"), validate=True)
    except (TypeError, ValueError):
        raise problem(400, "Bad request", "The secret must be Base64") from None
    return _show_secret(values, name)


@route("GET", SECRETS + "/{name}")
def get_secret(call, store_id, name):
    return _show_secret(_values(call, "secret", store_id), name)


@route("DELETE", SECRETS + "/{name}")
def delete_secret(call, store_id, name):
    return _delete(_values(call, "secret", store_id), name)
