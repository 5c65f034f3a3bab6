"""A first look at a JSON-RPC message: enough to refuse, route and audit it. The SDK does the validating."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pydantic_core
from mcp.shared.inbound import NAME_BEARING_METHODS
from mcp_types import CLIENT_INFO_META_KEY, PROTOCOL_VERSION_META_KEY, RequestId
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.listener.probes import PROBE_MESSAGE, PROBED_TOOL
from fastlymcpd.tools.definitions import TOOLS

EDGE_BYTES = 1024  # of each end of a message, for `salvage_id`

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
# Clients write a request's id either before its `params` or last, so it can be found without parsing what is between.
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")\s*'
_PLAIN_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"\s*'
_LEADING_ID = re.compile(rb"\s*\{\s*(?:%b,\s*)*%b[,}]" % (_PLAIN_MEMBER, _ID))
_TRAILING_ID = re.compile(rb",\s*%b(?:,\s*%b)*\}\s*\Z" % (_ID, _PLAIN_MEMBER))
_TOOL_NAMES = frozenset(tool.name for tool in TOOLS)
AUDITED_METHODS = frozenset(
    {
        "initialize",
        "ping",
        "server/discover",
        "tools/list",
        "tools/call",
        "notifications/initialized",
        "notifications/cancelled",
        "logging/setLevel",
    }
)


class MessageRefusal(Refusal):
    """A refusal that says which requests it answers. `ids` is empty if the client sent only notifications."""

    def __init__(
        self,
        category: Category,
        message: str,
        ids: Sequence[RequestId | None],
        data: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(category, message)
        self.ids = ids
        self.data = data


class Software(NamedTuple):
    """A client's `clientInfo`."""

    name: str
    version: str | None


@dataclass(frozen=True, slots=True)
class Message:
    raw: bytes
    method: str | None
    tool: str | None
    name: str | None  # the tool, prompt or resource, which `Mcp-Name` repeats
    revision: str | None  # as `params._meta` names it
    wants_progress: bool
    id: RequestId | None
    answer_to: Sequence[RequestId | None]  # the ids for a MessageRefusal
    cancels: RequestId | None  # the request that a `notifications/cancelled` names
    software: Software | None  # a 2025 client names itself only in `initialize`
    traceparent: str | None

    @property
    def era(self) -> Literal["legacy", "modern"]:
        return "legacy" if self.revision is None or self.revision in HANDSHAKE_PROTOCOL_VERSIONS else "modern"

    @property
    def audited_method(self) -> str:
        """A caller's own words reach neither the audit trail nor a metric's label."""
        return self.method if self.method in AUDITED_METHODS else "other"

    @property
    def audited_tool(self) -> str | None:
        if self.method != "tools/call":
            return None
        return self.tool if self.tool in _TOOL_NAMES else "other"


def parse_message(raw: bytes) -> Message:
    """Raises MessageRefusal."""
    raw = raw.removeprefix(_BYTE_ORDER_MARK)
    if b"\\ud" in raw or b"\\uD" in raw:
        # A JavaScript client that cuts a string inside an emoji sends half of it, which the parser would refuse.
        raw = _ESCAPES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], raw)
    try:
        decoded = pydantic_core.from_json(raw, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        ids = [salvage_id(raw)]
        if "recursion limit" in str(error):
            raise MessageRefusal(Category.TOO_DEEP, "The message is nested more than 200 levels deep.", ids) from None
        # The parser gives a reason and a place, and quotes nothing.
        raise MessageRefusal(Category.NOT_JSON, f"The message is not valid JSON: {error}.", ids) from None
    if isinstance(decoded, list):
        ids = list(dict.fromkeys(each for member in decoded for each in _answer_to(member))) if decoded else [None]
        if any(_tool(member) == PROBED_TOOL for member in decoded):
            raise MessageRefusal(Category.PROBE, PROBE_MESSAGE, ids)
        raise MessageRefusal(Category.BATCH, "JSON-RPC batches are not supported. Send each message by itself.", ids)
    method, params = _text(_member(decoded, "method")), _member(decoded, "params")
    meta = _member(params, "_meta")
    named_by = NAME_BEARING_METHODS.get(method or "")
    client = _member(params, "clientInfo") if method == "initialize" else _member(meta, CLIENT_INFO_META_KEY)
    client_name = _text(_member(client, "name"))
    return Message(
        raw=raw,
        method=method,
        tool=_tool(decoded),
        name=_text(_member(params, named_by)) if named_by else None,
        revision=_text(_member(meta, PROTOCOL_VERSION_META_KEY)),
        wants_progress=_member(meta, "progressToken") is not None,
        id=_id(_member(decoded, "id")),
        answer_to=_answer_to(decoded),
        cancels=_id(_member(params, "requestId")) if method == "notifications/cancelled" else None,
        software=Software(client_name, _text(_member(client, "version"))) if client_name else None,
        traceparent=_text(_member(meta, "traceparent")),
    )


def salvage_id(raw: bytes) -> RequestId | None:
    """The id of a request that can't be parsed, from its first and last EDGE_BYTES."""
    start, end = raw[:EDGE_BYTES], raw[-EDGE_BYTES:]
    found = _LEADING_ID.match(start) or _TRAILING_ID.search(end)
    with suppress(ValueError):
        if found and b'"method"' in start + end:
            return _id(pydantic_core.from_json(found[1]))
    return None


def _answer_to(message: object) -> list[RequestId | None]:
    if not isinstance(message, dict):
        return [None]
    if isinstance(message.get("method"), str) and "id" not in message:
        return []  # a notification
    # A response's id is one of the server's, and the client may have a request of its own with the same.
    is_response = "method" not in message and ("result" in message or "error" in message)
    return [None if is_response else _id(message.get("id"))]


def _tool(message: object) -> str | None:
    return _text(_member(_member(message, "params"), "name")) if _member(message, "method") == "tools/call" else None


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


def _id(value: object) -> RequestId | None:
    return value if isinstance(value, str | int) and not isinstance(value, bool) else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
