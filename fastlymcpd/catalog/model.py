"""What is known about one operation of the Fastly API."""

from dataclasses import dataclass
from enum import StrEnum

HTTP_INFO_SUFFIX = "WithHttpInfo"  # on a method's name, asks for the status and headers too


class Origin(StrEnum):
    API = "api"
    REALTIME = "realtime"


class Location(StrEnum):
    PATH = "path"
    QUERY = "query"
    HEADER = "header"
    FORM = "form"
    BODY = "body"


class Paging(StrEnum):
    PAGE = "page"
    JSON_API = "json_api"
    CURSOR = "cursor"
    PAGE_LIMIT = "page_limit"
    NEXT_CURSOR = "next_cursor"
    TIME_WINDOW = "time_window"


class Effect(StrEnum):
    """What a write does to traffic, from the mildest to the worst."""

    DRAFT = "draft"
    PURGE = "purge"
    LIVE = "live"
    IRREVERSIBLE = "irreversible"


GOES_LIVE = (Effect.LIVE, Effect.IRREVERSIBLE)


class Encoding(StrEnum):
    """How an option's value is written. `broker/request/encoding.py` and `broker/request/paths.py` do the writing."""

    PLAIN = "plain"
    BIT = "bit"  # true and false as 1 and 0
    PRESENCE = "presence"  # 1 if true; left out if false, because the API looks only at whether it is there
    COMMAS = "commas"  # k=a,b
    SPACES = "spaces"  # k: a b
    REPEATED = "repeated"  # k=a&k=b
    JSON_LIST = "json_list"  # k=["a","b"]
    BRACKETS = "brackets"  # k[a]=1&k[b]=2
    FILTER = "filter"  # k[field]=v, k[field][operator]=v
    KEY = "key"  # the rest of the path, with its slashes
    URL = "url"  # the rest of the target: already percent-encoded, and with its query
    KV_BATCH = "kv_batch"  # a body with one KV item on each line; `broker/request/kv_batch.py` writes it


class Reset(StrEnum):
    """How an update clears a form field that is given as null."""

    JSON_NULL = "json_null"  # a form can't hold a null, so the whole body goes as JSON
    EMPTY = "empty"  # k=


@dataclass(frozen=True, slots=True)
class Field:
    """A field of a request body or a response, under its name on the wire."""

    name: str
    type: str  # String, Number, Boolean, Object, Date, a model's name, [T] or {String: T}
    required: bool = False
    description: str = ""
    allowed_values: tuple[str | int, ...] = ()
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Param:
    """One key of a method's options object."""

    name: str
    wire_name: str
    location: Location
    type: str  # as Field.type
    required: bool = False
    description: str = ""
    allowed_values: tuple[str | int, ...] = ()
    default: str = ""  # what the API is said to assume; shown, never sent
    implied: str | None = None  # sent when the option is left out
    encoding: Encoding = Encoding.PLAIN
    aliases: tuple[str, ...] = ()
    reset: Reset | None = None  # None if no way to reset it with a null is known
    strict: bool = False  # enforce the type and allowed values; off where the spec may lag behind the API

    @property
    def is_file(self) -> bool:
        return self.type == "File"


@dataclass(frozen=True, slots=True)
class Case:
    """The options that an operation takes when one of them has a certain value."""

    option: str
    value: str
    params: tuple[Param, ...]


@dataclass(frozen=True, slots=True)
class Operation:
    api_class: str
    method: str
    verb: str
    path: str
    origin: Origin
    summary: str
    description: str
    params: tuple[Param, ...]
    return_type: str  # as Field.type, or "null"
    writes: bool
    paging: Paging | None = None
    unavailable: str = ""  # why it can't be called on a server with no input directory, and what to use
    page_option: str = ""  # the option that picks a page: a number, a cursor or a time
    page_size_option: str = ""
    page_size: int | None = None  # what `fastly.paginate` asks for, unless the snippet chooses
    first_page: int | None = None  # where pages are numbered
    content_type: str = ""
    accept: str = ""
    cases: tuple[Case, ...] = ()
    effect: Effect | None = None  # None for a read
    no_undo: str = ""  # why a write can't be undone
    added: bool = False  # by the overlay: Fastly's client has no such method
    made_of: tuple[str, ...] = ()  # for a method that is no one request: the reads that it can't do without

    @property
    def name(self) -> str:
        return f"{self.api_class}.{self.method}"

    @property
    def uploads(self) -> bool:
        return self.content_type == "multipart/form-data"

    @property
    def global_name(self) -> str:
        return self.api_class[0].lower() + self.api_class[1:]

    @property
    def snippet_name(self) -> str:
        """As a snippet calls it: `serviceApi.listServices`."""
        return f"{self.global_name}.{self.method}"
