"""A child's `call` frame, read in two steps: what it asks for, and the request that it comes to."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.build import Request, build_request
from fastlymcpd.broker.request.fields import count_form_fields
from fastlymcpd.broker.request.names import RAW_CLASS, Names, unknown_raw_method
from fastlymcpd.broker.request.raw import READ_VERBS, VERBS, build_raw_request
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import TWIN_SUFFIX, Operation

RAW_NAME = "fastly.request"
RAW_OPTIONS = ("method", "path", "params", "body")
MAX_FORM_FIELDS = 4096
PAGINATE_USAGE = "Use it as in: for await (const service of fastly.paginate(serviceApi.listServices, {})) { ... }"


class Wants(Enum):
    DATA = auto()
    HTTP_INFO = auto()
    PAGE = auto()


@dataclass(frozen=True, slots=True)
class Intent:
    """Known before the options are checked, so that a call with bad ones is still on record under its name."""

    operation: Operation | None  # None for a raw request
    verb: str | None
    wants: Wants
    options_json: bytes = field(repr=False)  # parsed when needed: a call that waits takes far less memory so

    @property
    def name(self) -> str:
        return self.operation.name if self.operation else RAW_NAME

    @property
    def writes(self) -> bool:
        return self.operation.writes if self.operation else self.verb not in (None, *READ_VERBS)


@dataclass(frozen=True, slots=True)
class Call:
    request: Request = field(repr=False)
    operation: Operation | None  # None for a raw request that fits none
    path_values: Mapping[str, str] = field(repr=False)
    wants: Wants
    page_options: Mapping[str, object] = field(repr=False)

    @property
    def name(self) -> str:
        return self.operation.name if self.operation else RAW_NAME

    @property
    def writes(self) -> bool:
        return self.operation.writes if self.operation else self.request.verb not in READ_VERBS

    @property
    def path(self) -> str:
        return self.request.path

    @property
    def service_id(self) -> str | None:
        return self.path_values.get("service_id")


def read_intent(names: Names, api_class: str, method: str, options_json: bytes) -> Intent:
    """Raises CallError if the frame names nothing that exists."""
    wants = Wants.HTTP_INFO if method.endswith(TWIN_SUFFIX) else Wants.DATA
    if api_class != RAW_CLASS:
        operation = names.find(api_class, method)
        return Intent(operation, operation.verb, wants, options_json)
    if method == "page":
        return _page_intent(names, options_json)
    if method.removesuffix(TWIN_SUFFIX) != "request":
        raise unknown_raw_method(method)
    options = _parse(options_json)
    verb = options.get("method") if isinstance(options, dict) else None
    verb = verb.upper() if isinstance(verb, str) else None
    return Intent(None, verb if verb in VERBS else None, wants, options_json)


def build_call(catalog: Catalog, intent: Intent) -> Call:
    """Raises CallError."""
    if intent.wants is Wants.PAGE and intent.writes:
        raise CallError(f"fastly.paginate is for methods that read, and {intent.name} writes.", hint=PAGINATE_USAGE)
    options = _options(intent)
    try:
        request = build_request(intent.operation, options) if intent.operation else _raw_request(options)
    except RecursionError:
        raise CallError(f"The options of {intent.name} are nested too deeply.") from None
    if count_form_fields(request) > MAX_FORM_FIELDS:
        raise CallError(f"The body of {intent.name} has more than {MAX_FORM_FIELDS} fields.")
    # The builders see to it that a method's path fits that method best, so both kinds of call are read back alike.
    matches = catalog.match(request.verb, request.path)
    operation, path_values = matches[0] if matches else (None, {})
    return Call(request, operation, path_values, intent.wants, options if intent.wants is Wants.PAGE else {})


def _raw_request(options: Mapping[str, object]) -> Request:
    if unknown := [name for name in options if name not in RAW_OPTIONS]:
        raise CallError(
            f"{RAW_NAME} has no option {shown(unknown[0])}.",
            hint="It takes {method, path, params, body}. The query goes in `params`, and no header can be set.",
        )
    return build_raw_request(*map(options.get, RAW_OPTIONS))


def _page_intent(names: Names, options_json: bytes) -> Intent:
    match _parse(options_json):
        case {"class": str(api_class), "method": str(method)} if api_class != RAW_CLASS:
            operation = names.find(api_class, method)
            return Intent(operation, operation.verb, Wants.PAGE, options_json)
    raise CallError("fastly.paginate takes a method of an API class, and its options.", hint=PAGINATE_USAGE)


def _parse(options_json: bytes) -> object:
    """What is not JSON comes back as an Ellipsis, which no JSON is, and is refused when the call is built."""
    try:
        return json.loads(options_json or b"null", parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return ...


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("not a finite number")
    return number


def _options(intent: Intent) -> dict[str, object]:
    options = _parse(intent.options_json)
    if intent.wants is Wants.PAGE and isinstance(options, dict):
        options = options.get("options")
    if options is None:
        return {}
    if options is ...:
        raise CallError(f"The options of {intent.name} are not JSON, or are nested too deeply.")
    if not isinstance(options, dict):
        params = intent.operation.params if intent.operation else ()
        names = [param.name for param in params if param.required] if intent.operation else RAW_OPTIONS
        raise CallError(
            f"{intent.name} takes one object of named options.",
            hint=f"Write the call as {intent.name.partition('.')[2]}({{ {', '.join(names) or '...'} }}).",
        )
    return {name: _with_bytes(value) for name, value in options.items()}


def _with_bytes(value: object) -> object:
    if not isinstance(value, dict) or value.keys() != {"$bytes"}:
        return value
    try:
        return base64.b64decode(value["$bytes"], validate=True)
    except (TypeError, ValueError):
        raise CallError("A binary option must be a Uint8Array or an ArrayBuffer.") from None
