"""The things in a version that are more than a record with a name."""

import io
import tarfile
import tomllib
from email.parser import BytesParser
from hashlib import sha512

from .facts import VERSIONED
from .kinds import kind_at
from .records import ONLY, Collection, require_unlocked, serve_record
from .routing import OK, route
from .wire import Reply, find, message, problem

VERSION = r"/service/{service}/version/{version:\d+}"
DIRECTOR_BACKEND = VERSION + "/director/{director}/backend/{backend}"
# The name of each kind's list in a service's details.
PLURALS = {
    **{kind: f"{kind}s" for kind in ("acl", "backend", "condition", "director", "domain", "gzip", "header")},
    **{kind: f"{kind}s" for kind in ("healthcheck", "pool", "response_object", "snippet", "vcl")},
    **{kind: kind for kind in ("cache_settings", "request_settings")},
    "dictionary": "dictionaries",
}
IMAGE_SETTINGS = "image_optimizer_default_settings"
IMAGE_DEFAULTS = {
    "resize_filter": "lanczos3",
    "jpeg_type": "auto",
    "jpeg_quality": 85,
    "webp_quality": 85,
    **dict.fromkeys(("webp", "upscale", "allow_video"), False),
}


def _collection(call, service, version, kind):
    return Collection(call, VERSIONED + kind, service.id, version.number)


def contents(call, service, version):
    lists = {plural: _collection(call, service, version, kind).listed() for kind, plural in PLURALS.items()}
    logging = {
        kind.removeprefix("logging/"): _collection(call, service, version, kind).listed()
        for kind, records in list(version.resources.items())
        if kind.startswith("logging/") and records
    }
    settings = version.resources["settings"].get(ONLY) or kind_at(VERSIONED + "settings").defaults
    return lists | {"logging": logging, "settings": settings}


@route("GET", "/{kind:rate-limiters|apex-redirects}/{record_id}")
@route("PUT", "/{kind:rate-limiters|apex-redirects}/{record_id}")
@route("DELETE", "/{kind:rate-limiters|apex-redirects}/{record_id}")
def serve_by_id(call, kind, record_id):
    for service in call.customer.services.values():
        for version in service.versions:
            if record_id in version.resources.get(kind, ()):
                return serve_record(call, _collection(call, service, version, kind), record_id)
    raise message(404, "Record not found", f"Couldn't find {kind} '{record_id}'")


@route("POST", VERSION + "/snippet")
def create_snippet(call, service, version):
    snippets = _collection(call, service, version, "snippet")
    name = snippets.create(call.fields)
    record = snippets.records[name]
    if record["dynamic"] == "1":
        service.snippets[record["id"]], record["content"] = record["content"], None
    return snippets.show(name)


@route("GET", "/service/{service}/snippet/{snippet_id}")
@route("PUT", "/service/{service}/snippet/{snippet_id}")
def serve_dynamic_snippet(call, service, snippet_id):
    record = service.find_by_id("snippet", snippet_id)
    if str(record["dynamic"]) != "1":
        raise message(404, "Record not found", f"Snippet '{snippet_id}' is not dynamic")
    if "content" in call.fields:
        service.snippets[snippet_id] = call.fields["content"]
    content = service.snippets.get(snippet_id, record["content"])
    dates = {name: record[name] for name in ("created_at", "updated_at")}
    return {"service_id": service.id, "snippet_id": snippet_id, "content": content} | dates


@route("PUT", VERSION + "/vcl/{name}/main")
def set_main_vcl(call, service, version, name):
    files = _collection(call, service, version, "vcl")
    files.update(name, {})
    for other, record in files.records.items():
        record["main"] = other == name
    return files.show(name)


@route("GET", VERSION + "/vcl/{name}/download")
def download_vcl(call, service, version, name):
    return Reply(200, find(version.resources["vcl"], name, "vcl")["content"], {"Content-Type": "text/plain"})


