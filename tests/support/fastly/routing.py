"""The table of endpoints that are written by hand, and what an endpoint is given."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import parse_qsl

from .state import Token
from .wire import Request, find, message


@dataclass(frozen=True)
class Route:
    endpoint: Callable
    scopes: tuple[str, ...] = ()  # those that reach it besides the global ones


@dataclass(frozen=True)
class EndpointCall:
    """What an endpoint is given, besides the values in its path."""

    request: Request
    token: Token
    tokens: dict[str, Token]

    @property
    def customer(self):
        return self.token.customer

    def service(self, service_id):
        service = find(self.customer.services, service_id, "Service")
        if self.token.services and service.id not in self.token.services:
            raise forbidden()
        return service

    @cached_property
    def fields(self):
        """The body, which Fastly takes as a form or as JSON."""
        labelled = "json" in self.request.headers.get("Content-Type", "")
        if not self.request.body or not (labelled or self.request.body.startswith(b"{")):
            return _nested_form(self.request.body.decode(errors="replace"))
        try:
            fields = {} if self.request.body == b"null" else self.request.json
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise message(400, "Bad request", "The body is not a JSON object")
        return fields

    def required(self, name):
        if self.fields.get(name) in (None, ""):
            raise message(400, "Bad request", f"Missing required field '{name}'")
        return self.fields[name]

    def batch(self, name, limit=1000):
        entries = self.fields.get(name)
        if not isinstance(entries, list) or len(entries) > limit or not all(isinstance(e, dict) for e in entries):
            raise message(400, "Bad request", f"'{name}' must be a list of up to {limit} objects")
        return entries

    def flag(self, name):
        return self.request.query.get(name) in ("true", "1")

    def number(self, name, default):
        text = self.request.query.get(name, str(default))
        if not text.isdecimal():
            raise message(400, "Bad request", f"'{name}' must be a whole number")
        return int(text)


ROUTES = defaultdict(list)  # by verb, each a pattern and its Route
OK = {"status": "ok"}


def route(verb, template, *, scopes=()):
    """`{name}` takes one segment and `{name:regex}` what it says. The first route that fits wins.

    `{service}` reaches the endpoint as a Service, and `{version}` as a Version. An endpoint returns a Reply or JSON.
    """
    pattern = re.compile(re.sub(r"\{(\w+)(?::([^}]+))?\}", lambda m: f"(?P<{m[1]}>{m[2] or '[^/]+'})", template))

    def register(endpoint):
        ROUTES[verb].append((pattern, Route(endpoint, tuple(scopes))))
        return endpoint

    return register


def rate_limit_headers(remaining):
    next_hour = (int(time.time()) // 3600 + 1) * 3600
    return {"Fastly-RateLimit-Remaining": str(remaining), "Fastly-RateLimit-Reset": str(next_hour)}


def forbidden():
    return message(403, "You are not authorized to perform this action")


def _nested_form(text):
    """Reads `a[]=1`, a repeated name and `a[b]=1` as a list, a list and an object."""
    fields = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if nested := re.fullmatch(r"(\w+)\[(\w+)\]", name):
            fields.setdefault(nested[1], {})[nested[2]] = value
        elif name.endswith("[]") or name in fields:
            earlier = fields.get(name.removesuffix("[]"), [])
            fields[name.removesuffix("[]")] = [*(earlier if isinstance(earlier, list) else [earlier]), value]
        else:
            fields[name] = value
    return fields
