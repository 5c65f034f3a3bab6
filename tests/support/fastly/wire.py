"""What crosses the wire: a request as it arrived, a reply, and Fastly's shapes of error."""

import json
import random
import string
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from gzip import compress
from urllib.parse import parse_qsl

JSON_API = "application/vnd.api+json"
_RANDOM = random.Random()  # its own, so that a test that seeds the shared one gets no id twice


def random_text(length=22):
    """Fastly's ids have 22 letters and digits, and its tokens 32."""
    return "".join(_RANDOM.choices(string.ascii_letters + string.digits, k=length))


def timestamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@dataclass
class Request:
    verb: str
    target: str  # the path and the query, exactly as sent
    headers: Mapping[str, str]  # in any case; `getall` gives repeats
    body: bytes
    client_port: int  # tells connections apart
    arrived_at: float = field(default_factory=time.monotonic)
    answered_at: float | None = None
    status: int | None = None  # None until a reply starts, and for ever after a reset
    applied: bool = False  # an endpoint accepted it, whether or not the client was told

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def token(self):
        return self.headers.get("Fastly-Key")

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)

    def matches(self, verb=None, path=None, token=None):
        """`path` is a glob; `token` is a Token or its secret. What is left out matches anything."""
        return (
            verb in (None, self.verb)
            and (path is None or fnmatchcase(self.path, path))
            and getattr(token, "secret", token) in (None, self.token)
        )


@dataclass(frozen=True)
class Reply:
    """Bytes and text are sent as they are, with no Content-Type; None is no body; anything else is sent as JSON.

    A header whose value is None is left out.
    """

    status: int = 200
    body: object = None
    headers: Mapping[str, str | None] = field(default_factory=dict)
    gzip: bool = False

    def encode(self):
        headers = {}
        if isinstance(self.body, str):
            body = self.body.encode()
        elif isinstance(self.body, bytes | None):
            body = self.body or b""
        else:
            body = json.dumps(self.body, separators=(",", ":"), ensure_ascii=False).encode()
            headers["Content-Type"] = "application/json"
        if self.gzip:
            body = compress(body)
            headers["Content-Encoding"] = "gzip"
        given = {name.lower() for name in self.headers}
        headers = {name: value for name, value in headers.items() if name.lower() not in given} | dict(self.headers)
        return {name: value for name, value in headers.items() if value is not None}, body

    async def act(self, exchange):
        return await exchange.send(self)


class Refusal(Exception):
    """Raised by an endpoint to answer with an error."""

    def __init__(self, status, body=None, content_type="application/json"):
        self.reply = Reply(status, body, {"Content-Type": None if body is None else content_type})


def message(status, msg, detail=None):
    return Refusal(status, {"msg": msg} | ({"detail": detail} if detail else {}))


def problem(status, title, detail):
    return Refusal(status, {"title": title, "detail": detail, "status": status}, "application/problem+json")


def errors(status, title, detail):
    return Refusal(status, {"errors": [{"title": title, "detail": detail}]}, JSON_API)


def no_route():
    return Refusal(404, "<html><body><h1>Not Found</h1></body></html>", "text/html")


def find(records, key, what):
    if key not in records:
        raise message(404, "Record not found", f"Couldn't find {what} '{key}'")
    return records[key]
