"""Puts the contents of files in place of the references to them in a call's options.

The call is then built, judged and recorded like any other.
"""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.files.directory import InputDirectory, decode_text, refused
from fastlymcpd.broker.request.call import FilePin, FileValue, Upload
from fastlymcpd.broker.request.encoding import BYTES, json_or_text
from fastlymcpd.broker.request.intent import FILE_KEY, Intent
from fastlymcpd.broker.secrets.credential_fields import IN_BASE64
from fastlymcpd.catalog.model import Encoding, Location, Operation, Param

MAX_UPLOAD_BYTES = 100_000_000  # as in Fastly's CLI
MAX_FIELD_BYTES = 4_000_000
BODY_HINT = "A path, a query and a header are shown in results and plans. To use it there, pass `await file.text()`."

_ONE_LINE = re.compile(r"([^\r\n]*+)[\r\n]++")


@dataclass(frozen=True, slots=True)
class Reference:
    """One `fastly.file(name)` in the options: `owner[key]`, somewhere inside `option`."""

    name: str
    option: str
    owner: Any  # a dict or a list
    key: str | int
    is_whole_option: bool


def take_references(intent: Intent) -> list[Reference]:
    """Removes the runner's mark from the options. Raises CallError for a file that is not in the body."""
    options = intent.options
    if not isinstance(options, dict) or not isinstance(mark := options.pop(FILE_KEY, None), str):
        return []
    references = []
    pending: list[tuple[str, Any, str | int]] = [(option, options, option) for option in options]
    while pending:
        option, owner, key = pending.pop()
        value = owner[key]
        if isinstance(value, dict) and isinstance(name := value.get(mark), str):
            references.append(Reference(name, option, owner, key, owner is options))
        elif isinstance(value, dict | list):
            pending += [(option, value, inner) for inner in (value if isinstance(value, dict) else range(len(value)))]
    for reference in references:
        param = _param(intent.operation, reference.option)
        outside_body = param.location not in (Location.FORM, Location.BODY) if param else False
        if outside_body or (intent.operation is None and reference.option != "body"):
            raise CallError(f"{shown(reference.option)} is not in the body, so it can't be a file.", hint=BODY_HINT)
    return references


def with_upload(intent: Intent, references: list[Reference], directory: InputDirectory) -> tuple[Intent, list[FilePin]]:
    """For a method that takes a file. It is only hashed here, and is read again as it is sent."""
    assert intent.operation
    param = next(param for param in intent.operation.params if param.is_file)
    if len(references) != 1 or _param(intent.operation, references[0].option) is not param:
        raise CallError(
            f"`{param.name}` of {intent.name} must be a file in the input directory.",
            hint=f'Pass {param.name}: fastly.file("package.tar.gz").',
        )
    [reference] = references
    pin = directory.pin(reference.name, MAX_UPLOAD_BYTES)
    del reference.owner[reference.key]
    return replace(intent, upload=Upload(field=param.wire_name, file=pin)), [pin]


def with_contents(
    intent: Intent, references: list[Reference], directory: InputDirectory, max_bytes: int
) -> tuple[Intent, list[FilePin]]:
    """`max_bytes` is for all the files together."""
    pins, files = [], []
    for reference in references:
        name, param = reference.name, _param(intent.operation, reference.option)
        is_body = reference.is_whole_option and (param.location is Location.BODY if param else not intent.operation)
        pin, data = directory.read(name, max_bytes if is_body else min(max_bytes, MAX_FIELD_BYTES))
        max_bytes -= len(data)
        value: str | bytes
        if is_body and (intent.operation is None or intent.operation.content_type == BYTES):
            # A raw body goes as it is, unless it is a document, which must be labelled as JSON.
            value = data if intent.operation or not _leaves(data) else decode_text(name, data)
            texts = [] if intent.operation else _leaves(data)
        elif is_body:
            value, texts = decode_text(name, data), _leaves(data)
        else:
            texts = _field_texts(intent.operation, param, reference, data)
            value = texts[0]
        reference.owner[reference.key] = value
        pins.append(pin)
        files.append(FileValue(name=name, texts=texts, is_body=is_body))
    return replace(intent, files=tuple(files)), pins


def _param(operation: Operation | None, option: str) -> Param | None:
    params = operation.params if operation else ()
    return next((param for param in params if option in (param.name, *param.aliases)), None)


def _field_texts(operation: Operation | None, param: Param | None, reference: Reference, data: bytes) -> list[str]:
    """The field's value, and then what that decodes to."""
    if param and param.encoding is Encoding.KV_BATCH and reference.key == "base64":
        return _in_base64(data)
    is_secret = operation and reference.key == IN_BASE64.get(operation.api_class)
    try:
        text = decode_text(reference.name, data)
    except CallError:
        if not is_secret:
            raise
        return _in_base64(data)
    # An editor or `echo` ends a password with a line break, which is no part of it.
    text = line[1] if (line := _ONE_LINE.fullmatch(text)) else text
    if not text:
        raise refused(reference.name, "is empty", 'To clear a field, pass "".')
    return _in_base64(text.encode()) if is_secret else [text]


def _in_base64(data: bytes) -> list[str]:
    return [base64.b64encode(data).decode(), data.decode(errors="replace")]


def _leaves(data: bytes) -> list[str]:
    """The strings in a JSON document."""
    document = json_or_text(data.decode("utf-8-sig", errors="replace"))
    found = strings_in(document) if isinstance(document, dict | list) else ()
    return [text.encode(errors="replace").decode() for text in dict.fromkeys(found)]


def strings_in(document: object) -> Iterator[str]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
