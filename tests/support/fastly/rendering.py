"""A version as text: the outline that Fastly diffs, and its generated VCL. Both show credentials, as Fastly's do."""

import re
from difflib import SequenceMatcher

UNLISTED = ("created_at", "updated_at", "deleted_at", "service_id", "version")
SUBROUTINES = ("recv", "hash", "hit", "miss", "pass", "fetch", "error", "deliver", "log")
HEADERS = {"recv": ("request", "req"), "fetch": ("cache", "beresp"), "deliver": ("response", "resp")}
BACKEND_PROPERTIES = {"host": "address", "port": "port", "ssl": "use_ssl", "ssl_client_key": "ssl_client_key"}


def _scalar(value):
    if value is None:
        return ""
    if isinstance(value, bool):
        return f" {str(value).lower()}"
    return " ''" if value == "" else f" {value}"


def _lines(fields):
    for name in sorted(fields.keys() - UNLISTED, key=lambda name: (name != "name", name)):
        value = fields[name]
        if isinstance(value, dict) and value:
            yield f"{name}:"
            yield from (f"  {line}" for line in _lines(value))
        elif isinstance(value, list) and value:
            yield f"{name}:"
            for entry in value:
                first, *rest = _lines(entry) if isinstance(entry, dict) else [entry]
                yield from (f"- {first}", *(f"  {line}" for line in rest))
        elif isinstance(value, str) and "\n" in value:
            yield f"{name}: |"
            yield from (f"  {line}" for line in value.splitlines())
        else:
            yield f"{name}:{_scalar(value)}"


def outline(contents):
    return "\n".join(_lines(contents))


def diff(old, new):
    """Every line of both, each behind a space, a minus or a plus."""
    old, new, lines = old.splitlines(), new.splitlines(), []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [f"{' ' if tag == 'equal' else '-'}{line}\n" for line in old[old_start:old_end]]
        lines += [f"+{line}\n" for line in new[new_start:new_end] if tag != "equal"]
    return "".join(lines)


def _snippets(service, version, place):
    chosen = [each for each in version.resources["snippet"].values() if each["type"] == place]
    for snippet in sorted(chosen, key=lambda each: int(each["priority"] or 0)):
        yield f"# Snippet {snippet['name']} : {snippet['priority']}"
        yield service.snippets.get(snippet["id"], snippet["content"]) or ""


def _declarations(service, version):
    for name, backend in version.resources["backend"].items():
        identifier = re.sub(r"\W", "_", name)
        yield f"backend F_{identifier} {{"
        yield from (f'    .{key} = "{backend[field]}";' for key, field in BACKEND_PROPERTIES.items() if backend[field])
        yield "}"
    for name, dictionary in version.resources["dictionary"].items():
        items = {} if dictionary["write_only"] else service.items[dictionary["id"]]
        yield from (f"table {name} {{", *(f'    "{key}": "{value}",' for key, value in items.items()), "}")
    yield from (f"acl {name} {{\n}}" for name in version.resources["acl"])
    yield from _snippets(service, version, "init")


def _statements(service, version, subroutine):
    yield from _snippets(service, version, subroutine)
    header_type, variable = HEADERS.get(subroutine, ("", ""))
    for header in version.resources["header"].values():
        if header["type"] == header_type:
            target = f"{variable}.{header['dst']}"
            yield f"  unset {target};" if header["action"] == "delete" else f"  set {target} = {header['src']};"
    if subroutine == "log":
        for kind, records in version.resources.items():
            if kind.startswith("logging/"):
                yield from (f'  log {{"syslog {service.id} {name} :: "}};' for name in records)


def vcl(service, version):
    lines = list(_declarations(service, version))
    for subroutine in SUBROUTINES:
        lines += [f"sub vcl_{subroutine} {{", *_statements(service, version, subroutine), "}"]
    lines += [file["content"] or "" for file in version.resources["vcl"].values()]
    return "\n".join(lines) + "\n"