@route("GET", "/service/{service}/domain")
def list_service_domains(call, service):
    return _collection(call, service, service.active, "domain").listed() if service.active else []


@route("GET", VERSION + "/domain/{name}/check")
def check_domain(call, service, version, name):
    return [_collection(call, service, version, "domain").show(name), "global.example.net.", True]


@route("GET", VERSION + "/domain/check_all")
def check_domains(call, service, version):
    return [check_domain(call, service, version, name) for name in version.resources["domain"]]


@route("GET", DIRECTOR_BACKEND)
def get_director_backend(call, service, version, director, backend):
    record = find(version.resources["director"], director, "director")
    find(dict.fromkeys(record["backends"]), backend, "backend")
    shown = {"service_id": service.id, "version": version.number, "director_name": director, "backend_name": backend}
    return shown | {name: record[name] for name in ("created_at", "updated_at", "deleted_at")}


@route("POST", DIRECTOR_BACKEND)
def add_director_backend(call, service, version, director, backend):
    require_unlocked(version)
    backends = find(version.resources["director"], director, "director")["backends"]
    if backend in backends:
        raise message(409, "Duplicate record", f"Duplicate backend: '{backend}'")
    backends.append(backend)
    return get_director_backend(call, service, version, director, backend)


@route("DELETE", DIRECTOR_BACKEND)
def remove_director_backend(call, service, version, director, backend):
    require_unlocked(version)
    get_director_backend(call, service, version, director, backend)
    version.resources["director"][director]["backends"].remove(backend)
    return OK


@route("DELETE", "/service/{service}/pool/{pool_id}/server/{server_id}")
def delete_server(call, service, pool_id, server_id):
    servers = Collection(call, "/service/{}/pool/{}/server", service.id, pool_id)
    if list(servers.records) == [server_id]:
        raise message(400, "Bad request", "Cannot delete only server in a pool")
    return serve_record(call, servers, server_id)


@route("GET", f"{VERSION}/{IMAGE_SETTINGS}")
def get_image_settings(call, service, version):
    return version.resources[IMAGE_SETTINGS].get(ONLY, IMAGE_DEFAULTS)


@route("PATCH", f"{VERSION}/{IMAGE_SETTINGS}")
def update_image_settings(call, service, version):
    require_unlocked(version)
    sent = {name: value for name, value in call.fields.items() if name in IMAGE_DEFAULTS}
    settings = get_image_settings(call, service, version) | sent
    if any(settings[name] not in range(1, 101) for name in ("jpeg_quality", "webp_quality")):
        raise problem(400, "Bad request", "A quality must be from 1 to 100")
    version.resources[IMAGE_SETTINGS][ONLY] = settings
    return settings


def _package_metadata(request):
    head = f"Content-Type: {request.headers.get('Content-Type')}\r\n\r\n".encode()
    parts = BytesParser().parsebytes(head + request.body).walk()
    [archive] = [
        p.get_payload(decode=True) for p in parts if p.get_param("name", header="content-disposition") == "package"
    ]
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
    [manifest] = [tomllib.loads(files[name].decode()) for name in files if name.rpartition("/")[2] == "fastly.toml"]
    return {name: manifest.get(name) for name in ("name", "description", "authors", "language")} | {
        "size": len(archive),
        "hashsum": sha512(archive).hexdigest(),
        "files_hash": sha512(b"".join(files[name] for name in sorted(files))).hexdigest(),
    }


@route("PUT", VERSION + "/package")
def upload_package(call, service, version):
    require_unlocked(version)
    try:
        metadata = _package_metadata(call.request)
    except (EOFError, OSError, ValueError, tarfile.TarError):
        raise message(400, "Bad request", "Failed to extract metadata from package") from None
    version.resources["package"][ONLY] = kind_at(VERSIONED + "package").new({"metadata": metadata})
    return get_package(call, service, version)


@route("GET", VERSION + "/package")
def get_package(call, service, version):
    return _collection(call, service, version, "package").show(ONLY)
