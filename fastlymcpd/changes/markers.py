"""Placeholders for what only Fastly can give: markers for ids and credentials, and forecast version numbers.

A marker reads `planned~STEP~TAGRANDOM~id`. No encoding of a request escapes any of its characters, and the tildes keep
it from looking like a token. TAG is the same throughout a change, so that a damaged marker is recognised. RANDOM keeps
a snippet from spelling out the marker of a credential that it has seen only sealed.
"""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Callable, Container
from dataclasses import replace
from urllib.parse import quote

from pydantic import JsonValue

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call, Request
from fastlymcpd.broker.request.encoding import NDJSON
from fastlymcpd.broker.request.fields import is_form, is_json
from fastlymcpd.broker.secrets.credential_fields import IN_BASE64
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Origin
from fastlymcpd.changes.model import Change, Step
from fastlymcpd.changes.services import with_version

MARKER = re.compile(r"planned~(\d{1,9})~[a-z2-7]{16}~id")
MARKER_HINT = (
    "Fastly gives this id only when the plan is applied. Pass it on whole and unchanged, within the plan that made it, "
    "or apply that plan first and use the real id."
)

_MARKER = re.compile(MARKER.pattern.encode())
_Escape = Callable[[str], str]


def new_marker(change: Change, step_index: int) -> str:
    return f"planned~{step_index}~{_tag(change)}{_base32(secrets.token_bytes(5))}~id"


def markers_in(request: Request) -> set[str]:
    return {found[0].decode() for text in _texts(request) for found in _MARKER.finditer(text)}


def check_markers(change: Change, call: Call, given: Container[str]) -> None:
    """Raises CallError for a marker that is not among those `given`, or for the remains of one that is."""
    if any(marker not in given for marker in markers_in(call.request)):
        why = "was changed, or was given to another snippet"
        raise CallError(f"{call.name} holds a placeholder id that {why}.", hint=MARKER_HINT)
    if not given:
        return
    tag = _tag(change).encode()
    # Base64 spells the tag in one of three ways, according to its offset.
    encoded = [base64.b64encode(part[: len(part) // 3 * 3]) for part in (b"~" + tag, tag, tag[1:])]
    for text in _texts(call.request):
        rest = _MARKER.sub(b"", text)
        folded = rest.lower()
        if tag in folded or b"planned~" in folded or any(part in rest for part in encoded):
            raise CallError(f"{call.name} holds a placeholder id that was cut, changed or encoded.", hint=MARKER_HINT)


def needs(change: Change, step: Step) -> set[int]:
    """The steps whose markers or new version this one uses."""
    stored = step.request
    body = base64.b64decode(stored["body"] or "")
    request = Request(stored["verb"], Origin(stored["origin"]), stored["target"], stored["headers"], body)
    makers = [*(_giver(change, marker) for marker in markers_in(request)), version_maker(change, step)]
    return {maker.index for maker in makers if maker}


def version_maker(change: Change, step: Step) -> Step | None:
    """The earlier step that makes the version which this one addresses."""
    if step.version is None:
        return None
    for earlier in change.steps:
        made = earlier.new_version
        if made and (earlier.service_id, made.number) == (step.service_id, step.version) and earlier.index < step.index:
            return earlier
    return None


def resolve(catalog: Catalog, change: Change, step: Step) -> Call:
    """The step's request, with real ids and version numbers. Raises CallError if Fastly has not given one of them."""
    request = Call.restore(catalog, step.request).request
    if (maker := version_maker(change, step)) and maker.new_version:
        if maker.new_version.actual is None:
            raise CallError(f"{step.operation} needs the version that {maker.operation} did not make.")
        request = with_version(request, maker.new_version.number, maker.new_version.actual)

    def fill(text: bytes, escape: _Escape = str) -> bytes:
        return _MARKER.sub(lambda found: escape(_real_value(change, found[0].decode())).encode(), text)

    body = request.body
    if body:
        escape = _in_url if is_form(request) else _in_json if is_json(request) else str
        body = _map_base64(request, fill(body, escape), fill)
    headers = {name: resolve_text(change, value) for name, value in request.headers.items()}
    target = fill(request.target.encode(), _in_url).decode()
    return Call.of(catalog, replace(request, target=target, headers=headers, body=body))


def resolve_text(change: Change, text: str) -> str:
    """Puts real ids in a text, such as a step's `service_id`. Raises CallError as `resolve` does."""
    return MARKER.sub(lambda found: _real_value(change, found[0]), text)


def _giver(change: Change, marker: str) -> Step | None:
    index = int(marker.split("~")[1])
    return change.steps[index] if index < len(change.steps) and marker in change.steps[index].markers else None


def _real_value(change: Change, marker: str) -> str:
    if not (giver := _giver(change, marker)):
        raise CallError("A request holds a placeholder id that this plan did not give.", hint=MARKER_HINT)
    value: JsonValue = giver.reply
    for key in giver.markers[marker]:
        if isinstance(value, list) and isinstance(key, int):
            value = value[key] if key < len(value) else None
        else:
            value = value.get(str(key)) if isinstance(value, dict) else None
    if not isinstance(value, str | int) or value == "":
        name = ".".join(map(str, giver.markers[marker]))
        raise CallError(f"A later write needs `{name}` from {giver.operation}, and Fastly did not give it.")
    return str(value)


def _texts(request: Request) -> list[bytes]:
    """Every part of a request that can hold a marker."""
    texts = [request.target.encode(), *(value.encode() for value in request.headers.values())]

    def take_out(value: bytes) -> bytes:
        texts.append(value)
        return b""

    texts.append(_map_base64(request, request.body or b"", take_out))
    return texts


def _map_base64(request: Request, body: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Changes the values that the API takes in Base64: those of a KV batch, and a secret."""
    if request.headers.get("Content-Type") == NDJSON:
        name = "value"
    elif request.path.startswith("/resources/stores/secret/"):
        name = IN_BASE64["SecretStoreItemApi"]
    else:
        return body

    def changed(found: re.Match[bytes]) -> bytes:
        try:
            value = base64.b64decode(found[2], validate=True)
        except ValueError:
            return found[0]
        new = change(value)
        return found[0] if new == value else found[1] + base64.b64encode(new) + b'"'

    return re.sub(rb'("%b"\s*:\s*")([A-Za-z0-9+/=]*+)"' % name.encode(), changed, body)


def _in_url(value: str) -> str:
    return quote(value, safe="")


def _in_json(value: str) -> str:
    return json.dumps(value)[1:-1]


def _tag(change: Change) -> str:
    return _base32(hashlib.sha256(change.id.encode()).digest()[:5])


def _base32(data: bytes) -> str:
    return base64.b32encode(data).decode().lower()
