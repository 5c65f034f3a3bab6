"""Hides the secrets in a change's values, code and messages, before anyone sees them."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from urllib.parse import unquote

from pydantic import JsonValue

from fastlymcpd.broker.files.echoes import is_placeholder
from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.broker.secrets.embedded import (
    PartSealer,
    Span,
    credential_spans,
    is_credential_parameter,
    merged,
    sounds_secret,
    url_spans,
)
from fastlymcpd.broker.secrets.redact import spellings
from fastlymcpd.changes.code_secrets import CODE_FIELDS, spans_in_code, spans_in_diff, spans_in_text
from fastlymcpd.changes.markers import MARKER
from fastlymcpd.changes.model import Change, Edit, Step
from fastlymcpd.changes.steps import request_values
from fastlymcpd.shield.errors import BudgetError
from fastlymcpd.shield.fields import Extent, FieldCipher
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.patterns import MIN_TOKEN_CHARS
from fastlymcpd.shield.scanner import find_secrets
from fastlymcpd.shield.shapes import MAX_SECRET_CHARS, OPENER

MASK = "[hidden]"
# A shorter one turns up in innocent text.
MIN_KNOWN_CHARS = 4
MAX_DEPTH = 32

# An item's key says what its value is, as a field's name does.
_ITEM_VALUES = ("item_value", "value", "base64")
_VCL_STRING = re.compile(r'"[^"\r\n]*+"')
_ORIGIN = re.compile(r"https?://[\w.:-]++/")
_LONG_WORD = re.compile(rf"[0-9A-Za-z+/_-]{{{MIN_TOKEN_CHARS},}}+")
_SCRIPT_LITERAL = re.compile(
    r"""(?<![\w$-])([\w$-]++)["']?\s*+[:=]\s*+(?:"((?:[^"\\\n]|\\.)++)|'((?:[^'\\\n]|\\.)++)|`([^`]++))"""
)


@lru_cache(maxsize=4096)
def _names_secret(operation: str, name: str) -> bool:
    """`name` may be a path, as in `config.url` or a form's `config[url]`."""
    leaf = re.split(r"[.\[]", name.replace("]", "").rstrip("["))[-1]
    of_class = credential_fields.leaves(credential_fields.READ_AND_WRITTEN.get(operation.partition(".")[0], ()))
    return leaf in of_class or leaf in credential_fields.ANYWHERE or sounds_secret(leaf)


class Hider:
    """Seals secrets with the cipher, and leaves token shapes to the shield. With no cipher it masks both."""

    def __init__(self, change: Change, cipher: FieldCipher | None) -> None:
        self._change = change
        self._cipher = cipher
        # No read tells a plan that a dictionary which it makes is write-only.
        self._made_write_only = {
            step.service_id
            for step in change.steps
            for edit in step.edits
            if edit.kind == "dictionary" and (edit.after or {}).get("write_only") in (True, "1", "true")
        }

    def is_secret(self, step: Step, edit: Edit | None, name: str) -> bool:
        """Whether the whole value of a field is a credential."""
        if edit and name in _ITEM_VALUES:
            is_new_secret = edit.kind == "dictionary item" and step.service_id in self._made_write_only
            return edit.write_only or is_new_secret or sounds_secret(edit.name)
        if edit and name == "src":
            return _sets_credential_header(edit)
        provider = credential_fields.PROVIDER_FIELDS.get(name)
        return _names_secret(step.operation, name) or bool(provider and provider in step.request["target"].lower())

    def value(self, step: Step, edit: Edit | None, name: str, value: JsonValue, depth: int = 0) -> JsonValue:
        """The value of a field of a step's request, reply or edit."""
        if value is None or isinstance(value, bool) or value in ("", [], {}):
            return value
        if isinstance(value, str) and is_placeholder(value):
            return self.name(value)  # sealed, it could be passed on as if it were the credential
        if depth > MAX_DEPTH:
            return "[nested too deeply to show]"
        secret = self.is_secret(step, edit, name)
        if isinstance(value, list):
            return [self.value(step, edit, name, item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                self.name(key): self.value(step, edit, name if secret else key, item, depth + 1)
                for key, item in value.items()
            }
        if secret:
            return self._cipher.seal(str(value)) if self._cipher else MASK
        return "\n".join(self.lines(name, value)) if isinstance(value, str) else value

    def input(self, name: str, value: JsonValue) -> JsonValue:
        """A member of the snippet's `inputs`, whose name says what it is as a field's does."""
        is_secret = _names_secret("", name)
        if isinstance(value, list):
            return [self.input(name, item) for item in value]
        if isinstance(value, dict):
            return {self.prose(key): self.input(name if is_secret else key, item) for key, item in value.items()}
        if value is None or isinstance(value, bool) or value == "":
            return value
        if is_secret or str(value) in self._known:
            return self._cipher.seal(str(value)) if self._cipher else MASK
        return self.prose(value) if isinstance(value, str) else value

    def lines(self, name: str, text: str) -> list[str]:
        """The lines of a field that is not a credential, though it may hold some."""
        lines = text.split("\n")
        if name in CODE_FIELDS:
            return self._hide_lines(lines, spans_in_code(lines))
        return self._hide_lines(lines, _spans_in_data(lines))

    def diff(self, text: str) -> list[str]:
        lines = text.split("\n")
        return self._hide_lines(lines, spans_in_diff(lines))

    def name(self, text: str) -> str:
        """A name, a path or a URL."""
        return self._hide_lines([text], [merged(url_spans(text))])[0]

    def step_name(self, step: Step, text: str) -> str:
        """As `name`, for a step whose resource may be named by a credential."""
        for secret in _secrets_in_path(step):
            text = text.replace(secret, MASK)
        return self.name(text)

    def prose(self, text: str) -> str:
        """A message or the snippet. It may quote any of the change's credentials, wherever it likes."""
        spans = [
            found.span() for secret in self._known if secret in text for found in re.finditer(re.escape(secret), text)
        ]
        literals = _SCRIPT_LITERAL.finditer(text)
        spans += [found.span(found.lastindex or 0) for found in literals if _names_secret("", found[1])]
        offset, lines = 0, text.split("\n")
        for line, in_line in zip(lines, spans_in_text(lines), strict=True):
            spans += [(offset + start, offset + end) for start, end in in_line]
            offset += len(line) + 1
        return self._hide_lines([text], [merged(spans)])[0]

    @cached_property
    def _known(self) -> set[str]:
        found = {secret for step in self._change.steps for secret in self._secrets_of(step)}
        found |= {line.strip() for secret in found for line in secret.split("\n")}
        long_enough = (secret for secret in found if len(secret) >= MIN_KNOWN_CHARS)
        return {spelling.decode(errors="replace") for secret in long_enough for spelling in spellings(secret)}

    def _secrets_of(self, step: Step) -> Iterator[str]:
        yield from _secrets_in_path(step)
        pending: list[tuple[Edit | None, str, JsonValue]] = [(None, "", step.reply), (None, "", request_values(step))]
        pending += [(edit, "", values) for edit in step.edits for values in (edit.before, edit.after)]
        while pending:
            edit, name, value = pending.pop()
            secret = self.is_secret(step, edit, name)
            if isinstance(value, dict):
                pending += [(edit, name if secret else key, item) for key, item in value.items()]
            elif isinstance(value, list):
                pending += [(edit, name, item) for item in value]
            elif secret and value is not None and not isinstance(value, bool):
                yield str(value)
                if name in credential_fields.IN_BASE64.values():
                    with suppress(binascii.Error, ValueError):
                        yield base64.b64decode(str(value), validate=True).decode()
            elif isinstance(value, str) and name not in CODE_FIELDS and ":" in value:
                yield from (value[start:end] for start, end in credential_spans(value))

    def _hide_lines(self, lines: list[str], spans: Iterable[list[Span]]) -> list[str]:
        whole = "\n".join(lines).encode(errors="surrogatepass")
        sealer = PartSealer(self._cipher, whole) if self._cipher else None
        return [self._hide(line, in_line, sealer) for line, in_line in zip(lines, spans, strict=True)]

    def _hide(self, text: str, spans: list[Span], sealer: PartSealer | None) -> str:
        # The host of a webhook stays, since an approver needs to see where data will go.
        spans = [(host.end() if (host := _ORIGIN.match(text, start, end)) else start, end) for start, end in spans]
        pieces, copied = [], 0
        for start, end in merged([*spans, *self._token_spans(text)]):
            pieces += [_plain(text[copied:start]), sealer.seal(text[start:end], Extent.EXCERPT) if sealer else MASK]
            copied = end
        return "".join([*pieces, _plain(text[copied:])])

    def _token_spans(self, text: str) -> list[Span]:
        """With a cipher, only those too long for the shield, which would withhold all the text around them."""
        longest_left = MAX_SECRET_CHARS if self._cipher else MIN_TOKEN_CHARS - 1
        if len(text) <= longest_left:
            return []
        try:
            spans = find_secrets(text, Meter())
        except BudgetError:
            return [word.span() for word in _LONG_WORD.finditer(text)]
        return [(start, end) for start, end in spans if end - start > longest_left]


def _plain(text: str) -> str:
    """Spells the opener of a wrapper in lower case: the shield withholds a whole string that has a false one."""
    return MARKER.sub(lambda found: f"(id from step {found[1]})", text.replace(OPENER, OPENER.lower()))


def _spans_in_data(lines: list[str]) -> list[list[Span]]:
    if len(lines) == 1 and not any(mark in lines[0] for mark in ":=-"):
        return [[]]
    return [merged([*credential_spans(line), *spans]) for line, spans in zip(lines, spans_in_text(lines), strict=True)]


def _secrets_in_path(step: Step) -> list[str]:
    name = credential_fields.IN_PATH.get(step.operation.partition(".")[0])
    if name is None:
        return []
    in_reply = step.reply.get(name) if isinstance(step.reply, dict) else None
    in_path = None if step.request["verb"] == "POST" else unquote(step.request["target"].rpartition("/")[2])
    return [secret for secret in (in_reply, in_path) if isinstance(secret, str) and secret]


def _sets_credential_header(edit: Edit) -> bool:
    """Only a lone string is hidden. Anything else in a header's `src` is code."""
    sides = [values for values in (edit.before, edit.after) if values]
    is_credential = any(is_credential_parameter(str(values.get("dst", "")).removeprefix("http.")) for values in sides)
    return is_credential and all(_VCL_STRING.fullmatch(str(values.get("src") or '""')) for values in sides)
