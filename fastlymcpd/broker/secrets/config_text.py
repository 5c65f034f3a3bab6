"""Seals the credentials in a printed configuration: a version diff, which is YAML, or VCL, as text or as HTML."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fastlymcpd.broker.secrets.credential_fields import ANYWHERE, PROVIDER_FIELDS
from fastlymcpd.broker.secrets.embedded import (
    HEADER_START,
    PartSealer,
    Span,
    is_credential_parameter,
    is_plain_url,
    merged,
    sounds_secret,
    url_spans,
)
from fastlymcpd.shield.fields import Extent, FieldCipher

_HTML_START = re.compile(r"\s*+<[A-Za-z!]")
_HTML_LINE_END = re.compile(r"(?<=\n)|(?<=</li>)(?!\n)|(?<=<br>)|(?<=<br/>)")
_HTML_MARKUP = re.compile(r'^\s++(?=<li\b)|<span class="symbol">.</span>|<[^<>]*+>')
_HTML_PIECE = re.compile(rf"({_HTML_MARKUP.pattern})|&#?\w{{1,8}};|.", re.DOTALL)
_HTML_CHANGE = re.compile(r'\s*+<li class="(del|ins|unchanged)"')

_YAML_ENTRY = re.compile(r" *+(?P<list_marks>(?:- ++)*+)(?:(?P<name>[\w.-]++):(?: ++|$))?")
_YAML_BLOCK = re.compile(r"(?:!\S++ ++)?[|>][\d+-]*+")
_YAML_EMPTY = ("", "''", '""', "~", "null", "[]", "{}", "true", "false")

_VCL_ASSIGNMENT = re.compile(r'(?<![\w-])([\w-]++)(?:"\s*+:|\s*+==?)\s*+(?:\{"(.*?)(?:"\}|$)|"([^"]*+))')
_VCL_OPEN_STRING = re.compile(r'\s*+\.(\w++)\s*+=\s*+\{?"([^"]*+)')
_VCL_HEADER = re.compile('"' + HEADER_START.pattern)
_VCL_HEADER_END = re.compile(r'"(?=\s++"[\w-]++:|\s*+;|\s*+$)|$')
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,8}-----")
# A line of a PEM block may start with a character that marks a change in a diff.
_UNMARKED_PEM = re.compile(r"-----[A-Z]|\+[A-Za-z0-9+/=]++$")
_PEM_END = re.compile(r"-----END [A-Z ]{1,40}-----")
_PEM_LINE = re.compile(r" *+([A-Za-z0-9+/=]*+|(?:Proc-Type|DEK-Info): \S++|-----END [A-Z ]{1,40}-----)(?:\"\}?;?)?")


@dataclass(frozen=True, slots=True)
class _Secret:
    span: Span
    value: str | None  # None for a piece of a credential that takes several lines


@dataclass(slots=True)
class _Line:
    source: str
    text: str  # without markup or the line's end, and with a space in place of a diff's + or -
    change: str  # "-", "+" or ""
    secrets: list[_Secret] = field(default_factory=list)


def seal_config_text(text: str, cipher: FieldCipher) -> str:
    """The same text always gives the same result, with the same number of lines."""
    is_html = bool(_HTML_START.match(text))
    lines = list(map(_html_line, _HTML_LINE_END.split(text)) if is_html else map(_text_line, re.split("(?<=\n)", text)))
    _mark_secrets(lines)
    sealer = PartSealer(cipher, text.encode(errors="surrogatepass"))
    sealed = _sealed_html if is_html else _sealed_text
    return "".join(sealed(line, list(_wrappers(line, sealer))) if line.secrets else line.source for line in lines)


def secret_spans(lines: list[str]) -> list[list[Span]]:
    """Where `seal_config_text` would seal, in each line of a plain text."""
    marked = list(map(_text_line, lines))
    _mark_secrets(marked)
    return [merged(secret.span for secret in line.secrets) for line in marked]


def _mark_secrets(lines: list[_Line]) -> None:
    # A diff interleaves two documents, and a line's meaning depends on those before it in its own.
    for other_side in "+-" if any(line.change for line in lines) else "+":
        reader = _Reader()
        for line in lines:
            if line.change != other_side:
                reader.read(line)


def _text_line(source: str) -> _Line:
    text = source.rstrip()
    is_change = text.startswith(("+", "-")) and not _UNMARKED_PEM.match(text)
    return _Line(source, " " + text[1:], text[0]) if is_change else _Line(source, text, "")


def _html_line(source: str) -> _Line:
    text = "".join(piece for _, piece in _html_pieces(source)) if "&" in source else _HTML_MARKUP.sub("", source)
    if change := _HTML_CHANGE.match(source):
        return _Line(source, text.rstrip(), {"del": "-", "ins": "+"}.get(change[1], ""))
    line = _text_line(text)
    return _Line(source, line.text, line.change)


def _html_pieces(source: str) -> Iterator[tuple[str, str]]:
    """Each tag, entity and character, with the text that it shows."""
    for piece in _HTML_PIECE.finditer(source):
        yield piece[0], "" if piece[1] else html.unescape(piece[0])


class _Reader:
    """Marks the secrets in the lines of one document."""

    def __init__(self) -> None:
        self._parents: list[tuple[int, str]] = []
        self._value_column: int | None = None  # Lines that are indented beyond it go on with the last value.
        self._value_is_secret = False
        self._value_line: _Line | None = None
        self._in_pem = False

    def read(self, line: _Line) -> None:
        text = line.text
        indent = len(text) - len(text.lstrip())
        if not text.strip():
            return
        if self._value_column is None or indent <= self._value_column:
            self._read_entry(line, indent)
        elif self._value_is_secret:
            line.secrets.append(_Secret((indent, len(text)), None))
            if first := self._value_line:
                first.secrets = [_Secret(secret.span, None) for secret in first.secrets]
        else:
            self._read_free_text(line, 0, len(text))

    def _read_entry(self, line: _Line, indent: int) -> None:
        text, entry = line.text, _YAML_ENTRY.match(line.text)
        self._value_column, self._value_is_secret, self._value_line = None, False, line
        if not entry or not (entry["name"] or entry["list_marks"]):
            self._read_free_text(line, 0, len(text))
            return
        name, start, literal = entry["name"] or "", entry.end(), text[entry.end() :]
        column = entry.start("name") if name else indent
        while name and self._parents and self._parents[-1][0] >= column:
            self._parents.pop()
        is_secret = self._is_secret(name, literal) or literal.startswith("!binary")
        if not literal and not is_secret:
            self._parents.append((column, name))
            return
        self._value_column, self._value_is_secret = column, is_secret
        if literal in _YAML_EMPTY or _YAML_BLOCK.fullmatch(literal):
            return
        if is_secret:
            line.secrets.append(_Secret((start, len(text)), _yaml_value(literal)))
            return
        quoted = literal[0] in "'\""
        start, end = start + quoted, len(text) - (quoted and literal[-1] == literal[0])
        header = HEADER_START.match(text, start) if name in ("", "headers") else None
        if header and is_credential_parameter(header[1]):
            self._value_is_secret = True
            line.secrets.append(_embedded(text, (header.end(), end)))
        else:
            self._read_free_text(line, start, end)

    def _is_secret(self, name: str, literal: str) -> bool:
        if provider := PROVIDER_FIELDS.get(name):
            if self._parents:
                return any(provider in parent for _, parent in self._parents)
            return not is_plain_url(literal)
        return _names_credential(name)

    def _read_free_text(self, line: _Line, start: int, end: int) -> None:
        text = line.text[:end]
        if self._in_pem:
            pem = _PEM_LINE.fullmatch(text)
            self._in_pem = bool(pem) and "-----END" not in text
            if pem:
                line.secrets.append(_Secret(pem.span(1), None))
        for begin in _PRIVATE_KEY.finditer(text, start) if "PRIVATE KEY" in text else ():
            last = _PEM_END.search(text, begin.end())
            line.secrets.append(_Secret((begin.start(), last.end() if last else end), None))
            if not last:
                self._in_pem = True
                break
        if (opening := _VCL_OPEN_STRING.fullmatch(text)) and _names_credential(opening[1]):
            line.secrets.append(_Secret(opening.span(2), None))
            self._in_pem = True
        line.secrets += [_embedded(text, span) for span in (*url_spans(text), *_vcl_spans(text, start))]


def _names_credential(name: str) -> bool:
    return name in ANYWHERE or sounds_secret(name)


def _vcl_spans(text: str, start: int) -> Iterator[Span]:
    """Literals that are given to a credential's name, and credential headers in a health check's request."""
    if '"' not in text:
        return
    for found in _VCL_ASSIGNMENT.finditer(text, start):
        if _names_credential(found[1]):
            yield found.span(2 if found[2] is not None else 3)
    while header := _VCL_HEADER.search(text, start):
        start = header.end()
        if is_credential_parameter(header[1]) and (end := _VCL_HEADER_END.search(text, start)):
            start = end.start()
            yield header.end(), start


def _embedded(text: str, span: Span) -> _Secret:
    """A value that may have been escaped is not the credential itself."""
    value = text[span[0] : span[1]]
    return _Secret(span, None if "\\" in value or "''" in value else value)


def _yaml_value(literal: str) -> str | None:
    if literal.startswith("'"):
        return literal[1:-1].replace("''", "'") if literal.endswith("'") else None
    try:
        return str(json.loads(literal)) if literal.startswith('"') else None if literal.startswith("!") else literal
    except ValueError:
        return None


def _wrappers(line: _Line, sealer: PartSealer) -> Iterator[tuple[Span, str]]:
    values = {secret.span: secret.value for secret in line.secrets}
    values |= {secret.span: None for secret in line.secrets if secret.value is None}
    for start, end in merged(values):
        value = values.get((start, end))
        yield (start, end), sealer.seal(value) if value else sealer.seal(line.text[start:end], Extent.EXCERPT)


def _sealed_text(line: _Line, wrappers: list[tuple[Span, str]]) -> str:
    pieces, copied = [], 0
    for (start, end), wrapper in wrappers:
        pieces += [line.source[copied:start], wrapper]
        copied = end
    return "".join([*pieces, line.source[copied:]])


def _sealed_html(line: _Line, wrappers: list[tuple[Span, str]]) -> str:
    """Tags within a secret move to its end, so that they stay balanced and do not show where it changed."""
    shown = {position: "" for (start, end), _ in wrappers for position in range(start, end)}
    shown |= {start: wrapper for (start, _), wrapper in wrappers}
    pieces, position = [], 0
    for source, text in _html_pieces(line.source):
        covered = [shown[each] for each in range(position, position + len(text)) if each in shown]
        pieces.append("".join(covered) if covered else source)
        position += len(text)
    return "".join(pieces)
