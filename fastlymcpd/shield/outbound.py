"""Encrypts the secrets in a tool's output: in every string and key of a JSON document."""

import json
import re
import secrets
from dataclasses import dataclass
from enum import Enum

from fastlymcpd.shield.errors import BudgetError
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.prefilter import candidate_strings
from fastlymcpd.shield.scanner import Span, find_secrets
from fastlymcpd.shield.shapes import MAX_SECRET_CHARS, ShapeCipher
from fastlymcpd.shield.wrappers import Kind, find_wrappers

MAX_ENCRYPTED_CHARS = 100_000

_COLON = re.compile(rb"\s*:")


@dataclass(frozen=True, slots=True)
class Protected:
    json_text: bytes
    withheld: int


class Withheld(Enum):
    LOOKALIKE = "it holds text that looks like an encrypted value"
    OVERSIZED = f"it holds a secret of over {MAX_SECRET_CHARS} characters"


@dataclass(frozen=True, slots=True)
class _Secrets:
    text: str
    spans: list[Span]


class Outbound:
    """Remembers each secret's wrapper, so a secret is encrypted and counted against the budget once per tool call."""

    def __init__(self, shapes: ShapeCipher, fields: FieldCipher) -> None:
        self._shapes = shapes
        self._fields = fields
        self._wrappers: dict[str, str] = {}

    def protect(self, json_text: bytes, meter: Meter) -> Protected:
        changes: dict[Span, _Secrets | Withheld] = {}
        for start, end in candidate_strings(json_text, meter):
            if change := self._examine(json.loads(json_text[start:end].decode("utf-8", "surrogatepass")), meter):
                changes[start, end] = change
        self._encrypt([change for change in changes.values() if isinstance(change, _Secrets)], meter)

        pieces = []
        copied = withheld = 0
        for (start, end), change in changes.items():
            meter.step()
            if isinstance(change, Withheld):
                withheld += 1
                # Keys must stay distinct: from each other, and from any that the data spelled like a notice.
                label = f" {withheld}-{secrets.token_hex(4)}" if _COLON.match(json_text, end) else ""
                text = f"[withheld{label}: {change.value}]"
            else:
                text = self._with_wrappers(change)
            # Only a lone surrogate fails to encode, and its Python escape is its JSON escape.
            pieces += [json_text[copied:start], json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")]
            copied = end
        return Protected(b"".join([*pieces, json_text[copied:]]), withheld)

    def _examine(self, text: str, meter: Meter) -> _Secrets | Withheld | None:
        gaps = []
        position = 0
        for found in find_wrappers(text, self._fields, meter):
            # Even this caller's own shape wrapper can't be shown. Here it is data; sent back, it would be opened, and
            # the secret would be written in clear where the wrapper had been.
            if found.kind is not Kind.FIELD:
                return Withheld.LOOKALIKE
            gaps.append((position, found.start))
            position = found.end
        spans = [
            (offset + start, offset + end)
            for offset, gap_end in [*gaps, (position, len(text))]
            for start, end in find_secrets(text[offset:gap_end], meter)
        ]
        if any(end - start > MAX_SECRET_CHARS for start, end in spans):
            return Withheld.OVERSIZED
        return _Secrets(text, spans) if spans else None

    def _encrypt(self, strings: list[_Secrets], meter: Meter) -> None:
        new = {string.text[start:end] for string in strings for start, end in string.spans}.difference(self._wrappers)
        if sum(map(len, [*self._wrappers, *new])) > MAX_ENCRYPTED_CHARS:
            raise BudgetError(f"The output holds over {MAX_ENCRYPTED_CHARS:,} characters of secrets.")
        for secret in new:
            meter.step()
            self._wrappers[secret] = self._shapes.wrap(secret)

    def _with_wrappers(self, string: _Secrets) -> str:
        pieces = []
        copied = 0
        for start, end in string.spans:
            pieces += [string.text[copied:start], self._wrappers[string.text[start:end]]]
            copied = end
        return "".join([*pieces, string.text[copied:]])
