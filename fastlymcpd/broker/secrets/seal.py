"""Seals the credentials of a reply in place. Every other value stays as Fastly sent it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from fastlymcpd.broker.secrets.config_text import seal_config_text
from fastlymcpd.broker.secrets.credential_fields import PROVIDER_FIELDS, ReplyRules
from fastlymcpd.broker.secrets.embedded import (
    ENCODING_SUFFIX,
    SECRET_ENDINGS,
    PartSealer,
    Span,
    credential_spans,
    is_plain_url,
    sounds_secret,
)
from fastlymcpd.shield.fields import FieldCipher

# A string may be cut off by the end of the body.
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
# What follows a member's name, if its value is of the kind.
_SCALAR = re.compile(rb"\s*+:\s*+(%s|-?\d[\d.eE+-]*+)" % _STRING.pattern, re.DOTALL)
_STRINGS = re.compile(rb"\s*+:\s*+(%s|\[(?:[\s,]*+%s)++)" % (_STRING.pattern, _STRING.pattern), re.DOTALL)
_NAME = re.compile(rb'"([\w.-]++)(\\*+)"')
_FLAT_OBJECT = re.compile(rb'\s*+:\s*+(\{(?:[^"{}\\]++|%s)*+\})' % _STRING.pattern, re.DOTALL)
# In an object that has a credential's name, the members that hold the credential itself.
_HOLDERS = ("value", "plaintext", "old", "new", "from", "to", "before", "after", "previous", "current")
# What follows a member's name in JSON that is itself inside a string, if its value is text.
_QUOTED_TEXT = re.compile(rb'\s*+:\s*+\\++"[^\\]')
_URL_MARK = re.compile(rb":\\?/\\?/")
_PRIVATE_KEY_MARK = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----")
_JSON_START = re.compile(rb'\s*+[\[{"]')
# An event's changes and an integration's settings are under these keys, and need not name their provider.
_NO_PROVIDER = ("old", "new", "metadata", "config")


def seal_reply(body: bytes, rules: ReplyRules, cipher: FieldCipher) -> bytes:
    """The body is searched as bytes. It is parsed only if it has a field whose meaning depends on its provider."""
    if rules.prints_config:
        body = _seal_printed(body, cipher)
    whole = [span for name in rules.names for span in _values(body, name, _SCALAR)]
    if rules.open_ended:
        whole += _sounding_secret(body)
    if rules.nests:
        whole += _provider_fields(body)
    embedding = [span for name in rules.embedding for span in _values(body, name, _STRINGS)]
    if rules.open_ended and not rules.prints_config:
        embedding += _strings_holding(body, _URL_MARK)
        whole += _strings_holding(body, _PRIVATE_KEY_MARK)

    sealers = dict.fromkeys(embedding, _seal_parts) | dict.fromkeys(whole, _seal_whole)
    pieces, copied = [], 0
    for (start, end), seal in sorted(sealers.items()):
        if start >= copied:
            pieces += [body[copied:start], seal(body[start:end], cipher)]
            copied = end
    return b"".join([*pieces, body[copied:]]) if pieces else body


def _values(body: bytes, name: str, kind: re.Pattern[bytes]) -> Iterator[Span]:
    """Within a JSON string every quote is escaped, so `"name":` can only be a member's name, and no parse is needed."""
    key, position = f'"{name}"'.encode(), 0
    while (found := body.find(key, position)) >= 0:
        position = found + len(key)
        if value := kind.match(body, position):
            position = value.end()
            yield value.span(1)


def _sounding_secret(body: bytes) -> Iterator[Span]:
    folded, in_strings = body.lower(), []
    for ending in SECRET_ENDINGS:
        for found in re.finditer(rf'{ending}(?:(s)|{ENCODING_SUFFIX})?\\*+"'.encode(), folded):
            name = _NAME.match(body, max(0, body.rfind(b'"', 0, found.start())))
            if not name or not sounds_secret(name[1][: -1 if found[1] else None].decode()):
                continue
            if name[2]:
                in_strings += [found.start()] if _QUOTED_TEXT.match(body, name.end()) else []
            elif found[1]:  # A plural that is no list of strings is a count, or a list of records.
                yield from _listed_strings(body, name.end())
            else:
                yield from _credentials_at(body, name.end())
    yield from _strings_around(body, sorted(in_strings))


