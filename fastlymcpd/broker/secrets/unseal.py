"""Opens the field wrappers of a request, but only where Fastly's replies will have the value sealed again."""

import base64
import json
import re
from dataclasses import dataclass, field, replace
from urllib.parse import unquote_plus

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.call import Call, Request
from fastlymcpd.broker.request.encoding import escape, json_bytes, utf8
from fastlymcpd.broker.request.fields import all_fields, is_form, is_json
from fastlymcpd.broker.request.paths import fill_path
from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.broker.secrets.embedded import credential_spans, merged, sounds_secret, url_spans
from fastlymcpd.config.base import MIB
from fastlymcpd.shield.errors import COPY_HINT
from fastlymcpd.shield.fields import FIELD_OPENER, FIELD_WRAPPER, Extent, FieldCipher

OWN_TOKEN_MARK = "[the caller's API token]"
MIN_FRONT_CHARS = 4
# For a resource that has credentials. The largest, a secret, takes 64 KB.
MAX_BODY_BYTES = MIB
MAX_FIELD_DEPTH = 2
WHOLE_HINT = f"{COPY_HINT} Do not encode it, not even for a secret store: the server does that."
PLACES_HINT = (
    "It is opened only in the body of a known method: as the whole value of a credential field, as the password or a "
    "credential parameter in a logging URL, or as the value of a credential header in a health check."
)
STORED_HINT = f"A write held an encrypted value, and Fastly got the wrapper's text, not the secret. {PLACES_HINT}"

_PAYLOAD = re.compile(rb"siv(?::|%3A)([\w-]{23,}+)")
_WRAPPER_TAIL = re.compile(r"[\w:-]{22,}\}", re.ASCII)


@dataclass(frozen=True, slots=True)
class UnsealedRequest:
    request: Request
    wrappers: dict[str, str] = field(repr=False)  # by each plain value that the request holds
    stores_wrapper: bool = False  # whether a wrapper goes to Fastly as text, in a comment or a KV value


def unseal_request(call: Call, cipher: FieldCipher | None) -> UnsealedRequest:
    """Raises CallError rather than let a wrapper be stored as a credential. With no cipher, none opens."""
    unsealer = _Unsealer(call, cipher)
    try:
        request = unsealer.request()
        return UnsealedRequest(request, unsealer.wrappers, call.writes and unsealer.check_leftovers(request))
    except RecursionError:
        raise CallError(f"The body of {call.name} is nested too deeply.") from None


