"""Decrypts the wrappers in a tool's argument."""

from fastlymcpd.shield.errors import COPY_HINT, BudgetError, WrapperError
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.shapes import ShapeCipher
from fastlymcpd.shield.wrappers import Found, Kind, find_wrappers

MAX_DECRYPTED_CHARS = 38_000

_FEWER_HINT = "Send fewer encrypted values in one call."
_MALFORMED_HINT = (
    "Copy an encrypted value whole and unchanged, braces included. "
    'To test whether a string is one, write value.startsWith("{ENCRYPTED").'
)


class Inbound:
    """One bad wrapper refuses the whole text, and framing and size are checked before anything is decrypted."""

    def __init__(self, shapes: ShapeCipher, fields: FieldCipher) -> None:
        self._shapes = shapes
        self._fields = fields
        self._chars_left = MAX_DECRYPTED_CHARS

    def open(self, text: str, argument: str, meter: Meter) -> str:
        """Decrypts shape wrappers only. The broker decrypts field wrappers when it builds a request."""
        wrappers = [found for found in self._checked(text, argument, meter) if found.kind is Kind.SHAPE]
        self._chars_left -= sum(found.end - found.start for found in wrappers)
        if self._chars_left < 0:
            raise WrapperError(
                f"Over {MAX_DECRYPTED_CHARS:,} characters of encrypted values in {argument}", _FEWER_HINT
            )
        return self._replace(text, wrappers, argument, meter)

    def reveal(self, text: str, argument: str, meter: Meter) -> str:
        return self._replace(text, self._checked(text, argument, meter), argument, meter)

    def _checked(self, text: str, argument: str, meter: Meter) -> list[Found]:
        wrappers = []
        try:
            for found in find_wrappers(text, self._fields, meter):
                if found.kind is Kind.MALFORMED:
                    raise WrapperError(f"An encrypted value is cut short or malformed in {argument}", _MALFORMED_HINT)
                if found.kind is Kind.FOREIGN_FIELD:
                    raise _not_authentic(argument)
                wrappers.append(found)
        except BudgetError:
            raise WrapperError(f"Too many encrypted values in {argument}", _FEWER_HINT) from None
        return wrappers

    def _replace(self, text: str, wrappers: list[Found], argument: str, meter: Meter) -> str:
        pieces = []
        copied = 0
        for found in wrappers:
            meter.step()
            wrapper = text[found.start : found.end]
            secret = self._shapes.unwrap(wrapper) if found.kind is Kind.SHAPE else self._fields.try_open(wrapper)
            if secret is None:
                raise _not_authentic(argument)
            pieces += [text[copied : found.start], secret]
            copied = found.end
        return "".join([*pieces, text[copied:]])


def _not_authentic(argument: str) -> WrapperError:
    return WrapperError(f"An encrypted value was changed, or was made with another key, in {argument}", COPY_HINT)
