"""Finds the Base64 of public PEM blocks, in which a stretch between two `+` or `/` can look like a token by chance."""

import re
from collections.abc import Iterator

from fastlymcpd.shield.meter import Meter

_BEGIN = b"-----BEGIN "
_PUBLIC_LABEL = (
    rb"(?:X509 |TRUSTED )?CERTIFICATE|(?:NEW )?CERTIFICATE REQUEST|X509 CRL|PKCS7"
    rb"|(?:RSA |DSA |EC )?PUBLIC KEY|PGP PUBLIC KEY BLOCK"
)
# A line break may be escaped, as in logged JSON, or be followed by the plus or minus sign of a diff.
_BREAK = rb"(?:\s|\\{1,4}[nr]|[-+](?= )|-(?!-)|[-+](?=-{5}END)){0,80}+"
_HEADER = rb"(?:Version|Comment|Charset): [^\r\n\\]{0,200}+"
_BASE64 = rb"[0-9A-Za-z+/=]"
# Only the last line of a real block is short, so a token on a line of its own elsewhere ends the match. The END line
# is optional because a preview may have cut it off.
_BLOCK = re.compile(
    rb"%(begin)b(?:%(label)b)-----(?:%(break)b%(header)b){0,8}+"
    rb"(?P<body>(?:%(break)b%(base64)b{56,}+)++"
    rb"(?:%(break)b%(base64)b*+(?:%(break)b\+?=%(base64)b{4})?%(break)b-----END )?)"
    % {b"begin": _BEGIN, b"label": _PUBLIC_LABEL, b"break": _BREAK, b"header": _HEADER, b"base64": _BASE64}
)
# A regular expression holds the GIL until it returns. The rest of a longer block is scanned as ordinary text.
_MAX_BLOCK_BYTES = 256 * 1024


def public_bodies(data: bytes, meter: Meter) -> Iterator[tuple[int, int]]:
    """The start and end of each body, in order."""
    position = 0
    while (start := data.find(_BEGIN, position)) >= 0:
        meter.step()
        position = start + len(_BEGIN)
        if block := _BLOCK.match(data, start, start + _MAX_BLOCK_BYTES):
            yield block.span("body")
            position = block.end()
