"""What a tool hands back to the transport."""

import json
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str  # compact JSON, or plain text if the arguments are invalid
    is_error: bool
    token_rejected: bool = False  # Fastly answered 401 to the caller's token


def encode(value: object) -> bytes:
    """Compact JSON in UTF-8. A lone surrogate has no UTF-8 form, and comes out as its JSON escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def refusal(error: str, hint: str) -> ToolResult:
    return ToolResult(encode({"error": error, "hint": hint}).decode(), is_error=True)
