"""A service's traffic: purges, historical and realtime statistics, and the operations that API security has seen."""

import time

from . import paging
from .routing import OK, route
from .state import Purge, random_text
from .wire import Reply, message

MAX_PURGE_KEYS = 256
COUNTERS = {"requests": 1000, "hits": 900, "miss": 100, "errors": 2, "status_5xx": 2, "bandwidth": 52_000_000}


def _purge(call, kind, service_id, what):
    # The header's presence makes a purge soft, whatever it holds.
    call.customer.purges.append(Purge(kind, service_id, what, soft="Fastly-Soft-Purge" in call.request.headers))
    return random_text()


@route("POST", "/purge/{url:.+}", scopes=["purge_select"], metered=False)
def purge_url(call, url):
    if "%2f" in call.request.path.split("/")[2].lower():
        raise message(400, "Bad request", "The URL is malformed")
    query = call.request.target.partition("?")[2]
    return OK | {"id": _purge(call, "url", None, f"{url}?{query}" if query else url)}


@route("POST", "/service/{service}/purge/{key:.+}", scopes=["purge_select"], metered=False)
def purge_key(call, service, key):
    return OK | {"id": _purge(call, "key", service.id, key)}


@route("POST", "/service/{service}/purge", scopes=["purge_select"], metered=False)
def purge_keys(call, service):
    keys = call.request.headers.get("Surrogate-Key", "").split() or call.required("surrogate_keys")
    if len(keys) > MAX_PURGE_KEYS:
        raise message(400, "Bad request", f"A purge takes up to {MAX_PURGE_KEYS} keys")
    return Reply(200, {key: _purge(call, "key", service.id, key) for key in keys}, {"Content-Type": None})


@route("POST", "/service/{service}/purge_all", scopes=["purge_all"])
def purge_all(call, service):
    _purge(call, "all", service.id, None)
    return OK


def _history(service):
    today = int(time.time()) // 86400 * 86400
    return [{"service_id": service.id, "start_time": today - days * 86400} | COUNTERS for days in (3, 2, 1)]


def _stats(call, data):
    return {"status": "success", "msg": None, "meta": {"by": "day", "region": "all"} | call.request.query, "data": data}


@route("GET", "/stats")
def account_stats(call):
    return _stats(call, {service.id: _history(service) for service in call.customer.services.values()})


@route("GET", "/stats/service/{service}")
def service_stats(call, service):
    return _stats(call, _history(service))


@route("GET", r"/v1/channel/{service}/ts/(?:\d+|h|h/limit/\d+)")
def realtime_stats(call, service):
    now = int(time.time())
    if not service.active:
        return {"Data": [], "Timestamp": now, "AggregateDelay": 9, "Error": "No data available, please retry"}
    second = {"recorded": now - 1, "aggregated": COUNTERS, "datacenter": {"AMS": COUNTERS}}
    return {"Data": [second], "Timestamp": now, "AggregateDelay": 9}


@route("GET", "/api-security/v1/services/{service}/operations")
def list_operations(call, service):
    return paging.by_page_from_zero(call, call.customer.operations)