class _Unsealer:
    def __init__(self, call: Call, cipher: FieldCipher | None) -> None:
        self._call = call
        self._cipher = cipher
        self._fields = credential_fields.opened_fields(call.operation)
        self._embedding = credential_fields.embedding_fields(call.operation)
        self._api_class = call.operation.api_class if call.operation else ""
        self.wrappers: dict[str, str] = {}

    def request(self) -> Request:
        call, request = self._call, self._call.request
        in_path = credential_fields.IN_PATH.get(self._api_class, "")
        if call.operation and in_path in call.path_values:
            values = {**call.path_values, in_path: self._open(in_path, call.path_values[in_path])}
            return replace(request, target=fill_path(call.operation, values) + request.target[len(call.path) :])
        has_credentials = bool(self._fields or self._embedding)
        if not call.writes or (call.operation and not has_credentials):
            return request
        if has_credentials and len(request.body or b"") > MAX_BODY_BYTES:
            raise CallError(f"The body of {call.name} is over {MAX_BODY_BYTES} bytes, far more than it can need.")
        if request.body and has_credentials and is_form(request):
            request = replace(request, body=b"&".join(map(self._open_pair, request.body.split(b"&"))))
        elif request.body and has_credentials and is_json(request):
            request = replace(request, body=self._open_json(request.body))
        self._refuse_the_rest(request)
        return request

    def check_leftovers(self, request: Request) -> bool:
        """Whether a wrapper is still in the body. One that came from a URL, a diff or VCL refuses the call."""
        found = False
        for payload in set(_PAYLOAD.findall(request.body or b"")):
            plain = self._cipher.unwrap(f"{FIELD_OPENER}{payload.decode()}}}") if self._cipher else None
            if plain and plain.extent is not Extent.FIELD:
                raise CallError(
                    "The body holds an encrypted value that can't be opened there, so nothing was sent.",
                    hint=PLACES_HINT,
                )
            found |= plain is not None
        return found

    def _open_pair(self, pair: bytes) -> bytes:
        encoded_name, _, encoded_value = pair.decode(errors="replace").partition("=")
        name, value = unquote_plus(encoded_name), unquote_plus(encoded_value)
        if name in self._fields and "." not in name:
            plain = self._open(name, value)
        elif name.removesuffix("[]") in self._embedding:
            plain = self._open_json_list(name, value) or self._open_embedded(name, value)
        else:
            return pair
        return pair if plain == value else f"{encoded_name}={escape(plain)}".encode()

    def _open_json_list(self, name: str, text: str) -> str | None:
        """A form holds a health check's headers as a JSON array. None if `text` is not one."""
        try:
            items = json.loads(text)
        except ValueError:
            return None
        if not isinstance(items, list):
            return None
        opened = self._open_value(name, items)
        return text if opened == items else json_bytes(name, opened).decode()

    def _open_json(self, body: bytes) -> bytes:
        try:
            document = json.loads(body)
        except ValueError:
            raise CallError("The body is not valid JSON, so nothing was sent.", hint="Pass it as an object.") from None
        opened = self._open_value("", document)
        return json_bytes("body", opened) if self.wrappers else body

    def _open_value(self, path: str, value: object) -> object:
        name = path.rpartition(".")[2]
        if isinstance(value, dict) and path.count(".") < MAX_FIELD_DEPTH:
            return {key: self._open_value(_member_path(path, key), item) for key, item in value.items()}
        if isinstance(value, list) and path in self._embedding:
            return [self._open_embedded(name, item) if isinstance(item, str) else item for item in value]
        if isinstance(value, str) and path in self._fields:
            return self._open(name, value)
        if isinstance(value, str) and path in self._embedding:
            return self._open_embedded(name, value)
        return value

    def _open_embedded(self, name: str, value: str) -> str:
        """Each wrapper must open to exactly one of the parts that are sealed when the text is read back."""
        if OWN_TOKEN_MARK in value:
            raise _holds_own_token(name)
        if self._cipher and any(map(self._cipher.looks_damaged, FIELD_WRAPPER.split(value))):
            raise _damaged(name)
        pieces, spans, copied, length = [], set(), 0, 0
        for wrapper in FIELD_WRAPPER.finditer(value):
            before, plain = value[copied : wrapper.start()], self._open(name, wrapper[0])
            pieces += [before, plain]
            length += len(before) + len(plain)
            spans.add((length - len(plain), length))
            copied = wrapper.end()
        text = "".join([*pieces, value[copied:]])
        sealed_again = credential_spans(text) if name.removesuffix("[]") == "headers" else merged(url_spans(text))
        # A diff would print other characters as escapes, and the credential might not be found among them.
        if spans and not (text.isascii() and text.isprintable() and spans.issubset(sealed_again)):
            raise CallError(
                f"The encrypted value in `{name}` can't be opened there, so nothing was sent.",
                hint=f"{PLACES_HINT} In a URL, its value must need no escaping.",
            )
        return text

    def _open(self, name: str, value: str) -> str:
        unwrapped = self._cipher.unwrap(value) if self._cipher else None
        if unwrapped and unwrapped.extent is Extent.EXCERPT:
            raise CallError(
                f"`{name}` holds only some lines of a credential, as a diff or VCL shows them, so nothing was sent.",
                hint="Read the resource itself, and pass on its field.",
            )
        plain = unwrapped.text if unwrapped else None
        if OWN_TOKEN_MARK in (plain or value):
            raise _holds_own_token(name)
        if plain is None:
            if self._cipher is None and FIELD_OPENER in value:
                raise CallError(
                    f"`{name}` holds an encrypted value, and this server does not seal fields, so nothing was sent.",
                    hint="Read the value again.",
                )
            if self._is_mangled(value):
                raise _damaged(name)
            return value
        data = utf8(name, plain)
        self.wrappers[plain] = value
        if name == credential_fields.IN_BASE64.get(self._api_class):
            plain = base64.b64encode(data).decode()
            self.wrappers[plain] = value
        return plain

    def _refuse_the_rest(self, request: Request) -> None:
        """A wrapper that has a credential's name but not its place would be stored as the credential."""
        rules = credential_fields.reply_rules(self._call.operation, self._call.path)
        # An account or a certificate is sealed in some resources only, and a wrapper would not work in the others.
        names = rules.names | rules.embedding | {*credential_fields.PROVIDER_FIELDS, "tls_client_cert"}
        for key, value in all_fields(request):
            parts = key.replace("]", "").split("[")
            name = next((part for part in parts if part in names or (rules.open_ended and sounds_secret(part))), None)
            if name and any(text not in self.wrappers and self._is_mangled(text) for text in _strings(value)):
                raise CallError(
                    f"The encrypted value in {shown(name)} can't be opened there, so nothing was sent.",
                    hint=PLACES_HINT,
                )

    def _is_mangled(self, value: str) -> bool:
        return self._cipher is not None and any(
            self._cipher.looks_damaged(text)
            or (len(text) >= MIN_FRONT_CHARS and FIELD_OPENER.startswith(text))
            or _WRAPPER_TAIL.fullmatch(text)
            for text in (value, _from_base64(value))
        )


def _holds_own_token(name: str) -> CallError:
    return CallError(
        f"`{name}` held the caller's own API token, which is never copied, so nothing was sent.",
        hint="Give the resource a credential of its own.",
    )


def _damaged(name: str) -> CallError:
    return CallError(
        f"`{name}` holds an encrypted value that was cut, changed, encoded or made for another API token, "
        "so nothing was sent.",
        hint=WHOLE_HINT,
    )


def _member_path(path: str, key: str) -> str:
    """Fastly takes an integration's `Config` for `config`. A key with a dot in it must not pass for a path."""
    step = "config" if key == "Config" else key if key.isidentifier() else "?"
    return f"{path}.{step}" if path else step


def _strings(value: object) -> list[str]:
    """One level down only, so that the work stays linear however the body nests."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return ""
