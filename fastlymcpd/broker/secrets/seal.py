"""Seals the credential fields of a reply in place. Every other byte stays as Fastly sent it."""

import json
import re
from collections.abc import Iterable, Iterator

from fastlymcpd.broker.secrets.credential_fields import URL_PROVIDER
from fastlymcpd.shield.fields import FieldCipher

# What follows a member's name, if its value is a string or a number. A string may be cut off by the end of the body.
_VALUE = re.compile(rb'\s*+:\s*+("[^"\\]*+(?:\\.[^"\\]*+)*+"?|-?\d[\d.eE+-]*+)', re.DOTALL)


def seal_fields(body: bytes, names: Iterable[str], cipher: FieldCipher) -> bytes:
    return _seal(body, sorted(span for name in names for span in _values(body, name)), cipher)


def seal_collector_urls(body: bytes, cipher: FieldCipher) -> bytes:
    """Seals each `url` that is below the provider's name. Only a reply that has both is parsed."""
    if URL_PROVIDER.encode() not in body or not (spans := list(_values(body, "url"))):
        return body
    try:
        secret = set(_collector_urls(json.loads(body)))
    except (ValueError, RecursionError):
        return _seal(body, spans, cipher)
    return _seal(body, [(start, end) for start, end in spans if _text(body[start:end]) in secret], cipher)


def _values(body: bytes, name: str) -> Iterator[tuple[int, int]]:
    """Within a JSON string every quote is escaped, so `"name":` can only be a member's name, and no parse is needed."""
    key, position = f'"{name}"'.encode(), 0
    while (found := body.find(key, position)) >= 0:
        position = found + len(key)
        if value := _VALUE.match(body, position):
            position = value.end()
            yield value.span(1)


def _seal(body: bytes, spans: list[tuple[int, int]], cipher: FieldCipher) -> bytes:
    pieces, copied = [], 0
    for start, end in spans:
        # An empty value stays empty, so that a snippet can tell that none is set.
        if start >= copied and (text := _text(body[start:end])):
            pieces += [body[copied:start], f'"{cipher.seal(text)}"'.encode()]
            copied = end
    return b"".join([*pieces, body[copied:]]) if pieces else body


def _text(literal: bytes) -> str:
    text = literal.decode(errors="replace")
    try:
        return str(json.loads(text, strict=False)) if text.startswith('"') else text
    except ValueError:
        return text


def _collector_urls(document: object) -> Iterator[str]:
    pending = [(document, False)]
    while pending:
        node, inside = pending.pop()
        if isinstance(node, list):
            pending += [(item, inside) for item in node]
        elif isinstance(node, dict):
            # Some replies give the provider as a value, as in {"type": "sumologic"}.
            inside = inside or any(isinstance(value, str) and URL_PROVIDER in value for value in node.values())
            if inside and isinstance(url := node.get("url"), str):
                yield url
            pending += [(value, inside or URL_PROVIDER in name) for name, value in node.items()]
