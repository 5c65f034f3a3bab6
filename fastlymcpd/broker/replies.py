"""WriteLocks a successful response into what the snippet gets. JSON that is labelled as such is not parsed here."""

import json
from typing import Literal

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call, Wants
from fastlymcpd.catalog.model import Paging
from fastlymcpd.sandbox.protocol import Reply

DataType = Literal["json", "text", "bytes"]

KV_VALUE = "KvStoreItemApi.kvStoreGetItem"
# These carry a credential rather than information.
HIDDEN_HEADERS = ("set-cookie", "fastly-key", "authorization")


def is_verbatim(call: Call) -> bool:
    """Whether the body is the user's own content, a KV value or VCL, which is never read as JSON."""
    return call.name == KV_VALUE or bool(call.operation and call.operation.accept == "text/plain")


def answer(call: Call, response: Response) -> Reply:
    data_type, data = _data(call, response)
    if call.wants is not Wants.HTTP_INFO:
        return Reply(data_type, data)
    headers = {name: value for name, value in response.headers.items() if name not in HIDDEN_HEADERS}
    return Reply(data_type, data, {"status": response.status, "headers": headers})


def _data(call: Call, response: Response) -> tuple[DataType, bytes]:
    body, media_type = response.body, response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if call.name == KV_VALUE:
        return _text_or_bytes(body)
    if not body or body.isspace():
        return "json", b"null"
    if media_type.endswith(("ndjson", "jsonl", "jsonlines")):
        return _json_lines(body)
    # A stream comes with no Content-Type, and is a list even if it has one record. Nor is a JSON label trusted.
    is_stream = call.operation and call.operation.paging is Paging.TIME_WINDOW and body.lstrip().startswith(b"{")
    if is_stream and not (media_type and _is_json(body)):
        return _json_lines(body)
    if media_type.endswith(("/json", "+json")):
        return "json", body
    if media_type or is_verbatim(call):
        return _text_or_bytes(body)
    if _is_json(body):
        return "json", body
    return _json_lines(body) if body.lstrip().startswith(b"{") else _text_or_bytes(body)


def _json_lines(body: bytes) -> tuple[DataType, bytes]:
    array = b"[" + b",".join(line for line in body.splitlines() if line.strip()) + b"]"
    return ("json", array) if _is_json(array) else _text_or_bytes(body)


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body.decode(), parse_constant=int)  # int refuses NaN and Infinity, as JavaScript does
    except (ValueError, RecursionError):
        return False
    return True


def _text_or_bytes(body: bytes) -> tuple[DataType, bytes]:
    try:
        body.decode()
    except UnicodeDecodeError:
        return "bytes", body
    return "text", body
