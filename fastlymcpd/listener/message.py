"""A first look at a JSON-RPC message: enough to refuse, route and audit it. The SDK does the validating."""

import re
from dataclasses import dataclass
from typing import Literal

import pydantic_core
from mcp_types import PROTOCOL_VERSION_META_KEY, RequestId
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.listener.probes import PROBE_MESSAGE, PROBED_TOOL
from fastlymcpd.tools.definitions import TOOLS

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_TOOL_NAMES = frozenset(tool.name for tool in TOOLS)
_AUDITED_METHODS = frozenset(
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


@dataclass(frozen=True, slots=True)
class Message:
    raw: bytes
    method: str | None
    tool: str | None
    revision: str | None  # as `params._meta` names it
    wants_progress: bool
    id: RequestId | None
    cancels: RequestId | None  # the request that a `notifications/cancelled` names

    @property
    def era(self) -> Literal["legacy", "modern"]:
        return "legacy" if self.revision is None or self.revision in HANDSHAKE_PROTOCOL_VERSIONS else "modern"

    @property
    def audited_method(self) -> str:
        """A caller's own words reach neither the audit trail nor a metric's label."""
        return self.method if self.method in _AUDITED_METHODS else "other"

    @property
    def audited_tool(self) -> str | None:
        if self.method != "tools/call":
            return None
        return self.tool if self.tool in _TOOL_NAMES else "other"


def parse_message(raw: bytes) -> Message:
    """Raises Refusal."""
    raw = raw.removeprefix(_BYTE_ORDER_MARK)
    if b"\\ud" in raw or b"\\uD" in raw:
        # A JavaScript client that cuts a string inside an emoji sends half of it, which the parser would refuse.
        raw = _ESCAPES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], raw)
    try:
        decoded = pydantic_core.from_json(raw, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Refusal(Category.TOO_DEEP, "The message is nested more than 200 levels deep.") from None
        # The parser gives a reason and a place, and quotes nothing.
        raise Refusal(Category.NOT_JSON, f"The message is not valid JSON: {error}.") from None
    if isinstance(decoded, list):
        if any(_tool(member) == PROBED_TOOL for member in decoded):
            raise Refusal(Category.PROBE, PROBE_MESSAGE)
        raise Refusal(Category.BATCH, "JSON-RPC batches are not supported. Send each message by itself.")
    method, params = _text(_member(decoded, "method")), _member(decoded, "params")
    meta = _member(params, "_meta")
    return Message(
        raw=raw,
        method=method,
        tool=_tool(decoded),
        revision=_text(_member(meta, PROTOCOL_VERSION_META_KEY)),
        wants_progress=_member(meta, "progressToken") is not None,
        id=_id(_member(decoded, "id")),
        cancels=_id(_member(params, "requestId")) if method == "notifications/cancelled" else None,
    )


def _tool(message: object) -> str | None:
    return _text(_member(_member(message, "params"), "name")) if _member(message, "method") == "tools/call" else None


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


def _id(value: object) -> RequestId | None:
    return value if isinstance(value, str | int) and not isinstance(value, bool) else None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
