"""Builds the request of `fastly.request({method, path, params, body})`, for endpoints that the catalog may lack."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.build import join_target, media_headers, routed
from fastlymcpd.broker.request.call import READ_VERBS, Call, Request
from fastlymcpd.broker.request.encoding import (
    BITS,
    BYTES,
    FORM,
    JSON,
    NDJSON,
    json_bytes,
    json_lines,
    json_or_text,
    option_pairs,
    scalar_text,
    urlencoded,
    utf8,
)
from fastlymcpd.broker.request.fields import json_fields, urlencoded_fields
from fastlymcpd.broker.request.kv_batch import check_item_count
from fastlymcpd.broker.request.nulls import apply_nulls, raw_fields
from fastlymcpd.broker.request.paths import check_length, fill_path, has_dot_segment, quote_url_path
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Location, Operation, Origin

VERBS = (*READ_VERBS, "POST", "PUT", "PATCH", "DELETE")
MAX_BRACKET_DEPTH = 3
MAX_KEY_BYTES = 200
MAX_FIELDS = 2000
PATH_HINT = "Write a plain path such as /ngwaf/v1/workspaces, and put the query in `params`."


def _verb(method: object) -> str:
    if method is None:
        return "GET"
    if not isinstance(method, str) or not method.isascii() or method.upper() not in VERBS:
        raise CallError(f"`method` must be one of: {', '.join(VERBS)}.")
    return method.upper()


def _plain_path(path: object) -> str:
    if not isinstance(path, str) or not path.startswith("/") or path.startswith("//"):
        raise CallError("`path` must start with one slash, and have no scheme or host.", hint=PATH_HINT)
    check_length(path)
    utf8("path", path)
    if re.search(r"[?#\\\x00-\x1f\x7f]", path):
        raise CallError("`path` can't hold ?, #, a backslash or a control character.", hint=PATH_HINT)
    if has_dot_segment(path):
        raise CallError("`path` can't hold a `.` or `..` segment, in any encoding.", hint=PATH_HINT)
    try:
        unquote(path, errors="strict")
    except UnicodeDecodeError:
        raise CallError("The escapes in `path` are not UTF-8.", hint="Use encodeURIComponent().") from None
    return quote_url_path(path)


def _resolve(catalog: Catalog, verb: str, path: str) -> tuple[Operation | None, dict[str, str], str]:
    """A path that fits an operation is spelt as that operation spells it, so Fastly gets what policy judged."""
    matches = catalog.match(verb, path)
    if not matches:
        if "//" in path:
            raise CallError("`path` has an empty segment.", hint="Check where the value between the slashes came from.")
        return None, {}, path
    operation, values = matches[0]
    if operation.unavailable:
        raise CallError(operation.unavailable)
    canonical = fill_path(operation, values)
    # Snippets from before the method was added may end its path with a slash. Policy still judges it as the method.
    if operation.added and unquote(path) == f"{unquote(canonical)}/":
        canonical += "/"
    if canonical.count("/") != path.count("/") and unquote(canonical) != unquote(path):
        raise CallError(
            f"`path` is that of {operation.name} but for its slashes.",
            hint=f"Write it as {operation.path}, or call {operation.snippet_name}().",
        )
    return operation, values, canonical


def _free_pairs(name: str, value: object, location: Location, depth: int = 0) -> Iterator[tuple[str, str]]:
    if len(utf8("a key", name)) > MAX_KEY_BYTES:
        raise CallError(f"The key {shown(name)} is over {MAX_KEY_BYTES} bytes.")
    if isinstance(value, dict) and depth < MAX_BRACKET_DEPTH:
        for key, inner in value.items():
            yield from _free_pairs(f"{name}[{key}]", inner, location, depth + 1)
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            text = scalar_text(name, item)
            yield name, BITS[text] if isinstance(item, bool) and location is Location.FORM else text


def _pairs(fields: dict[str, object], location: Location, operation: Operation | None) -> Iterator[tuple[str, str]]:
    """Keys are names on the wire. A field that the operation declares is written as its method would write it."""
    params = operation.params if operation else ()
    declared = {param.wire_name.removesuffix("[]"): param for param in params if param.location is location}
    for name, value in fields.items():
        param = declared.get(name)
        # A raw request is the way out when the spec has a type wrong, so it may give a list for any field.
        if param and value is not None and not (param.encoding is Encoding.PLAIN and isinstance(value, list)):
            yield from option_pairs(param, value)
        else:
            yield from _free_pairs(name, value, location)


def _urlencoded(fields: dict[str, object], location: Location, operation: Operation | None) -> str:
    pairs = list(islice(_pairs(fields, location, operation), MAX_FIELDS + 1))
    if len(pairs) > MAX_FIELDS:
        raise CallError(f"The {location} would have over {MAX_FIELDS} fields.", hint="Send less in each call.")
    return urlencoded(pairs)


def _body(body: object, operation: Operation | None) -> tuple[str, bytes]:
    declared = operation.content_type if operation else ""
    if isinstance(body, bytes):
        return declared or BYTES, body
    if isinstance(body, str):
        return declared or JSON, utf8("body", body)
    if isinstance(body, dict) and declared == FORM:
        return FORM, _urlencoded(body, Location.FORM, operation).encode()
    if isinstance(body, list) and declared == NDJSON:
        check_item_count("body", len(body))
        return NDJSON, json_lines("body", body)
    if isinstance(body, dict | list) and declared != FORM:
        return declared or JSON, json_bytes("body", body)
    raise CallError("`body` must be an object, a string or a Uint8Array.")


def _refuse_verb_override(request: Request) -> None:
    """Web frameworks let a `_method` field stand for the verb, which would be a way round policy."""
    in_a_form = any(name.strip(" []") == "_method" and value for name, value in urlencoded_fields(request))
    if in_a_form or any(name == "_method" for name, _ in json_fields(request)):
        raise CallError("A `_method` field could change what the request does.", hint="Give the verb as `method`.")


def build_raw_call(catalog: Catalog, method: object, path: object, params: object, body: object) -> Call:
    """The arguments are as the snippet gave them, and None where it gave none."""
    verb = _verb(method)
    given_path = _plain_path(path)
    operation, path_values, plain_path = _resolve(catalog, verb, given_path)
    if params is not None and not isinstance(params, dict):
        raise CallError("`params` must be an object of query parameters.", hint="Write it as { limit: 10 }.")
    if body is not None and verb in READ_VERBS:
        raise CallError(f"A {verb} request has no body.", hint="Pass `method`, or put the values in `params`.")

    takes_form = operation is not None and operation.content_type == FORM
    if takes_form and isinstance(document := json_or_text(body), dict):
        body = document  # JSON text would be labelled as a form

    query = _urlencoded(params or {}, Location.QUERY, operation)
    content_type, data = ("", None) if body is None else _body(body, operation)
    origin = Origin.REALTIME if plain_path.startswith(catalog.realtime_prefixes) else Origin.API
    headers = media_headers(content_type, operation.accept if operation else JSON)
    request = Request(verb, origin, join_target(plain_path, query), headers, data)
    call = Call(request, operation, path_values)
    if operation and plain_path != given_path:
        call = routed(catalog, operation, request)  # policy must judge the path as it was respelt
    if operation and takes_form and isinstance(body, dict):
        call = apply_nulls(call, raw_fields(operation, body))
    _refuse_verb_override(call.request)
    return call
