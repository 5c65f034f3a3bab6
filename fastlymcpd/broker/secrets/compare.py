"""`fastly.secretEquals`: tells a snippet whether a sealed value is a given text, with a limit on wrong guesses."""

import hmac
import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import all_fields
from fastlymcpd.broker.secrets.credential_fields import ANYWHERE, leaves, opened_fields
from fastlymcpd.broker.secrets.unseal import OWN_TOKEN_MARK
from fastlymcpd.config.base import KIB
from fastlymcpd.shield.errors import COPY_HINT
from fastlymcpd.shield.fields import FIELD_WRAPPER, Extent, FieldCipher

METHOD = "secretEquals"
NAME = f"fastly.{METHOD}"
USAGE = f"await {NAME}(endpoint.password, candidate)"
COMPARISON_HINT = f"An encrypted value never equals its plain text, so `===` can't check it. Use `{USAGE}`."
MAX_ARGUMENT_BYTES = 64 * KIB
MAX_WRAPPERS = 16
WINDOW_SECONDS = 3600
# Principals that have guessed wrongly within the window. Forgetting one early would give it a fresh allowance.
MAX_PRINCIPALS = 1024

_FIELD = rf"\b(?:{'|'.join(sorted(ANYWHERE))}|key|url)\b[\"'\]]{{0,2}}"
# Testing for null or an empty string works on a wrapper too.
_COMPARISON = re.compile(
    rf"{_FIELD}(?:\s{{0,8}}[!=]==?+\s{{0,8}}+(?!null|undefined|''|\"\")|\??\.(?:includes|endsWith)\()"
    rf"|(?:[!=]=\s{{0,8}}|\.(?:includes|has)\()[\w$.?\[\]]{{0,60}}[.\[][\"']?{_FIELD}"
)


@dataclass(frozen=True, slots=True)
class Limit:
    per_secret: int
    in_all: int


# One candidate may be wrong for hundreds of endpoints, but no one credential may be tried often.
PER_EXECUTION = Limit(per_secret=5, in_all=500)
PER_WINDOW = Limit(per_secret=20, in_all=1000)


@dataclass(slots=True)
class _WrongGuesses:
    """Holds only keyed hashes."""

    limit: Limit
    started: float = 0.0
    pairs: set[bytes] = field(default_factory=set)
    by_secret: Counter[bytes] = field(default_factory=Counter)

    def allows(self, pair: bytes, tried: Iterable[bytes]) -> bool:
        has_room = all(self.by_secret[secret] < self.limit.per_secret for secret in tried)
        return pair in self.pairs or (has_room and len(self.pairs) < self.limit.in_all)

    def add(self, pair: bytes, tried: Iterable[bytes]) -> None:
        if pair not in self.pairs:
            self.pairs.add(pair)
            self.by_secret.update(tried)


class GuessLedger:
    """The recent wrong guesses of every principal. One for the whole broker."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._key = secrets.token_bytes(32)
        self._by_principal: dict[str, _WrongGuesses] = {}

    def digest(self, *texts: str) -> bytes:
        return hmac.digest(self._key, json.dumps(texts).encode(), "sha256")[:16]

    def of_principal(self, principal: str) -> _WrongGuesses:
        now = self._clock()
        while self._by_principal:
            oldest, guesses = next(iter(self._by_principal.items()))
            if now - guesses.started < WINDOW_SECONDS:
                break
            del self._by_principal[oldest]
        if principal not in self._by_principal and len(self._by_principal) >= MAX_PRINCIPALS:
            return _WrongGuesses(Limit(0, 0))
        return self._by_principal.setdefault(principal, _WrongGuesses(PER_WINDOW, now))


def charge_held_write(ledger: GuessLedger, principal: str, call: Call) -> None:
    """Raises Refused. A plan shows each credential sealed, and equal values seal alike, so each is also a guess.

    A real write tells as much, and Fastly's hourly quota limits those. This gives held writes a like limit.
    """
    if not (names := leaves(opened_fields(call.operation))):
        return
    tally = ledger.of_principal(f"{principal} in plans")
    for name, value in all_fields(call.request):
        if name in names and value:
            if not tally.allows(guess := ledger.digest(str(value)), ()):
                why = f"plans may hold {PER_WINDOW.in_all} different credentials in an hour"
                raise Refused(call.name, "secret_guesses", why, "Plan the rest later.")
            tally.add(guess, ())


class Comparer:
    """One for each execution."""

    def __init__(self, ledger: GuessLedger, principal: str, cipher: FieldCipher | None) -> None:
        self._ledger = ledger
        self._principal = principal
        self._cipher = cipher
        self._wrong = _WrongGuesses(PER_EXECUTION)

    def equals(self, arguments_json: bytes) -> bool:
        """Either text may be or hold wrappers. Past a limit even a right guess is refused, or refusals would answer."""
        opened: set[str] = set()
        sealed, candidate = (self._plain(text, opened) for text in _arguments(arguments_json))
        if not opened:
            return sealed == candidate
        pair, tried = self._ledger.digest(sealed, candidate), [self._ledger.digest(secret) for secret in opened]
        tallies = (self._wrong, self._ledger.of_principal(self._principal))
        if not all(tally.allows(pair, tried) for tally in tallies):
            raise Refused(
                NAME,
                "secret_guesses",
                "too many comparisons were false",
                f"A credential may be compared with {PER_EXECUTION.per_secret} wrong values in an execution, and "
                f"{PER_WINDOW.per_secret} in an hour. It is for checking a value that you know, not for finding one.",
            )
        if hmac.compare_digest(self._ledger.digest(sealed), self._ledger.digest(candidate)):
            return True
        for tally in tallies:
            tally.add(pair, tried)
        return False

    def _plain(self, text: str, opened: set[str]) -> str:
        def open_wrapper(wrapper: re.Match[str]) -> str:
            plain = self._cipher.unwrap(wrapper[0]) if self._cipher else None
            if plain is None or plain.extent is Extent.EXCERPT or OWN_TOKEN_MARK in plain.text:
                raise CallError(
                    f"{NAME} can't compare an encrypted value that was changed, was made for another API token, is "
                    "only some lines of a credential, or is the caller's own token.",
                    hint="Read the resource itself, and pass on its field.",
                )
            opened.add(plain.text)
            return plain.text

        around = FIELD_WRAPPER.split(text)
        if len(around) > MAX_WRAPPERS + 1:
            raise CallError(f"{NAME} takes at most {MAX_WRAPPERS} encrypted values in a text.")
        if self._cipher and any(map(self._cipher.looks_damaged, around)):
            raise CallError(f"{NAME} was given an encrypted value that was cut or encoded.", hint=COPY_HINT)
        return FIELD_WRAPPER.sub(open_wrapper, text)


def compares_credential(code: str) -> bool:
    """Whether a snippet seems to test a credential field with an operator. It only decides on a hint."""
    return METHOD not in code and bool(_COMPARISON.search(code, 0, MAX_ARGUMENT_BYTES))


def _arguments(arguments_json: bytes) -> tuple[str, str]:
    if len(arguments_json) > MAX_ARGUMENT_BYTES:
        raise CallError(f"The arguments of {NAME} are over {MAX_ARGUMENT_BYTES} bytes.")
    try:
        arguments = json.loads(arguments_json)
    except (ValueError, RecursionError):
        arguments = None
    match arguments:
        # Fastly gives null for a credential that is not set.
        case {"sealed": str() | None as sealed, "candidate": str(candidate)}:
            return sealed or "", candidate
    raise CallError(f"{NAME} takes two strings: a field's value, and a candidate.", hint=f"Use it as in: {USAGE}")
