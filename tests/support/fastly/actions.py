"""Calls on the account's records that are not a plain create, read, update or delete."""

from functools import partial

from . import paging
from .facts import API_SECURITY, WORKSPACE
from .records import ONLY, Collection, fields_sent
from .routing import OK, route
from .wire import Refusal, Reply, message, random_text

SECURITY = "/api-security/v1/services/{service}"
INTEGRATIONS = "/notifications/integrations"
MEMBERS = "/{groups:user-groups|service-groups}/{group_id}/{members:members|roles|service-groups|services}"
LOG_STREAM = "/service/{service}/log_stream/managed/instance_output"


def _each(work, status):
    """A 207, in which each piece of work succeeds or fails alone. `work` is pairs of an id and a function."""
    results = []
    for record_id, do in work:
        try:
            results.append({"id": do() or record_id, "status_code": status})
        except Refusal as refusal:
            results.append({"id": record_id, "status_code": refusal.reply.status})
    return Reply(207, {"data": results})


@route("POST", SECURITY + "/operations-bulk")
def create_operations(call, service):
    saved = Collection(call, API_SECURITY + "operations", service.id)
    reply = _each([(None, partial(saved.create, fields)) for fields in call.batch("operations")], 201)
    for result in reply.body["data"]:
        result["operation"] = result["id"] and saved.show(result["id"])
    return reply


@route("DELETE", SECURITY + "/operations-bulk")
def delete_operations(call, service):
    saved = Collection(call, API_SECURITY + "operations", service.id)
    return _each([(key, partial(saved.delete, key)) for key in call.required("operation_ids")], 204)


@route("POST", SECURITY + "/operations-bulk-tags")
def tag_operations(call, service):
    saved, tags = Collection(call, API_SECURITY + "operations", service.id), call.required("tag_ids")

    def tag(key):
        saved.update(key, {"tag_ids": list(dict.fromkeys([*saved.find(key).get("tag_ids", ()), *tags]))})

    return _each([(key, partial(tag, key)) for key in call.required("operation_ids")], 200)


@route("PATCH", SECURITY + "/discovered-operations-bulk")
def update_discovered_operations(call, service):
    found, status = Collection(call, API_SECURITY + "discovered-operations", service.id), call.required("status")
    return _each([(key, partial(found.update, key, {"status": status})) for key in call.required("operation_ids")], 200)


@route("PATCH", "/service-authorizations")
@route("DELETE", "/service-authorizations")
def change_authorizations(call):
    granted, changes = Collection(call, "/service-authorizations"), call.batch("data")
    for change in changes:
        granted.find(change.get("id"))
    if call.request.verb == "PATCH":
        return {"data": [granted.show(granted.update(each["id"], each.get("attributes", {}))) for each in changes]}
    for change in changes:
        granted.delete(change["id"])
    return Reply(204)


@route("GET", MEMBERS)
@route("POST", MEMBERS)
@route("DELETE", MEMBERS)
def serve_members(call, groups, group_id, members):
    Collection(call, f"/{groups}").find(group_id)
    present = call.customer.records[f"/{groups}/{group_id}/{members}"]
    if call.request.verb == "GET":
        return paging.by_page(call, list(present.values()))
    for member in call.batch(members.replace("-", "_")):
        if call.request.verb == "POST":
            present[member.get("id")] = {"member": member.get("id")} | member
        else:
            present.pop(member.get("id"), None)
    return Reply(204)


@route("POST", "/ai-runtime-control/v1/keys/{key_id}/rotate")
def rotate_virtual_key(call, key_id):
    keys, secret = Collection(call, "/ai-runtime-control/v1/keys"), random_text(32)
    keys.find(keys.update(key_id, call.fields))["access_token"] = secret
    return keys.reply(key_id, 201, access_token=secret)


def _signing_key(call, collection, key):
    collection.find(key)
    held = call.customer.records[f"{collection.path}/{key}/signing-key"]
    if call.request.verb == "POST" or not held:
        held[ONLY] = {"id": random_text(32)}
    return held[ONLY]["id"]


@route("GET", "/ngwaf/v1/workspaces/{workspace_id}/alerts/{alert_id}/signing-key")
@route("POST", "/ngwaf/v1/workspaces/{workspace_id}/alerts/{alert_id}/signing-key")
def alert_signing_key(call, workspace_id, alert_id):
    return {"signing_key": _signing_key(call, Collection(call, WORKSPACE + "alerts", workspace_id), alert_id)}


@route("GET", INTEGRATIONS + "/{integration_id}/signingKey")
@route("POST", INTEGRATIONS + "/{integration_id}/rotateSigningKey")
def integration_signing_key(call, integration_id):
    return {"signingKey": _signing_key(call, Collection(call, INTEGRATIONS), integration_id)}


def _in_lower_case(call):
    return {name.lower(): value for name, value in call.fields.items()}


@route("POST", INTEGRATIONS)
def create_integration(call):
    return {"integration_id": Collection(call, INTEGRATIONS).create(_in_lower_case(call))}


@route("PATCH", INTEGRATIONS + "/{integration_id}")
def update_integration(call, integration_id):
    Collection(call, INTEGRATIONS).update(integration_id, _in_lower_case(call))
    return Reply(204)


@route("POST", "/alerts/definitions/test")
def try_alert(call):
    return Reply(202)


@route("POST", "/billing/v3/customer-addresses")
def create_address(call):
    addresses = Collection(call, "/billing/v3/customer-addresses")
    return addresses.reply(addresses.create(fields_sent(call, addresses.kind), call.required("type")), 201)


@route("POST", "/domain-management/v1/routing-configs/{config_id}/{action:activate|deactivate}")
def switch_routing_config(call, config_id, action):
    configs = Collection(call, "/domain-management/v1/routing-configs")
    configs.find(config_id)["state"] = "active" if action == "activate" else "draft-only"
    return configs.reply(config_id)


@route("POST", LOG_STREAM)
def start_log_stream(call, service):
    if "log_stream" in service.products:
        raise message(409, "Log tailing has already been enabled for this service")
    service.products["log_stream"] = {}
    return OK


@route("DELETE", LOG_STREAM)
def stop_log_stream(call, service):
    service.products.pop("log_stream", None)
    return OK
