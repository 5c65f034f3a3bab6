"""Reads a stored step for those who describe it: what kind of write it is, and which of its fields change."""

import base64
import json
from enum import StrEnum
from urllib.parse import parse_qsl, unquote

from pydantic import JsonValue

from fastlymcpd.broker.request.call import Request
from fastlymcpd.broker.request.fields import is_form, is_json, urlencoded_fields
from fastlymcpd.catalog.model import Effect, Origin
from fastlymcpd.changes.model import Edit, Step, Values

_ROUTINE_HEADERS = ("accept", "content-type")


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    SET = "set"  # creates or updates: what was there is not known


def action_of(edit: Edit) -> Action:
    if edit.after is None:
        return Action.DELETE
    if edit.before is None:
        return Action.CREATE
    return Action.SET if edit.unread else Action.UPDATE


def with_resets(edit: Edit) -> Edit:
    """The edit as if its request had named the fields that it empties."""
    if not edit.resets or edit.before is None or edit.after is None:
        return edit
    before = {name: edit.also_before.get(name) for name in edit.resets} | edit.before
    return edit.model_copy(update={"before": before, "after": edit.after | dict.fromkeys(edit.resets)})


def changed_fields(edit: Edit) -> list[str]:
    before, after = edit.before or {}, edit.after
    if after is None:
        return [name for name, value in before.items() if value not in (None, "")]
    return [name for name, value in after.items() if name not in before or not _same(before[name], value)]


def _same(before: JsonValue, after: JsonValue) -> bool:
    """A form sends numbers and switches as text, and Fastly gives some of them back as text."""
    if isinstance(before, str) == isinstance(after, str):
        return before == after
    text, other = (before, after) if isinstance(before, str) else (after, before)
    if isinstance(other, bool):
        return text in (str(int(other)), json.dumps(other))
    return text == ("" if other is None else json.dumps(other))


def severity(effect: Effect) -> int:
    return list(Effect).index(effect)


def request_path(step: Step) -> str:
    """Decoded, so that a secret in it has its usual spelling."""
    return unquote(step.request["target"].partition("?")[0])


def request_values(step: Step) -> Values:
    """All that the request sends but its path. A name that is sent several times has a list."""
    stored = step.request
    body = base64.b64decode(stored["body"] or "")
    request = Request(stored["verb"], Origin(stored["origin"]), stored["target"], stored["headers"], body)
    pairs: list[tuple[str, JsonValue]] = [*urlencoded_fields(request)]
    pairs += [(name, value) for name, value in request.headers.items() if name.lower() not in _ROUTINE_HEADERS]
    if body and not is_form(request):
        document = _document(body) if is_json(request) else _text(body)
        pairs += document.items() if isinstance(document, dict) else [("body", document)]
    grouped: dict[str, list[JsonValue]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}


def request_options(step: Step) -> Values:
    """What a step sends beside its edits: query options and headers, such as `force` or a precondition."""
    stored = step.request
    shown = {name.lower() for edit in step.edits for name in edit.after or ()}
    headers = [(name, value) for name, value in stored["headers"].items() if name.lower() not in _ROUTINE_HEADERS]
    query = parse_qsl(stored["target"].partition("?")[2], keep_blank_values=True)
    return {name: value for name, value in (*query, *headers) if name.lower() not in shown}


def _document(body: bytes) -> JsonValue:
    try:
        document: JsonValue = json.loads(body)
    except (ValueError, RecursionError):
        return _text(body)
    return document


def _text(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return f"({len(body):,} bytes that are not text)"
