"""Services and their versions."""

from . import paging
from .resources import VERSION, listed, require_unlocked
from .routing import OK, route
from .state import KINDS
from .wire import find, message


def _show_version(service, version):
    return {
        "service_id": service.id,
        "number": version.number,
        "active": version.active,
        "locked": version.locked,
        "comment": version.comment,
        "deployed": False,
        "staging": False,
        "testing": False,
        "created_at": version.created_at,
        "updated_at": version.created_at,
        "deleted_at": None,
    }


def _show_version_in_full(service, version):
    nested = {plural: listed(service, version, kind) for kind, (plural, _) in KINDS.items()}
    logging = {
        kind.removeprefix("logging/"): listed(service, version, kind)
        for kind in list(version.resources)
        if kind.startswith("logging/")
    }
    return _show_version(service, version) | nested | {"logging": logging}


def _show(service):
    return {
        "id": service.id,
        "name": service.name,
        "customer_id": service.customer_id,
        "comment": service.comment,
        "type": service.type,
        "paused": False,
        "version": (service.active or service.versions[-1]).number,
        "versions": [_show_version(service, version) for version in service.versions],
    }


def _faults_in(version):
    faults = [] if version.resources["domain"] else ["The version has no domain"]
    return faults + [
        f"Backend '{name}' has no address"
        for name, backend in version.resources["backend"].items()
        if not any(backend.get(field) for field in ("address", "hostname", "ipv4", "ipv6"))
    ]


@route("GET", "/service")
def list_services(call):
    return paging.by_link(call, list(call.customer.services.values()), _show)


@route("POST", "/service")
def create_service(call):
    optional = {name: call.fields[name] for name in ("comment", "type") if name in call.fields}
    return _show(call.customer.create_service(call.required("name"), **optional))


@route("GET", "/service/search")
def search_services(call):
    by_name = {service.name: service for service in call.customer.services.values()}
    return _show(find(by_name, call.request.query.get("name"), "Service"))


@route("GET", "/service/{service}")
def get_service(call, service):
    return _show(service)


@route("GET", "/service/{service}/details")
def get_service_details(call, service):
    return _show(service) | {
        "version": _show_version_in_full(service, service.version(call.number("version", len(service.versions)))),
        "active_version": service.active and _show_version_in_full(service, service.active),
    }


@route("PUT", "/service/{service}")
def update_service(call, service):
    service.name = call.fields.get("name", service.name)
    service.comment = call.fields.get("comment", service.comment)
    return _show(service)


@route("DELETE", "/service/{service}")
def delete_service(call, service):
    if service.active:
        raise message(400, "Bad request", "Deactivate the service before deleting it")
    del call.customer.services[service.id]
    return OK


@route("GET", "/service/{service}/version")
def list_versions(call, service):
    return [_show_version(service, version) for version in service.versions]


@route("POST", "/service/{service}/version")
def create_version(call, service):
    return _show_version(service, service.add_version())


@route("GET", VERSION)
def get_version(call, service, version):
    return _show_version(service, version)


@route("PUT", VERSION)
def update_version(call, service, version):
    require_unlocked(version)
    version.comment = call.fields.get("comment", version.comment)
    return _show_version(service, version)


@route("PUT", VERSION + "/clone")
def clone_version(call, service, version):
    return _show_version(service, service.clone(version.number))


@route("GET", VERSION + "/validate")
def validate_version(call, service, version):
    faults = _faults_in(version)
    return {"status": "error" if faults else "ok", "msg": "; ".join(faults) or None, "errors": faults, "warnings": []}


@route("PUT", VERSION + "/activate")
def activate_version(call, service, version):
    if faults := _faults_in(version):
        raise message(422, "Version is not valid", "; ".join(faults))
    return _show_version(service, service.activate(version.number))


@route("PUT", VERSION + "/deactivate")
def deactivate_version(call, service, version):
    if not version.active:
        raise message(400, "Bad request", f"Version {version.number} is not active")
    version.active = False
    return _show_version(service, version)


@route("PUT", VERSION + "/lock")
def lock_version(call, service, version):
    version.locked = True
    return _show_version(service, version)
