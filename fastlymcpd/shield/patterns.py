"""The 28 shapes of token: 26 with a prefix, and two that are bare words."""

import re
from dataclasses import dataclass

MIN_TOKEN_CHARS = 20

_ALNUM = "[0-9A-Za-z]"
_URL_SAFE = "[0-9A-Za-z_-]"
_HEX = "[0-9a-f]"


@dataclass(frozen=True, slots=True)
class Plain:
    """A body of `min_chars` to `max_chars` characters from one alphabet."""

    run: re.Pattern[bytes]
    min_chars: int
    max_chars: int | None


@dataclass(frozen=True, slots=True)
class Grouped:
    """A body made of groups, with at least `min_chars` characters other than dashes."""

    shape: re.Pattern[bytes]
    min_chars: int = 0
    not_before: re.Pattern[bytes] | None = None


def _exactly(chars: int, alphabet: str) -> Plain:
    return Plain(re.compile(f"{alphabet}*".encode()), chars, chars)


def _at_least(chars: int, alphabet: str) -> Plain:
    return Plain(re.compile(f"{alphabet}*".encode()), chars, None)


PREFIXED: dict[bytes, Plain | Grouped] = {
    b"sk-ant-api03-": _at_least(80, _URL_SAFE),  # Anthropic
    b"sk-proj-": _at_least(48, _URL_SAFE),  # OpenAI
    b"sk-": _exactly(48, _ALNUM),
    b"sk_live_": _at_least(24, _ALNUM),  # Stripe
    b"pk_live_": _at_least(24, _ALNUM),
    b"sk_test_": _at_least(24, _ALNUM),
    b"pk_test_": _at_least(24, _ALNUM),
    b"vercel_": _at_least(20, _URL_SAFE),
    b"glpat-": _exactly(20, _URL_SAFE),  # GitLab
    b"ddapi_": _exactly(40, "[0-9a-z]"),  # Datadog
    b"pypi-": _at_least(50, _URL_SAFE),
    b"xoxb-": Grouped(re.compile(rb"(?:[0-9]++-){2}[0-9A-Za-z]++"), min_chars=20),  # Slack
    b"xoxp-": Grouped(re.compile(rb"(?:[0-9]++-){2,3}[0-9A-Za-z]++"), min_chars=20),
    b"ghp_": _exactly(36, _ALNUM),  # GitHub
    b"gho_": _exactly(36, _ALNUM),
    b"ghu_": _exactly(36, _ALNUM),
    b"ghs_": _exactly(36, _ALNUM),
    b"ghr_": _exactly(36, _ALNUM),
    b"AKIA": _exactly(16, "[0-9A-Z]"),  # AWS access key
    b"AIza": _exactly(35, _URL_SAFE),  # Google
    b"npm_": _exactly(36, _ALNUM),
    b"sbp_": _exactly(40, _HEX),  # Supabase
    b"glc_": _at_least(30, _URL_SAFE),  # Grafana
    b"hf_": _exactly(34, _ALNUM),  # Hugging Face
    b"SG.": Grouped(re.compile(rb"[\w-]{22}\.[\w-]{43}"), not_before=re.compile(rb"[\w-]")),  # SendGrid
    b"SK": _exactly(32, _HEX),  # Twilio
}

# These prefixes also begin ordinary names. What follows is a name if it is nothing but short words and numbers.
PREFIXED_NAME = re.compile(rb"(?:vercel|pypi|glc)(?:[_-](?:[A-Z]?[a-z]{1,14}|v?[0-9]{1,4})){3,40}")

# Only tokens with these prefixes can be shorter than a bare one.
SHORT_PREFIXES = (b"AKIA", b"glpat-", b"vercel_", b"xoxb-", b"xoxp-")

MIN_BARE_CHARS = 32
BARE = (
    re.compile(rb"(?<![\w-])[\w-]{32}(?![\w-])"),  # Fastly
    re.compile(rb"(?<![\w+/-])[0-9A-Za-z+/]{40}(?![\w+/-])"),  # AWS secret key
)
# A word with no prefix counts as a token only if it looks random.
MIN_BARE_CLASSES = 3
MIN_BARE_ENTROPY_BITS = 4
