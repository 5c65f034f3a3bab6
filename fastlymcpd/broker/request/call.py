"""A built call: the request to send, and the operation that it fits."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NotRequired, Self

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation, Origin

RAW_NAME = "fastly.request"
READ_VERBS = ("GET", "HEAD")
LOOP_OPTION = "$loop"  # among the options of a next page, names the `fastly.paginate` loop that it belongs to


class Wants(Enum):
    """The form of reply that the snippet asked for."""

    DATA = auto()
    HTTP_INFO = auto()
    PAGE = auto()


class FilePin(TypedDict):
    """An input file, as it was at one moment."""

    name: str
    size: int
    sha256: str


class FileValue(TypedDict):
    """Something in a body that came from an input file, and so is never shown."""

    name: str
    texts: list[str]  # the values that it gave; none for a KV value, which may be very large
    is_body: bool


class Upload(TypedDict):
    """A file that is streamed as a multipart body."""

    field: str
    file: FilePin


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    origin: Origin
    target: str  # the path and query, already percent-encoded
    headers: dict[str, str]
    body: bytes | None = field(repr=False)
    files: tuple[FileValue, ...] = field(default=(), repr=False)
    upload: Upload | None = None  # in place of `body`

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


class StoredCall(TypedDict):
    """A call as JSON. It holds no token, and does not depend on the catalog's version."""

    verb: str
    origin: str
    target: str
    headers: dict[str, str]
    body: str | None  # Base64
    files: NotRequired[list[FileValue]]
    upload: NotRequired[Upload]


@dataclass(frozen=True, slots=True)
class Call:
    request: Request = field(repr=False)
    operation: Operation | None  # None for a raw request that fits none
    path_values: Mapping[str, str] = field(repr=False)
    wants: Wants = Wants.DATA
    page_options: Mapping[str, object] = field(default_factory=dict, repr=False)
    hint: str = ""  # for the result, if the request leaves out something that the snippet gave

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

    @classmethod
    def of(cls, catalog: Catalog, request: Request) -> Self:
        """Matches the request to its route."""
        matches = catalog.match(request.verb, request.path)
        return cls(request, *matches[0]) if matches else cls(request, None, {})

    def stored(self) -> StoredCall:
        request = self.request
        body = None if request.body is None else base64.b64encode(request.body).decode()
        stored = StoredCall(
            verb=request.verb, origin=request.origin.value, target=request.target, headers=request.headers, body=body
        )
        if request.files:
            stored["files"] = list(request.files)
        if request.upload:
            stored["upload"] = request.upload
        return stored

    @classmethod
    def restore(cls, catalog: Catalog, stored: StoredCall) -> Self:
        body = None if stored["body"] is None else base64.b64decode(stored["body"])
        origin, files, upload = Origin(stored["origin"]), tuple(stored.get("files", ())), stored.get("upload")
        return cls.of(
            catalog, Request(stored["verb"], origin, stored["target"], stored["headers"], body, files, upload)
        )
