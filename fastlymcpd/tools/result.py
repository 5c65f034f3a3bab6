"""What a tool hands back to the transport."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str  # compact JSON, but for a complaint about the arguments
    is_error: bool
    token_rejected: bool = False  # Fastly answered 401 to the caller's token
