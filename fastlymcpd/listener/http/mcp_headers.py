"""The headers of an MCP request: those that repeat its body for gateways, and the caller's cap on a result."""

import re

from mcp.shared.inbound import (
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    decode_header_value,
    encode_header_value,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from fastlymcpd.auth.headers import Headers
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.output import MIN_RESULT_BYTES
from fastlymcpd.listener.message import Message, MessageRefusal
from fastlymcpd.tools.definitions import CATALOG_TOOLS

MAX_RESULT_HEADER = "Fastly-MCP-Max-Result-Bytes"

_REVISIONS = (*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS)
_IGNORED_VERSIONS = ("", "2024-10-07")  # the TypeScript SDK still accepts that draft revision
_CATALOG_TOOL_NAMES = frozenset(tool.name for tool in CATALOG_TOOLS)
_NUMBER = re.compile(r"[0-9]{1,18}")


def max_result_bytes(headers: Headers) -> int | None:
    """The lowest, if a proxy has added its own. Raises Refusal."""
    values = [value.strip(" \t") for line in headers.getall(MAX_RESULT_HEADER, ()) for value in line.split(",")]
    if not all(_NUMBER.fullmatch(value) and int(value) >= MIN_RESULT_BYTES for value in values):
        advice = f"{MAX_RESULT_HEADER} must be a number of bytes, in digits alone, and at least {MIN_RESULT_BYTES}."
        raise Refusal(Category.MAX_RESULT_MALFORMED, advice)
    return min(map(int, values), default=None)


def check_routing(headers: Headers, message: Message) -> None:
    """A gateway's rules go by these headers, and the SDK checks them only under a 2026 body. Raises Refusal."""
    _check_version(headers.get(MCP_PROTOCOL_VERSION_HEADER, ""), message)
    versions = set(headers.getall(MCP_PROTOCOL_VERSION_HEADER, ()))
    # Under a 2026 version header, a gateway takes it that a call which leaves them out will be refused.
    promised = not versions.issubset((*HANDSHAKE_PROTOCOL_VERSIONS, *_IGNORED_VERSIONS))
    required = promised and message.tool is not None and message.tool not in _CATALOG_TOOL_NAMES
    names = [decode_header_value(value) for value in headers.getall(MCP_NAME_HEADER, ())]
    for header, sent, in_body in (
        ("Mcp-Method", headers.getall(MCP_METHOD_HEADER, []), message.method),
        ("Mcp-Name", names, message.name),
    ):
        if len(sent) > 1:
            problem = "is repeated"
        elif sent and (in_body is None or sent[0] != in_body):
            problem = "does not match the body"
        elif required and not sent:
            problem = "is missing, and this MCP-Protocol-Version requires it"
        else:
            continue
        raise MessageRefusal(Category.HEADER_MISMATCHED, f"The {header} header {problem}.", message.answer_to)


def _check_version(header: str, message: Message) -> None:
    """The SDK's own error would blame a missing 2026 envelope, not the unknown version."""
    if message.revision is None and message.method != "initialize" and header not in (*_REVISIONS, *_IGNORED_VERSIONS):
        advice = f"MCP-Protocol-Version must be one of {', '.join(_REVISIONS)}. Send the one that `initialize` gave."
        data = {"supported": _REVISIONS, "requested": header}
        raise MessageRefusal(Category.REVISION_UNSUPPORTED, advice, message.answer_to, data)


def sdk_headers(headers: Headers, message: Message) -> list[tuple[bytes, bytes]]:
    """Only the protocol's headers, normalised, because the SDK refuses many headers that real clients send."""
    routing = [
        (name, value)
        for name in (MCP_PROTOCOL_VERSION_HEADER, MCP_METHOD_HEADER, MCP_NAME_HEADER)
        for value in headers.getall(name, ())
    ]
    if _header_misleads(headers.get(MCP_PROTOCOL_VERSION_HEADER), message):
        # Fill in the headers that the body's revision needs.
        routing = [pair for pair in routing if pair[0] != MCP_PROTOCOL_VERSION_HEADER]
        implied = {
            MCP_PROTOCOL_VERSION_HEADER: message.revision,
            MCP_METHOD_HEADER: message.method,
            MCP_NAME_HEADER: message.name,
        }
        routing += [
            (name, encode_header_value(text)) for name, text in implied.items() if text and name not in dict(routing)
        ]
    fixed = [("accept", "application/json, text/event-stream"), ("content-type", "application/json")]
    return [(name.encode(), value.encode(errors="surrogateescape")) for name, value in fixed + routing]


def _header_misleads(header: str | None, message: Message) -> bool:
    """The SDK picks the era by the header alone, and would run the tool and then answer in the wrong shape."""
    header_is_legacy = header is None or header in HANDSHAKE_PROTOCOL_VERSIONS
    if message.revision is not None:
        return message.revision != header and (message.revision in _REVISIONS or header_is_legacy)
    return (message.method == "initialize" or header in _IGNORED_VERSIONS) and not header_is_legacy
