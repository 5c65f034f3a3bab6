"""The frames between the listener and a child, on the child's stdin and stdout. runner/ is the child's end.

Whatever a child writes is untrusted: a frame that is unknown, out of turn or too large ends the child.

A frame is two 32-bit big-endian lengths, a head (a JSON object with a `kind`) and a body (bytes, often none). Bodies
are passed on unparsed where they can be, so a large reply costs the listener little.

To the child:
    setup    The API's class names, the limits of `Setup`, and whether this is the trial child. Always first.
    run      The body is the snippet, in UTF-8. `limits` has this caller's `ResultLimits`, and `inputs` is JSON text,
             or empty. `seconds` is the time that it has.
    reply    The answer to the call with that `id`: the head of `Reply`, and its data as the body.
    failure  The same for a failed call. The body is JSON: {message, hint?, status?, body?, rateLimit?}.
    proceed  There is room for the call that `reserve` announced.

From the child, with the heads that the classes below describe:
    ready    It waits for `run`.
    call     The body is the options as JSON, or null. A binary option is {"$bytes": BASE64}. If they hold text from
             a literal that lost a backslash, they also have "$lostBackslash": {line, escape}. If they hold a
             `fastly.file(name)`, it is {KEY: name} with a random KEY, and they also have "$fileKey": KEY.
    reserve  Announces the size of a call that does not fit the window of `Setup`. That call follows `proceed`, and
             no other comes before it. The child keeps reading replies meanwhile.
    console  One line, of at most 8,192 characters.
    result   The body is the result as JSON, unless it is over `result_bytes`.
    error    The snippet failed.

`result` or `error` is the last frame, sent once every call has been answered, or given up by the compression advisor.
The child then exits, as it does when its stdin ends. If the snippet last waited for a timer, a read is still open, and
the exit completes only when the listener closes stdin or kills the child.

The class `fastly` stands for the global of that name. Its methods are `request`, `requestWithHttpInfo`, `secretEquals`
({sealed, candidate}), `file` and `page`. `page` takes {class, method, options} and answers {items, next}, where `next`
is the options for the next page or null. `$loop` in them tells the broker which `fastly.paginate` loop is asking.
`file` reads an input file, and takes {name, as, columns?}, where `as` is "text", "bytes" or "csv".
"""

import asyncio
import io
import json
import struct
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

_LENGTHS = struct.Struct(">II")
_HEAD_BYTES = 256 * 1024  # beyond the preview
# A child may have this much of unanswered calls without asking. For more, it sends `reserve` and waits for `proceed`.
WINDOW_BYTES = 1024 * 1024
CALL_OVERHEAD_BYTES = 1024  # what a call counts for beside its options


def _finite(value: JsonValue) -> JsonValue:
    # `allow_inf_nan` does not reach inside a JsonValue, and NaN would make the whole reply unreadable.
    json.dumps(value, allow_nan=False)
    return value


_Name = Annotated[str, Field(max_length=1000)]
_Json = Annotated[JsonValue, AfterValidator(_finite)]


class ProtocolError(Exception):
    """The child wrote something that the protocol does not allow. The message never quotes it."""


class TruncatedFrame(ProtocolError):
    """The stream ended inside a frame, as it does when the child is killed while it writes."""


@dataclass(frozen=True, slots=True)
class ResultLimits:
    result_bytes: int  # of a larger result, only a preview is sent
    preview_over_bytes: int  # a larger result comes with a preview, in case encrypting its secrets makes it too large
    preview_bytes: int  # the usual limit on a preview, as JSON
    max_preview_bytes: int  # the limit where that shows one large record whole

    @property
    def as_json(self) -> dict[str, int]:
        return {to_camel(name): value for name, value in asdict(self).items()}


@dataclass(frozen=True, slots=True)
class Setup:
    """The configuration that a child gets at its start, before it is assigned to a caller."""

    classes: tuple[str, ...]
    results: ResultLimits  # the server's; a run may have lower ones
    call_bytes: int  # the limit on one call's options, as JSON


@dataclass(frozen=True, slots=True)
class Reply:
    type: Literal["json", "text", "bytes"]
    data: bytes = field(repr=False)
    response: dict[str, object] | None = None  # the status and headers, for a WithHttpInfo variant


@dataclass(frozen=True, slots=True)
class Failure:
    """The snippet gets an Error with these properties."""

    properties: dict[str, object]


