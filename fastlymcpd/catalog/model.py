"""What is known about one operation of the Fastly API."""

from dataclasses import dataclass
from enum import StrEnum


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
    unavailable: str = ""  # why it can't be called from a snippet, and what to use

    @property
    def name(self) -> str:
        return f"{self.api_class}.{self.method}"

    @property
    def global_name(self) -> str:
        return self.api_class[0].lower() + self.api_class[1:]
