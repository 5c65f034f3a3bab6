"""Opens the field wrappers of a request, where one is the whole value of a credential field and nowhere else."""

import base64
import json
import re
from dataclasses import dataclass, field, replace
from urllib.parse import unquote_plus

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call, Request
from fastlymcpd.broker.request.encoding import escape, json_bytes, utf8
from fastlymcpd.broker.request.fields import all_fields, is_form, is_json
from fastlymcpd.broker.request.paths import fill_path
from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.config.base import MIB
from fastlymcpd.shield.errors import COPY_HINT
from fastlymcpd.shield.fields import FIELD_OPENER, FieldCipher

OWN_TOKEN_MARK = "[the caller's API token]"
MIN_FRONT_CHARS = 4
# For a resource that has credentials. The largest, a secret, takes 64 KB.
MAX_BODY_BYTES = MIB
WHOLE_HINT = f"{COPY_HINT} Do not encode it, not even for a secret store: the server does that."

_WRAPPER_TAIL = re.compile(r"[\w:-]{22,}\}", re.ASCII)


@dataclass(frozen=True, slots=True)
class UnsealedRequest:
    request: Request
    wrappers: dict[str, str] = field(repr=False)  # by each plain value that the request holds


def unseal_request(call: Call, cipher: FieldCipher | None) -> UnsealedRequest:
    """Raises CallError rather than let a wrapper be stored as a credential. With no cipher, none opens."""
    opener = _Opener(call, cipher)
    try:
        return UnsealedRequest(opener.request(), opener.wrappers)
    except RecursionError:
        raise CallError(f"The body of {call.name} is nested too deeply.") from None


class _Opener:
    def __init__(self, call: Call, cipher: FieldCipher | None) -> None:
        self._call = call
        self._cipher = cipher
        self._fields = credential_fields.opened_fields(call.operation)
        self.wrappers: dict[str, str] = {}

    def request(self) -> Request:
        call, request = self._call, self._call.request
        in_path = credential_fields.IN_PATH.get(call.operation.api_class, "") if call.operation else ""
        if call.operation and in_path in call.path_values:
            values = {**call.path_values, in_path: self._open(in_path, call.path_values[in_path])}
            return replace(request, target=fill_path(call.operation, values) + request.target[len(call.path) :])
        if not call.writes or (call.operation and not self._fields):
            return request
        if self._fields and len(request.body or b"") > MAX_BODY_BYTES:
            raise CallError(f"The body of {call.name} is over {MAX_BODY_BYTES} bytes, far more than it can need.")
        if request.body and self._fields and is_form(request):
            request = replace(request, body=b"&".join(map(self._open_pair, request.body.split(b"&"))))
        elif request.body and self._fields and is_json(request):
            request = replace(request, body=self._open_members(request.body))
        self._refuse_the_rest(request)
        return request

    def _open_pair(self, pair: bytes) -> bytes:
        encoded_name, _, encoded_value = pair.decode(errors="replace").partition("=")
        if (name := unquote_plus(encoded_name)) not in self._fields:
            return pair
        plain = self._open(name, value := unquote_plus(encoded_value))
        return pair if plain == value else f"{encoded_name}={escape(plain)}".encode()

    def _open_members(self, body: bytes) -> bytes:
        try:
            document = json.loads(body)
        except ValueError:
            raise CallError("The body is not valid JSON, so nothing was sent.", hint="Pass it as an object.") from None
        for path in self._fields:
            *outer, name = path.split(".")
            holder = document
            for step in outer:
                holder = holder.get(step) if isinstance(holder, dict) else None
            if isinstance(holder, dict) and isinstance(holder.get(name), str):
                holder[name] = self._open(name, holder[name])
        return json_bytes("body", document) if self.wrappers else body

    def _open(self, name: str, value: str) -> str:
        plain = self._cipher.try_open(value) if self._cipher else None
        if OWN_TOKEN_MARK in (plain or value):
            raise CallError(
                f"`{name}` held the caller's own API token, which is never copied, so nothing was sent.",
                hint="Give the resource a credential of its own.",
            )
        if plain is None:
            if self._cipher is None and FIELD_OPENER in value:
                raise CallError(
                    f"`{name}` holds an encrypted value, and this server does not seal fields, so nothing was sent.",
                    hint="Read the value again.",
                )
            if self._is_mangled(value):
                raise CallError(
                    f"`{name}` holds an encrypted value that was cut, changed, encoded or made for another API token, "
                    "so nothing was sent.",
                    hint=WHOLE_HINT,
                )
            return value
        data = utf8(name, plain)
        self.wrappers[plain] = value
        if name in credential_fields.BASE64_FIELDS:
            plain = base64.b64encode(data).decode()
            self.wrappers[plain] = value
        return plain

    def _refuse_the_rest(self, request: Request) -> None:
        """A wrapper that has a credential's name but not its place would be stored as the credential."""
        names = credential_fields.sealed_names(self._call.operation, self._call.path)
        for key, value in all_fields(request):
            name = next((part for part in key.replace("]", "").split("[") if part in names), None)
            if name and any(text not in self.wrappers and self._is_mangled(text) for text in _strings(value)):
                raise CallError(
                    f"The encrypted value in `{name}` can't be opened there, so nothing was sent.",
                    hint="It is opened only as the whole value of a known method's credential field, in the body.",
                )

    def _is_mangled(self, value: str) -> bool:
        return self._cipher is not None and any(
            self._cipher.looks_damaged(text)
            or (len(text) >= MIN_FRONT_CHARS and FIELD_OPENER.startswith(text))
            or _WRAPPER_TAIL.fullmatch(text)
            for text in (value, _from_base64(value))
        )


def _strings(value: object) -> list[str]:
    """One level down only, so that the work stays linear however the body nests."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return ""
