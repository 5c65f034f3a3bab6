"""All that Fastly sends passes through here on its way to a child: the body, the headers and the reason phrase."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.replies import is_verbatim
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.broker.secrets.seal import seal_reply
from fastlymcpd.broker.secrets.unseal import OWN_TOKEN_MARK
from fastlymcpd.shield.fields import FIELD_OPENER, FieldCipher

# Anything shorter turns up in innocent text, and replacing it there would wreck the reply. Fastly's tokens have 32.
MIN_ECHO_CHARS = 8
# In data, a password such as "password" would also be found as the name of a field.
MIN_DATA_ECHO_CHARS = 12
PIECE_CHARS = 12
WITHHELD = b"(withheld, because it quotes a credential)"

_JSON_START = re.compile(rb'\s*+[\[{"]')
_NEEDLESS_ESCAPE = re.compile(rb"\\u00(?:2[d-fD-F]|3[0-9]|[46][1-9a-fA-F]|[57][0-9aA]|5[fF])")
_ESCAPE = re.compile(rb"\\\\|" + _NEEDLESS_ESCAPE.pattern)
_PIECE = re.compile(rb"[0-9A-Za-z]{%d}" % PIECE_CHARS)


class Redactor:
    """One for each execution. With no cipher, only the caller's own token is taken out."""

    def __init__(self, token: str, cipher: FieldCipher | None) -> None:
        self._token_spellings = spellings(token) if len(token) >= MIN_ECHO_CHARS else []
        self._cipher = cipher
        self.token_was_echoed = False
        self.sealed_any = False

    def absorb(self, copy: "Redactor") -> None:
        """Learns what a copy of it took out in a worker process."""
        self.token_was_echoed |= copy.token_was_echoed
        self.sealed_any |= copy.sealed_any

    def sealed_fields(self, call: Call) -> frozenset[str]:
        """Those of the call's reply whose whole values become wrappers."""
        return credential_fields.reply_rules(call.operation, call.path).names if self._cipher else frozenset()

    def response(self, call: Call, response: Response, wrappers: Mapping[str, str]) -> Response:
        """`wrappers` has the wrapper of each value that was opened for the request."""
        failed = response.status >= 300
        body = response.body
        if failed:
            body = _compact(body)
        elif not is_verbatim(call) and _JSON_START.match(body):
            body = _without_needless_escapes(body)
        body = self._without_token(body)
        if self._cipher:
            body = seal_reply(body, credential_fields.reply_rules(call.operation, call.path), self._cipher)
            self.sealed_any = self.sealed_any or FIELD_OPENER.encode() in body

        body = _reseal_error(body, wrappers) if failed else _reseal(body, wrappers, MIN_DATA_ECHO_CHARS)
        head = " ".join([response.reason, *response.headers, *response.headers.values()])
        if not wrappers and not self._holds_token(head):
            return Response(response.status, response.reason, response.headers, body)

        def line(text: str) -> str:
            plain = self._without_token(text.encode(errors="replace"))
            return _reseal(plain, wrappers, MIN_ECHO_CHARS).decode(errors="replace")

        headers = {name: line(value) for name, value in response.headers.items() if not self._holds_token(name)}
        return Response(response.status, line(response.reason), headers, body)

    def _without_token(self, text: bytes) -> bytes:
        for spelling in self._token_spellings:
            if spelling in text:
                self.token_was_echoed = True
                text = text.replace(spelling, OWN_TOKEN_MARK.encode())
        return text

    def _holds_token(self, text: str) -> bool:
        """In any case, since the names of headers have been put in lower case."""
        folded = text.encode(errors="replace").lower()
        return any(spelling.lower() in folded for spelling in self._token_spellings)


def _reseal(text: bytes, wrappers: Mapping[str, str], min_chars: int) -> bytes:
    for value in sorted(wrappers, key=len, reverse=True):
        if len(value) >= min_chars:
            for spelling in spellings(value):
                text = text.replace(spelling, wrappers[value].encode())
    return text


def _reseal_error(text: bytes, wrappers: Mapping[str, str]) -> bytes:
    """An error may also quote a value in part, or in some other escaping. Then none of it is shown.

    The pieces that are looked for do not overlap. If they did, a snippet could have its guesses echoed, and learn the
    value a character at a time from which of them are withheld.
    """
    if not wrappers:
        return text
    text = _reseal(text, wrappers, MIN_ECHO_CHARS)
    folded = text.lower()
    for value in wrappers:
        pieces = spellings(value) if len(value) < MIN_ECHO_CHARS else _PIECE.findall(value.encode(errors="replace"))
        if any(piece.lower() in folded for piece in pieces):
            return WITHHELD
    return text


def spellings(value: str) -> list[bytes]:
    """As it is, in a JSON string, in JSON within JSON, and in a URL or a form. The longest come first."""
    in_json = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    in_json |= {text.replace("/", "\\/") for text in in_json}
    in_json |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in in_json}
    plain = value.encode(errors="replace")
    in_url = {quote(plain, safe=""), quote(plain, safe="!()*"), quote_plus(plain)}
    return sorted({plain, *(text.encode(errors="replace") for text in in_json | in_url)}, key=len, reverse=True)


def _compact(body: bytes) -> bytes:
    """An error's JSON reaches the snippet as text, so its escapes are brought to the one spelling that is sought."""
    try:
        return json.dumps(json.loads(body), separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
    except (ValueError, RecursionError):
        return body


def _without_needless_escapes(body: bytes) -> bytes:
    """JSON may spell any letter as an escape, which would hide a token or a field's name from a search."""
    if b"\\" not in body or not _NEEDLESS_ESCAPE.search(body):
        return body
    return _ESCAPE.sub(lambda found: found[0] if len(found[0]) == 2 else bytes([int(found[0][2:], 16)]), body)
