"""Finds credentials inside a longer text: in a URL's userinfo and query, and in a header line."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from fastlymcpd.shield.fields import Extent, FieldCipher, Plaintext

Span = tuple[int, int]

# How the name of a credential ends, in lower case.
SECRET_ENDINGS = (
    "key",
    "token",
    "secret",
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "jwt",
    "credential",
    "credentials",
    "authorization",
    "webhook",
    "hook_url",
    "hookurl",
)
# What may follow such an ending, as in `private_key_pem`.
ENCODING_SUFFIX = r"[_.-]?(?:value|pem|b64|base64|hex|json|text|string)"
_ENCODING_SUFFIX = re.compile(f"{ENCODING_SUFFIX}$")
# Paging cursors, and keys that only name something.
_HARMLESS = re.compile(
    r"(?:(?:next|prev|previous|page|paging|pagination|continuation|cursor)(?:token|key)"
    r"|(?:public|item|share|surrogate|cache|hash|sort|project|publish|idempotency)key|^clientkey)$"
)
# In a query or a header, these words also mark a credential.
_SECRET_ON_THE_WIRE = re.compile(
    r"auth(?:entication)?$|cookie$|signature$|session(?:id)?$|apikey|secret|originverify$|(?<!by)(?<!com)pass$"
    r"|^(?:sig|code|pw|xhoneycombteam)$"
)

_USERINFO = re.compile(r'://([^\s/?#"<>]*)@')
# A password with an unescaped /, ? or # leaves no way to tell the URL's parts, so all of it is sealed.
_MALFORMED_USERINFO = re.compile(
    r'https?://[^\s/?#"<>:@\[]{0,128}+:(?!\d*+[/?#])[^\s/?#"<>@]{0,128}+[/?#][^\s"<>@]{0,128}+@[^\s"<>]*+',
    re.IGNORECASE,
)
_BARE_USERINFO = re.compile(r'[^\s/?#"<>:@]++:(?!//)([^\s"<>@]++)@[\w.-]++(?:[:/]\S*+)?')  # a URL with no scheme
_PARAMETER = re.compile(r"[?&;]([\w.%\[\]-]++)=")
_PARAMETER_VALUE = re.compile(r'[^\s&#"<>]++')
# Whoever has one of these URLs can post to it.
_HOOK = re.compile(
    r'https?://(?=(?:hooks\.[\w.-]++|[\w.-]*(?:sumologic\.com|webhook\.office\.com|victorops\.com))(?::\d+)?/[^\s"<>]'
    r"|[\w.:-]++/(?:receiver/v\d|api/webhooks|webhookb2|webhook|integration|v1/input)/"
    r"|[\w.-]*loggly\.com/(?:inputs|bulk)/|api\.telegram\.org/bot)"
    r'[^\s"<>]++',
    re.IGNORECASE,
)
HEADER_START = re.compile(
    r"[ \t]*+([\w.!#$%&*+^`|~-]++)[ \t]*+:(?!//)[ \t]*+(?:(?i:basic|bearer|token|splunk) ++(?=\S))?"
)
_PLAIN_URL = re.compile(r"https?://[\w.:-]++(?:/(?:v\d++|[a-z]{0,12}+))*+")


def sounds_secret(name: str) -> bool:
    """For a field of which nothing is known but its name."""
    stem = _ENCODING_SUFFIX.sub("", name.lower())
    return stem.endswith(SECRET_ENDINGS) and not _HARMLESS.search(_folded(stem))


def is_credential_parameter(name: str) -> bool:
    """For a query parameter or a header."""
    return sounds_secret(name) or bool(_SECRET_ON_THE_WIRE.search(_folded(name)))


def is_plain_url(text: str) -> bool:
    """Whether it is only a host and some short words, with no room for a credential."""
    return bool(_PLAIN_URL.fullmatch(text))


def credential_spans(text: str) -> list[Span]:
    """`text` is a URL, a path or a header line. The spans are in order, and do not overlap."""
    header = HEADER_START.match(text)
    if header and is_credential_parameter(header[1]):
        return merged([(header.end(), len(text.rstrip()))])
    bare = _BARE_USERINFO.fullmatch(text)
    return merged([*url_spans(text), *([bare.span(1)] if bare else [])])


def url_spans(text: str) -> Iterator[Span]:
    if "://" in text:
        yield from (hook.span() for hook in _HOOK.finditer(text))
        if "@" in text:
            yield from (url.span() for url in _MALFORMED_USERINFO.finditer(text))
        # Some services take the key as the user's name, so both halves are sealed.
        for userinfo in _USERINFO.finditer(text):
            start, end = userinfo.span(1)
            colon = start + len(userinfo[1].partition(":")[0])
            yield from ((start, colon), (colon + 1, end))
    position = 0 if "=" in text else len(text)
    while parameter := _PARAMETER.search(text, position):
        position = parameter.end()
        if is_credential_parameter(parameter[1]) and (value := _PARAMETER_VALUE.match(text, position)):
            position = value.end()
            yield value.span()


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, without the empty ones, and with those that overlap joined."""
    result: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


class PartSealer:
    """Seals the parts of one text. A wrapper depends on the whole text, and on how many came before it."""

    def __init__(self, cipher: FieldCipher, whole: bytes) -> None:
        self._cipher = cipher
        self._digest = hashlib.sha256(whole).digest()
        self._count = 0

    def seal(self, text: str, extent: Extent = Extent.EMBEDDED) -> str:
        self._count += 1
        return self._cipher.seal_part(Plaintext(extent, text), self._digest + self._count.to_bytes(8))

    def seal_spans(self, text: str, spans: list[Span]) -> str:
        pieces, copied = [], 0
        for start, end in spans:
            pieces += [text[copied:start], self.seal(text[start:end])]
            copied = end
        return "".join([*pieces, text[copied:]])


def _folded(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
