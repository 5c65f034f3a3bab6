"""Services and their versions."""

from html import escape

from . import paging, rendering
from .records import require_unlocked
from .resources import VERSION, contents
from .routing import OK, route
from .wire import Reply, find, message

DIFF = r"/diff/from/{old:-?\d+}/to/{new:-?\d+}"


def _environments(service, version):
    places = {"production": version.active, "staging": version.staged}
    return [
        {"name": name, "active_version": version.number, "service_id": service.id} for name in places if places[name]
    ]


def _show_version(service, version):
    return {
        "service_id": service.id,
        "number": version.number,
        "active": version.active,
        "locked": version.locked,
        "comment": version.comment,
        "deployed": False,
        "staging": version.staged,
        "environments": _environments(service, version),
        "testing": False,
        "created_at": version.created_at,
        "updated_at": version.created_at,
        "deleted_at": None,
    }


def _show_version_in_full(call, service, version):
    return _show_version(service, version) | contents(call, service, version)


def _show(service):
    return {
        "id": service.id,
        "name": service.name,
        "customer_id": service.customer_id,
        "comment": service.comment,
        "type": service.type,
        "paused": False,
        "environments": [place for each in service.versions for place in _environments(service, each)],
        "created_at": service.created_at,
        "updated_at": service.created_at,
        "deleted_at": None,
        "versions": [_show_version(service, version) for version in service.versions],
    }


def _show_in_list(service):
    return _show(service) | {"version": (service.active or service.versions[-1]).number}


def _show_alone(service):
    return _show(service) | {"publish_key": ""}


def _faults_in(service, version):
    faults = service.validation_errors + ([] if version.resources["domain"] else ["The version has no domain"])
    return faults + [
        f"Backend '{name}' has no address"
        for name, backend in version.resources["backend"].items()
        if not any(backend.get(field) for field in ("address", "hostname", "ipv4", "ipv6"))
    ]


@route("GET", "/service")
def list_services(call):
    return paging.by_link(call, list(call.customer.services.values()), _show_in_list)


@route("POST", "/service")
def create_service(call):
    optional = {name: call.fields[name] for name in ("comment", "type") if name in call.fields}
    return _show_alone(call.customer.create_service(call.required("name"), **optional))


@route("GET", "/service/search")
def search_services(call):
    by_name = {service.name: service for service in call.customer.services.values()}
    return _show(find(by_name, call.request.query.get("name"), "Service"))


@route("GET", "/service/{service}")
def get_service(call, service):
    return _show_alone(service)


@route("GET", "/service/{service}/details")
def get_service_details(call, service):
    version = service.version(call.number("version", len(service.versions)))
    return _show(service) | {
        "version": _show_version_in_full(call, service, version),
        "active_version": service.active and _show_version_in_full(call, service, service.active),
    }


@route("PUT", "/service/{service}")
def update_service(call, service):
    name = call.fields.get("name", service.name)
    if any(other.name == name and other is not service for other in call.customer.services.values()):
        raise message(409, "Duplicate record", f"Duplicate service: '{name}'")
    service.name = name
    service.comment = call.fields.get("comment", service.comment)
    return _show_alone(service)


@route("DELETE", "/service/{service_id}")
def delete_service(call, service_id):
    if service_id in call.customer.deleted_services:
        raise message(400, "Bad request", f"Service '{service_id}' is deleted")
    service = call.service(service_id)
    if service.active:
        raise message(400, "Bad request", "Deactivate the service before deleting it")
    del call.customer.services[service.id]
    call.customer.deleted_services.add(service.id)
    return OK


@route("GET", "/service/{service}/version")
def list_versions(call, service):
    return [_show_version(service, version) for version in service.versions]


@route("POST", "/service/{service}/version")
def create_version(call, service):
    return {"service_id": service.id, "number": service.add_version().number}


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
    faults = _faults_in(service, version)
    return {"status": "error" if faults else "ok", "msg": "; ".join(faults) or None, "errors": faults, "warnings": []}


@route("PUT", VERSION + "/activate(?:/{environment:production|staging})?")
def activate_version(call, service, version, environment):
    if faults := _faults_in(service, version):
        raise message(422, "Version is not valid", "; ".join(faults))
    activate = service.stage if environment == "staging" else service.activate
    return _show_version(service, activate(version.number)) | {"msg": None}


@route("PUT", VERSION + "/deactivate/staging")
def unstage_version(call, service, version):
    if not version.staged:
        raise message(400, "Bad request", f"Version {version.number} is not staged")
    version.staged = False
    return _show_version(service, version)


@route("PUT", VERSION + "/deactivate(?:/production)?")
def deactivate_version(call, service, version):
    if not version.active:
        raise message(400, "Bad request", f"Version {version.number} is not active")
    version.active = False
    return _show_version(service, version)


@route("PUT", VERSION + "/(?:de)?activate/{environment}")
def refuse_environment(call, service, version, environment):
    raise message(400, "Bad request", f"There is no environment '{environment}'")


@route("PUT", VERSION + "/lock")
def lock_version(call, service, version):
    version.locked = True
    return _show_version(service, version)


@route("GET", VERSION + "/generated_vcl")
def generated_vcl(call, service, version):
    return {"service_id": service.id, "version": version.number, "content": rendering.vcl(service, version)}


@route("GET", VERSION + "/generated_vcl/content")
def highlighted_vcl(call, service, version):
    return {"content": f"<pre>{escape(rendering.vcl(service, version))}</pre>"}


@route("GET", VERSION + "/boilerplate")
def boilerplate(call, service, version):
    return Reply(200, "sub vcl_recv {\n#FASTLY recv\n  return(lookup);\n}\n", {"Content-Type": "text/plain"})


def _diff(call, service, numbers, render):
    """A negative number counts back from the newest version."""
    old, new = (service.version(n if int(n) > 0 else len(service.versions) + 1 + int(n)) for n in numbers)
    text, style = rendering.diff(render(old), render(new)), call.request.query.get("format", "text")
    shown = text if style == "text" else f"<pre>{escape(text)}</pre>"
    return {"from": str(old.number), "to": str(new.number), "format": style, "diff": shown}


@route("GET", "/service/{service}" + DIFF)
def diff_versions(call, service, old, new):
    return _diff(call, service, (old, new), lambda version: rendering.outline(contents(call, service, version)))


@route("GET", "/service/{service}/vcl" + DIFF)
def diff_vcl(call, service, old, new):
    return _diff(call, service, (old, new), lambda version: rendering.vcl(service, version))