def _credentials_at(body: bytes, position: int) -> Iterator[Span]:
    """`position` is just after a credential's name."""
    if value := _SCALAR.match(body, position):
        yield value.span(1)
    elif members := _FLAT_OBJECT.match(body, position):
        offset = members.start(1)
        for holder in _HOLDERS:
            yield from ((offset + start, offset + end) for start, end in _values(members[1], holder, _SCALAR))
    else:
        yield from _listed_strings(body, position)


def _listed_strings(body: bytes, position: int) -> Iterator[Span]:
    if (value := _STRINGS.match(body, position)) and value[1].startswith(b"["):
        yield from (string.span() for string in _STRING.finditer(body, *value.span(1)))


def _strings_holding(body: bytes, mark: re.Pattern[bytes]) -> Iterator[Span]:
    return _strings_around(body, (found.start() for found in mark.finditer(body)))


def _strings_around(body: bytes, positions: Iterable[int]) -> Iterator[Span]:
    """The positions are in order."""
    end = 0
    for position in positions:
        if position < end:
            continue
        start = body.rfind(b'"', end, position)
        while start > 0 and body[start - 1] == ord("\\"):
            start = body.rfind(b'"', end, start)
        string = _STRING.match(body, start) if start >= 0 else None
        end = max(position + 1, string.end() if string else 0)
        if string:
            yield string.span()


def _provider_fields(body: bytes) -> Iterator[Span]:
    for name, provider in PROVIDER_FIELDS.items():
        spans = [(start, end) for start, end in _values(body, name, _SCALAR) if end - start > len('""')]
        if not spans or not any(word.encode() in body for word in (provider, *map(json.dumps, _NO_PROVIDER))):
            continue
        try:
            secret = set(_provider_values(json.loads(body), name, provider))
        except (ValueError, RecursionError):
            yield from spans
        else:
            yield from ((start, end) for start, end in spans if _text(body[start:end]) in secret)


def _provider_values(document: object, name: str, provider: str) -> Iterator[str]:
    pending = [(document, "", False)]
    while pending:
        node, parent, inside = pending.pop()
        if isinstance(node, list):
            pending += [(item, parent, inside) for item in node]
        elif isinstance(node, dict):
            # Some replies give the provider as a value, as in {"type": "sumologic"}.
            inside = inside or any(isinstance(value, str) and provider in value for value in node.values())
            value = node.get(name)
            if isinstance(value, str) and (inside or (parent in _NO_PROVIDER and not is_plain_url(value))):
                yield value
            pending += [(child, key, inside or provider in key) for key, child in node.items()]


def _seal_whole(literal: bytes, cipher: FieldCipher) -> bytes:
    """An empty value stays empty, so that a snippet can tell that none is set."""
    text = _text(literal)
    return f'"{cipher.seal(text)}"'.encode() if text else literal


def _seal_parts(literals: bytes, cipher: FieldCipher) -> bytes:
    sealer = PartSealer(cipher, literals)
    return _map_strings(literals, lambda text: sealer.seal_spans(text, credential_spans(text)))


def _seal_printed(body: bytes, cipher: FieldCipher) -> bytes:
    if _JSON_START.match(body):
        return _map_strings(body, partial(seal_config_text, cipher=cipher))
    return seal_config_text(body.decode(errors="surrogateescape"), cipher).encode(errors="surrogateescape")


def _map_strings(json_text: bytes, change: Callable[[str], str]) -> bytes:
    def changed(literal: re.Match[bytes]) -> bytes:
        text = _text(literal[0])
        new = change(text)
        return literal[0] if new == text else json.dumps(new).encode()

    return _STRING.sub(changed, json_text)


def _text(literal: bytes) -> str:
    text = literal.decode(errors="replace")
    try:
        return str(json.loads(text, strict=False)) if text.startswith('"') else text
    except ValueError:
        return text