class _Head(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", alias_generator=to_camel, allow_inf_nan=False)


class ReadyFrame(_Head):
    kind: Literal["ready"]
    protocol: Literal[1]  # after an upgrade, a listener that still runs may meet a newer runner
    # Only a trial child sends these.
    permission_model: bool = False
    vm_context: bool = False
    heap_limit_bytes: int = 0


class CallFrame(_Head):
    kind: Literal["call"]
    id: Annotated[int, Field(ge=0, lt=2**53)]
    api_class: _Name = Field(alias="class")
    method: _Name


class ReserveFrame(_Head):
    kind: Literal["reserve"]
    size: int = Field(alias="bytes", ge=0)


class Console(_Head):
    kind: Literal["console"]
    level: Literal["log", "info", "warn", "error", "debug"]
    text: str


class Result(_Head):
    kind: Literal["result"]
    size: int = Field(alias="bytes")
    hints: list[str] = Field(default_factory=list)
    truncated: bool = False
    preview: _Json = None


class Line(_Head):
    number: int
    column: int | None = None
    source: str


class Error(_Head):
    kind: Literal["error"]
    cause: Literal["syntax", "thrown", "unhandled_rejection", "stalled", "allocation"]
    message: str
    hints: list[str] = Field(default_factory=list)
    status: int | float | str | None = None
    status_text: str | None = None
    body: str | None = None
    rate_limit: _Json = None
    stack: str | None = None
    line: Line | None = None


Head = ReadyFrame | CallFrame | ReserveFrame | Console | Result | Error
_HEAD: TypeAdapter[Head] = TypeAdapter(Annotated[Head, Field(discriminator="kind")])


async def read_frame(
    stream: asyncio.StreamReader, setup: Setup, call_room: Callable[[], int] = lambda: WINDOW_BYTES
) -> tuple[Head, bytes]:
    """Raises EOFError if the stream ends between frames, and ProtocolError for all else that is wrong.

    `call_room` gives the most that a call's options may take at this moment.
    """
    lengths = b""
    try:
        lengths = await stream.readexactly(_LENGTHS.size)
        head_bytes, body_bytes = _LENGTHS.unpack(lengths)
        if head_bytes > _HEAD_BYTES + setup.results.max_preview_bytes:
            raise ProtocolError("a frame over its size")
        head = _HEAD.validate_json(await stream.readexactly(head_bytes))
        most = min(setup.call_bytes, call_room()) if head.kind == "call" else 0
        if body_bytes > (setup.results.result_bytes if head.kind == "result" else most):
            raise ProtocolError("a frame over its size")
        return head, await _read_body(stream, body_bytes)
    except asyncio.IncompleteReadError as error:
        if lengths or error.partial:
            raise TruncatedFrame("half a frame") from None
        raise EOFError from None
    except ValidationError:
        raise ProtocolError("a malformed frame") from None


async def _read_body(stream: asyncio.StreamReader, size: int) -> bytes:
    """In pieces, since `readexactly` would hold a large body twice and copy it in one go."""
    body = io.BytesIO()
    while missing := size - body.tell():
        body.write(await stream.readexactly(min(missing, _HEAD_BYTES)))
    return body.getvalue()


def check_json(body: bytes) -> None:
    """A result is spliced into the reply unparsed, so it must be exactly one JSON value."""

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        json.loads(body.decode(), parse_constant=refuse)
    except (ValueError, RecursionError):
        raise ProtocolError("a result that is not JSON") from None


def setup_frame(setup: Setup, *, trial: bool = False) -> bytes:
    limits = {
        **setup.results.as_json,
        "callBytes": setup.call_bytes,
        "windowBytes": WINDOW_BYTES,
        "callOverheadBytes": CALL_OVERHEAD_BYTES,
    }
    return _frame({"kind": "setup", "classes": setup.classes, "limits": limits, "trial": trial})


def run_frame(code: str, inputs: str = "", *, limits: ResultLimits | None = None, seconds: float = 0) -> bytes:
    head: dict[str, object] = {"kind": "run", "limits": limits.as_json if limits else {}, "inputs": inputs}
    return _frame(head | {"seconds": seconds}, code.encode(errors="replace"))


def proceed_frame() -> bytes:
    return _frame({"kind": "proceed"})


def answer_frame(call_id: int, answer: Reply | Failure) -> tuple[bytes, bytes]:
    """The start of the frame and its body, apart so that a large body is not copied."""
    head: dict[str, object]
    if isinstance(answer, Failure):
        head, body = {"kind": "failure", "id": call_id}, json.dumps(answer.properties).encode()
    else:
        head, body = {"kind": "reply", "id": call_id, "type": answer.type}, answer.data
        if answer.response is not None:
            head["response"] = answer.response
    return _start_of_frame(head, len(body)), body


def _frame(head: dict[str, object], body: bytes = b"") -> bytes:
    return _start_of_frame(head, len(body)) + body


def _start_of_frame(head: dict[str, object], body_bytes: int) -> bytes:
    encoded = json.dumps(head).encode()
    return _LENGTHS.pack(len(encoded), body_bytes) + encoded
