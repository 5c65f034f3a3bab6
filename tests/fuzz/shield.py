"""The scanner agrees with a plain one, no secret gets out, and only what was wrapped opens."""

import json
import re

from fastlymcpd.shield.errors import WrapperError
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.inbound import Inbound
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.outbound import Outbound
from fastlymcpd.shield.scanner import find_secrets
from fastlymcpd.shield.shapes import MAX_SECRET_CHARS, OPENER, ShapeCipher
from tests.support.token_shapes import GROUPED, PLAIN, SHAPES, make_token, reference_scan

MAX_CHARS = 600  # the plain scanner is cubic

_SHAPES, _FIELDS = ShapeCipher(lambda: bytes(16), b""), FieldCipher.for_token("mine")
_SEALED, _WRAPPED = _FIELDS.seal("password"), _SHAPES.wrap(make_token())
# Code may mention the opener at the end of a string or a regular expression. Any other use of it starts a wrapper.
_NO_MENTION = re.compile(re.escape(OPENER) + r"""(?!(siv:?)?[\\"'`/])""")

SEEDS = [text.encode() for text in (*map(make_token, SHAPES), _SEALED, _WRAPPED, FieldCipher(b"other").seal("x"))]
WORDS = [*SEEDS, *(text.encode() for text in (*PLAIN, *GROUPED, OPENER, "siv:", "}", "\\u0041", '\\"', "-_"))]
WORDS += [OPENER.encode() + ending for ending in (b'"', b"siv:'", b"/g,", b"/.test(")]


def check(data):
    text = data.decode(errors="surrogateescape")[:MAX_CHARS]
    assert find_secrets(text, Meter()) == reference_scan(text)
    assert _FIELDS.try_open(_FIELDS.seal(text)) == text
    _check_inbound(text)
    escaped = "".join(f"\\u{ord(each):04x}" if each in "{_AKk-" else json.dumps(each)[1:-1] for each in text)
    unescaped = json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")
    shown = {_shown(spelling) for spelling in (f'"{escaped}"'.encode(), unescaped)}
    assert len(shown) == 1, "how JSON spells a string changed what was found in it"
    return _check_outbound(text, shown.pop())


def _check_inbound(text):
    try:
        opened = Inbound(_SHAPES, _FIELDS).open(text, "code", Meter())
    except WrapperError:
        assert OPENER in text.replace(_SEALED, " ").replace(_WRAPPED, " ")
    else:
        assert opened == text.replace(_WRAPPED, make_token())


def _shown(json_text):
    protected = Outbound(_SHAPES, _FIELDS).protect(json_text, Meter())
    return None if protected.withheld else json.loads(protected.json_text)


def _check_outbound(text, shown):
    gaps = text.split(_SEALED)
    secrets = [gap[start:end] for gap in gaps for start, end in reference_scan(gap)]
    oversized = any(len(secret) > MAX_SECRET_CHARS for secret in secrets)
    if shown is None:
        assert oversized or any(OPENER in gap for gap in gaps)
        return False
    assert not oversized and not any(map(_NO_MENTION.search, gaps))
    assert shown.count(OPENER) == len(secrets) + text.count(OPENER)
    assert Inbound(_SHAPES, _FIELDS).open(shown, "code", Meter()) == text
    return bool(secrets)
