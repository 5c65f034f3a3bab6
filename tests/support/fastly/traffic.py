"""A service's traffic: purges, historical and realtime statistics, and the operations that API security has seen."""

import time

from . import paging
from .facts import API_SECURITY
from .records import Collection
from .routing import OK, route
from .state import Purge
from .wire import Reply, message, random_text

MAX_PURGE_KEYS = 256
COUNTERS = {"requests": 1000, "hits": 900, "miss": 100, "errors": 2, "status_5xx": 2, "bandwidth": 52_000_000}


def _purge(call, kind, service_id, what):
    # The header's presence makes a purge soft, whatever it holds.
    call.customer.purges.append(Purge(kind, service_id, what, soft="Fastly-Soft-Purge" in call.request.headers))
    return random_text()


@route("POST", "/purge/{url:.+}", scopes=["purge_select"])
def purge_url(call, url):
    if "%2f" in call.request.path.split("/")[2].lower():
        raise message(400, "Bad request", "The URL is malformed")
    query = call.request.target.partition("?")[2]
    return OK | {"id": _purge(call, "url", None, f"{url}?{query}" if query else url)}


@route("POST", "/service/{service}/purge/{key:.+}", scopes=["purge_select"])
def purge_key(call, service, key):
    return OK | {"id": _purge(call, "key", service.id, key)}


@route("POST", "/service/{service}/purge", scopes=["purge_select"])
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


@route("GET", "/stats(?:/field/[^/]+)?")
def account_stats(call):
    return _stats(call, {service.id: _history(service) for service in call.customer.services.values()})


@route("GET", "/stats/service/{service}(?:/field/[^/]+)?")
def service_stats(call, service):
    return _stats(call, _history(service))


@route("GET", r"/v1/(?:channel|origins|domains)/{service}/ts/(?:\d+|h)(?:/limit/\d+)?")
def realtime_stats(call, service):
    now = int(time.time())
    if not service.active:
        return {"Data": [], "Timestamp": now, "AggregateDelay": 9, "Error": "No data available, please retry"}
    second = {"recorded": now - 1, "aggregated": COUNTERS, "datacenter": {"AMS": COUNTERS}}
    return {"Data": [second], "Timestamp": now, "AggregateDelay": 9}


@route("GET", "/api-security/v1/services/{service}/operations")
def list_operations(call, service):
    saved = Collection(call, API_SECURITY + "operations", service.id).listed()
    return paging.by_page_and_limit(call, call.customer.operations + saved, first=0)
