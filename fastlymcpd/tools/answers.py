"""What the answers of `search` and `inspect` share."""

from collections.abc import Callable

from fastlymcpd.catalog.describe import Json
from fastlymcpd.catalog.model import Operation

WhyRefused = Callable[[Operation], str | None]

MAX_QUERY_CHARS = 2_000
MAX_ECHO_CHARS = 200


def failure(message: str) -> Json:
    return {"ok": False, "error": message}


def echo(text: str, otherwise: str) -> str:
    """Quotes the caller's text whole or not at all, because the shield would not recognise a secret that is cut."""
    return f'"{text}"' if len(text) <= MAX_ECHO_CHARS and text.isprintable() else otherwise


def marks(operation: Operation, refusal: WhyRefused) -> Json:
    reason = refusal(operation)
    return {"refused": reason} if reason else {}
