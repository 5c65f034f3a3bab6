"""WriteLocks an operation and its options into the request to send. Whatever is refused here was never sent."""

import json
import re
from collections.abc import Mapping

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call, Request, Upload
from fastlymcpd.broker.request.encoding import (
    BYTES,
    Pairs,
    json_bytes,
    multipart_boundary,
    option_pairs,
    urlencoded,
    utf8,
)
from fastlymcpd.broker.request.kv_batch import kv_batch
from fastlymcpd.broker.request.nulls import apply_nulls, method_fields
from fastlymcpd.broker.request.options import checked_options
from fastlymcpd.broker.request.paths import check_length, fill_path
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Location, Operation, Param

MAX_HEADER_CHARS = 32_768


def _header(name: str, value: str) -> tuple[str, str]:
    if re.search(r"[\x00-\x1f\x7f]", value):
        raise CallError(f"The header {name} can't hold a line break or another control character.")
    if len(value) > MAX_HEADER_CHARS:
        raise CallError(
            f"The header {name} would be over {MAX_HEADER_CHARS} characters.", hint="Send less in each call."
        )
    return name, value


def _is_json_document(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _body(operation: Operation, param: Param, value: object) -> bytes:
    if param.encoding is Encoding.KV_BATCH:
        return kv_batch(param.name, value)
    if operation.content_type == BYTES:
        if isinstance(value, str):
            return utf8(param.name, value)
        if isinstance(value, bytes):
            return value
        raise CallError(f"`{param.name}` must be a string or a Uint8Array.", hint="Pass JSON.stringify(value).")
    if isinstance(value, dict | list):
        return json_bytes(param.name, value)
    if isinstance(value, str) and _is_json_document(value):
        return utf8(param.name, value)
    raise CallError(
        f"`{param.name}` is the JSON body, so it must be an object.", hint=f"inspect {operation.name} lists its fields."
    )


def media_headers(content_type: str, accept: str) -> dict[str, str]:
    return {name: value for name, value in (("Content-Type", content_type), ("Accept", accept)) if value}


def join_target(path: str, query: str) -> str:
    target = f"{path}?{query}" if query else path
    check_length(target)
    return target


def build_method_call(
    catalog: Catalog, operation: Operation, options: Mapping[str, object], upload: Upload | None = None
) -> Call:
    if operation.unavailable and not upload:
        raise CallError(operation.unavailable)
    path_values: dict[str, object] = {}
    pairs: dict[Location, Pairs] = {Location.QUERY: [], Location.HEADER: [], Location.FORM: []}
    body = None
    for param, value in checked_options(catalog, operation, options):
        if param.location is Location.PATH:
            path_values[param.name] = value
        elif param.location is Location.BODY:
            body = _body(operation, param, value)
        else:
            pairs[param.location] += option_pairs(param, value)

    target = join_target(fill_path(operation, path_values), urlencoded(pairs[Location.QUERY]))
    headers = media_headers(operation.content_type, operation.accept)
    headers.update(_header(name, value) for name, value in pairs[Location.HEADER])
    if pairs[Location.FORM]:
        body = urlencoded(pairs[Location.FORM]).encode()
    if upload:
        if body:
            raise CallError(f"{operation.name} takes its file under one name, and no other field.")
        headers["Content-Type"] += f"; boundary={multipart_boundary(upload)}"
        # aiohttp would wait for "100 Continue" without end, and a proxy need not pass one on.
        headers = {name: value for name, value in headers.items() if name.lower() != "expect"}
    call = routed(catalog, operation, Request(operation.verb, operation.origin, target, headers, body, upload=upload))
    return apply_nulls(call, method_fields(operation, options))


def routed(catalog: Catalog, operation: Operation, request: Request) -> Call:
    """Some values are routes of their own: revoking the token "self" would be revokeTokenCurrent."""
    call = Call.of(catalog, request)
    if (meant := call.operation) and meant.path != operation.path:
        raise CallError(
            f"With these values, the path of {operation.name} would be that of {meant.name}.",
            hint=f"If that is what you want, call {meant.snippet_name}().",
        )
    return call
