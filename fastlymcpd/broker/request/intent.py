"""A child's `call` frame, read in two steps: what it asks for, and the request that it comes to."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.backslashes import LOST_BACKSLASH, lost_backslash_error
from fastlymcpd.broker.request.build import build_method_call
from fastlymcpd.broker.request.call import LOOP_OPTION, RAW_NAME, READ_VERBS, Call, FileValue, Upload, Wants
from fastlymcpd.broker.request.fields import count_form_fields
from fastlymcpd.broker.request.names import RAW_CLASS, Names, unknown_raw_method
from fastlymcpd.broker.request.raw import VERBS, build_raw_call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import HTTP_INFO_SUFFIX, Operation

RAW_OPTIONS = ("method", "path", "params", "body")
FILE_KEY = "$fileKey"  # among the options if they refer to a file; sandbox/protocol.py says how
MAX_FORM_FIELDS = 4096
PAGINATE_USAGE = "Use it as in: for await (const service of fastly.paginate(serviceApi.listServices, {})) { ... }"


@dataclass(frozen=True, slots=True)
class Intent:
    """Known before the options are checked, so that a call with bad ones is still on record under its name."""

    operation: Operation | None  # None for a raw request
    verb: str | None
    wants: Wants
    options: object = field(repr=False)  # as parsed, and not yet checked
    files: tuple[FileValue, ...] = field(default=(), repr=False)  # those whose contents are now in the options
    upload: Upload | None = None

    @property
    def name(self) -> str:
        return self.operation.name if self.operation else RAW_NAME

    @property
    def writes(self) -> bool:
        return self.operation.writes if self.operation else self.verb not in (None, *READ_VERBS)


def read_intent(names: Names, api_class: str, method: str, options_json: bytes | None) -> Intent:
    """Raises CallError if the frame names nothing that exists. With no options, it gives what the name alone tells."""
    wants = Wants.HTTP_INFO if method.endswith(HTTP_INFO_SUFFIX) else Wants.DATA
    if api_class != RAW_CLASS:
        operation = names.find(api_class, method)
        return Intent(operation, operation.verb, wants, _parse(options_json))
    if method == "page":
        return Intent(None, None, Wants.PAGE, None) if options_json is None else _page_intent(names, options_json)
    if method.removesuffix(HTTP_INFO_SUFFIX) != "request":
        raise unknown_raw_method(method)
    options = _parse(options_json)
    verb = options.get("method") if isinstance(options, dict) else None
    verb = verb.upper() if isinstance(verb, str) else None
    return Intent(None, verb if verb in VERBS else None, wants, options)


def build_call(catalog: Catalog, intent: Intent) -> Call:
    """Raises CallError."""
    if intent.wants is Wants.PAGE and intent.writes:
        raise CallError(f"fastly.paginate is for methods that read, and {intent.name} writes.", hint=PAGINATE_USAGE)
    options = _options(intent)
    if (mark := options.pop(LOST_BACKSLASH, None)) and intent.writes:
        raise lost_backslash_error(intent.name, mark)
    operation = intent.operation
    if intent.wants is Wants.PAGE and operation and operation.page_size and not options.get(operation.page_size_option):
        options[operation.page_size_option] = operation.page_size
    page_options = dict(options) if intent.wants is Wants.PAGE else {}
    if page_options and not isinstance(options.pop(LOOP_OPTION, 0), int):
        del page_options[LOOP_OPTION]
    try:
        call = (
            build_method_call(catalog, operation, options, intent.upload) if operation else _raw_call(catalog, options)
        )
    except RecursionError:
        raise CallError(f"The options of {intent.name} are nested too deeply.") from None
    if count_form_fields(call.request) > MAX_FORM_FIELDS:
        raise CallError(f"The body of {intent.name} has more than {MAX_FORM_FIELDS} fields.")
    if intent.files:
        call = replace(call, request=replace(call.request, files=intent.files))
    return replace(call, wants=intent.wants, page_options=page_options)


def _raw_call(catalog: Catalog, options: Mapping[str, object]) -> Call:
    if unknown := [name for name in options if name not in RAW_OPTIONS]:
        raise CallError(
            f"{RAW_NAME} has no option {shown(unknown[0])}.",
            hint="It takes {method, path, params, body}. The query goes in `params`, and no header can be set.",
        )
    return build_raw_call(catalog, *map(options.get, RAW_OPTIONS))


def _page_intent(names: Names, options_json: bytes) -> Intent:
    match _parse(options_json):
        case dict(arguments) if FILE_KEY in arguments:
            raise CallError("An option of fastly.paginate can't be a file.", hint="Pass `await file.text()`.")
        case {"class": str(api_class), "method": str(method), **rest} if api_class != RAW_CLASS:
            operation = names.find(api_class, method)
            return Intent(operation, operation.verb, Wants.PAGE, rest.get("options"))
    raise CallError("fastly.paginate takes a method of an API class, and its options.", hint=PAGINATE_USAGE)


def _parse(options_json: bytes | None) -> object:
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
    options = intent.options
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
