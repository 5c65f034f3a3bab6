"""Changes built by hand, for the tests of what describes them."""

import base64
import json

from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.model import Activation, Actor, Change, Edit, NewVersion, ServiceState, Status, Step
from fastlymcpd.changes.summary import summarize


def step(operation, effect, *edits, verb="PUT", target="/x", body=None, headers=None, **fields):
    request = {
        "verb": verb,
        "origin": "api",
        "target": target,
        "headers": (headers or {}) | ({"Content-Type": "application/json"} if body else {}),
        "body": body and base64.b64encode(json.dumps(body).encode()).decode(),
    }
    return Step(index=0, operation=operation, effect=Effect(effect), request=request, edits=list(edits), **fields)


def edit(kind, name, before, after, **fields):
    return Edit(kind=kind, name=name, target="/x", before=before, after=after, **fields)


def rollout(service_id, *edits, source=12, operation="BackendApi.updateBackend"):
    """Clones a version, edits the copy and activates it."""
    draft = {"service_id": service_id, "version": source + 1}
    made = NewVersion(number=source + 1, source=source)
    return [
        step("VersionApi.cloneServiceVersion", "draft", service_id=service_id, version=source, new_version=made),
        *(step(operation, "draft", each, **draft) for each in edits),
        step(
            "VersionApi.activateServiceVersion", "live", activation=Activation(before=source, after=source + 1), **draft
        ),
    ]


def change(*steps, names=None, **fields):
    """Each service is named after its id unless `names` says otherwise, and runs the version that is cloned."""
    services = {}
    for index, each in enumerate(steps):
        each.index = index
        if each.service_id and each.service_id not in services:
            name = (names or {}).get(each.service_id, each.service_id)
            services[each.service_id] = ServiceState(name=name, active=each.version)
    fields = {"origin": "plan", "status": Status.PLANNED, "author": Actor(id="user:ann")} | fields
    made = Change(steps=list(steps), services=services, **fields)
    made.summary = summarize(made)
    return made


def port_edit():
    return edit("backend", "origin", {"port": 80}, {"port": "443"})


def items(count):
    edits = [edit("dictionary item", f"key{n}", None, {"item_value": f"value {n}"}) for n in range(count)]
    return step("DictionaryItemApi.bulkUpdateDictionaryItem", "live", *edits, service_id="shop", verb="PATCH")


def deletion(service_id):
    gone = edit("service", service_id, {"name": service_id}, None)
    return step("ServiceApi.deleteService", "irreversible", gone, service_id=service_id, verb="DELETE")
