"""What a tool call uses: secrets are opened on the way in and encrypted on the way out."""

import os
from typing import Self

from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.inbound import Inbound
from fastlymcpd.shield.jobs import run_job
from fastlymcpd.shield.keys import SHAPE_KEY_BYTES, shape_key
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.outbound import Outbound, Protected
from fastlymcpd.shield.prefilter import candidate_strings
from fastlymcpd.shield.shapes import OPENER, ShapeCipher

# Up to this size the prefilter runs on the event loop. All scanning and all cipher work runs on a thread.
MAX_INLINE_BYTES = 16 * 1024

_PROCESS_KEY = os.urandom(SHAPE_KEY_BYTES)


class Shield:
    """Make one for each tool call, since it holds that call's budgets. CPU time is scheduled per `caller`."""

    def __init__(self, shapes: ShapeCipher, fields: FieldCipher, caller: str | None) -> None:
        self.fields = fields
        self._caller = caller
        self._inbound = Inbound(shapes, fields)
        self._outbound = Outbound(shapes, fields)

    @classmethod
    def for_token(cls, token: str, tweak: str | None = None) -> Self:
        return cls(ShapeCipher(lambda: shape_key(token), _tweak_bytes(tweak)), FieldCipher.for_token(token), token)

    @classmethod
    def for_key(cls, key: bytes, tweak: str | None = None, token: str | None = None) -> Self:
        """`key` and `tweak` are for shape wrappers. Field wrappers use the token, or the key if there is none."""
        if len(key) != SHAPE_KEY_BYTES:
            raise ValueError(f"The encryption key must be {SHAPE_KEY_BYTES} bytes long.")
        fields = FieldCipher(key) if token is None else FieldCipher.for_token(token)
        return cls(ShapeCipher(lambda: key, _tweak_bytes(tweak)), fields, token)

    @classmethod
    def for_caller(cls, token: str | None, key: bytes | None, tweak: str | None) -> Self:
        """Uses the configured key, or else the token. With neither, wrappers open only in this process."""
        if key is None and token is not None:
            return cls.for_token(token, tweak)
        return cls.for_key(key or _PROCESS_KEY, tweak, token)

    async def open(self, text: str, argument: str) -> str:
        """`text` with its shape wrappers opened. Raises a WrapperError that names `argument`."""
        if OPENER not in text:
            return text
        return await run_job(self._caller, lambda meter: self._inbound.open(text, argument, meter))

    async def protect(self, json_text: bytes) -> Protected:
        """Call it once on any text: a second pass would withhold the first one's wrappers. Raises BudgetError."""
        if len(json_text) <= MAX_INLINE_BYTES and not any(candidate_strings(json_text, Meter())):
            return Protected(json_text, withheld=0)
        return await run_job(self._caller, lambda meter: self._outbound.protect(json_text, meter))

    def reveal(self, text: str, argument: str) -> str:
        """`text` with both kinds of wrapper opened. It is for a person who holds the token, never for a tool."""
        return self._inbound.reveal(text, argument, Meter())


def _tweak_bytes(tweak: str | None) -> bytes:
    return (tweak or "").encode("utf-8", "surrogateescape")
