"""Takes the contents of files that were sent out of what comes back, and leaves each file's name in their place."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import parse_qsl

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.files.values import MAX_FIELD_BYTES, strings_in
from fastlymcpd.broker.replies import is_verbatim
from fastlymcpd.broker.request.call import Call, FileValue, Request
from fastlymcpd.broker.request.fields import is_form
from fastlymcpd.broker.secrets.embedded import merged
from fastlymcpd.broker.secrets.redact import MIN_DATA_ECHO_CHARS, spellings
from fastlymcpd.config.base import KIB

PLACEHOLDER_START = "[contents of input file "
WINDOW_CHARS = MIN_DATA_ECHO_CHARS
MAX_RESPELT_CHARS = 64 * KIB
MAX_ERROR_BYTES = 256 * KIB  # far more of it than is shown

# They succeed with a compiler's messages, which quote lines of VCL.
_QUOTES_CODE = re.compile(r"\.(?:validateServiceVersion|lintVcl\w+)$")


def placeholder(name: str) -> str:
    return f"{PLACEHOLDER_START}{name}]"


def is_placeholder(text: str) -> bool:
    return text.startswith(PLACEHOLDER_START) and text.find("]") == len(text) - 1


def sent_values(request: Request) -> list[FileValue]:
    """A file that is a whole body is not repeated in its `texts`. This adds it, or the start of a large one."""
    match request.files:
        case [{"name": str(name), "is_body": True}]:
            start = (request.body or b"")[:MAX_FIELD_BYTES].decode(errors="replace")
            fields = [value for _, value in parse_qsl(start)] if is_form(request) else []
            return [FileValue(name=name, texts=[start, *fields, *request.files[0]["texts"]], is_body=True)]
    return list(request.files)


class Echoes:
    """`own` were sent by the request in hand. A short value of the `others` could be anything, so it is not sought."""

    def __init__(self, own: Sequence[FileValue], others: Sequence[FileValue] = ()) -> None:
        self._whole: dict[str, str] = {}  # by each value, as Fastly may have tidied it
        self._inside: dict[str, str] = {}
        for files, min_chars in ((others, WINDOW_CHARS), (own, 1)):
            for file in files:
                texts = [_tidied(text) for text in file["texts"]]
                name = placeholder(file["name"])
                self._whole |= {text: name for text in texts if len(text) >= min_chars}
                self._inside |= {text: name for text in texts[:1] if len(text) >= WINDOW_CHARS}

    def in_data(self, text: str) -> str:
        """Only whole values, since a part of one may well be some other field's value."""
        tidied = hidden = _tidied(text)
        if tidied in self._whole:
            return self._whole[tidied]
        for value, name in self._inside.items():
            hidden = hidden.replace(value, name)
        return text if hidden == tidied else hidden

    def in_messages(self, messages: Iterable[str]) -> Callable[[str], str]:
        """What hides, in any of these messages, every excerpt of a file, however it was cut."""
        windows = {window for message in messages for window in _windows(message)}
        quoted: dict[str, str] = {}
        short: dict[str, str] = {}
        for value, name in self._whole.items() if windows else ():
            for text in _spellings(value):
                quoted |= dict.fromkeys(windows.intersection(_windows(text)), name)
        for value, name in self._whole.items():
            if len(value) < WINDOW_CHARS:
                short |= dict.fromkeys(_spellings(value), name)
        words = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(short, key=len, reverse=True)))})(?!\w)")

        def hide(message: str) -> str:
            names = {at: quoted[window] for at, window in enumerate(_windows(message)) if window in quoted}
            spans = [(at, at + WINDOW_CHARS) for at in names]
            for word in words.finditer(message) if short else ():
                names[word.start()] = short[word[0]]
                spans.append(word.span())
            pieces, copied = [], 0
            for start, end in merged(spans):
                pieces += [message[copied:start], names[start]]
                copied = end
            return "".join([*pieces, message[copied:]])

        return hide

    def in_message(self, message: str) -> str:
        return message and self.in_messages([message])(message)

    def in_response(self, call: Call, response: Response, sealed: Container[str]) -> Response:
        """The fields in `sealed` are left for the redactor, whose wrappers a snippet can pass on."""
        failed = response.status >= 300
        if is_verbatim(call) and not failed:
            return response  # the snippet asked for this very value
        text = response.body[: MAX_ERROR_BYTES if failed else None].decode(errors="replace")
        try:
            document, is_json = json.loads(text), True
        except (ValueError, RecursionError):
            document, is_json = text, False
        hide: Callable[[str], str] = self.in_data
        if failed or _QUOTES_CODE.search(call.name):
            hide, sealed = self.in_messages([response.reason, *strings_in(document)]), ()
        hidden, body = map_strings(document, hide, sealed), response.body
        if hidden != document or (failed and not is_json):
            text = json.dumps(hidden, ensure_ascii=False, separators=(",", ":")) if is_json else str(hidden)
            body = text.encode(errors="replace")
        headers = {name: self.in_data(value) for name, value in response.headers.items()}
        return replace(response, reason=hide(response.reason), headers=headers, body=body)


def map_strings(value: JsonValue, change: Callable[[str], str], skipped: Container[str] = ()) -> JsonValue:
    """Changes the strings among a document's values, but for those of the `skipped` members."""
    if isinstance(value, list):
        return [map_strings(item, change, skipped) for item in value]
    if isinstance(value, dict):
        return {key: item if key in skipped else map_strings(item, change, skipped) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


def _tidied(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _spellings(value: str) -> list[str]:
    return [each.decode() for each in spellings(value)] if len(value) <= MAX_RESPELT_CHARS else [value]


def _windows(text: str) -> Iterator[str]:
    return (text[at : at + WINDOW_CHARS] for at in range(len(text) - WINDOW_CHARS + 1))
