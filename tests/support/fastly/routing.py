"""The table of endpoints, and what Fastly does round each of them: tokens, scopes and rate limits."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from .state import Token
from .wire import Refusal, Reply, Request, find, message, no_route


@dataclass(frozen=True)
class Route:
    verb: str
    pattern: re.Pattern
    endpoint: Callable
    scopes: frozenset[str]  # a token needs one of them
    metered: bool  # counts against the hourly limit on writes


@dataclass(frozen=True)
class Call:
    """What an endpoint is given, besides the values in its path."""

    request: Request
    token: Token
    tokens: dict[str, Token]

    @property
    def customer(self):
        return self.token.customer

    @property
    def fields(self):
        """The body, which Fastly takes as a form or as JSON."""
        if "json" not in self.request.headers.get("Content-Type", "") or not self.request.body:
            return self.request.form
        try:
            fields = self.request.json
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise message(400, "Bad request", "The body is not a JSON object")
        return fields

    def required(self, name):
        if self.fields.get(name) in (None, ""):
            raise message(400, "Bad request", f"Missing required field '{name}'")
        return self.fields[name]

    def number(self, name, default):
        text = self.request.query.get(name, str(default))
        if not text.isdecimal():
            raise message(400, "Bad request", f"'{name}' must be a whole number")
        return int(text)


ROUTES = []
OK = {"status": "ok"}


def route(verb, template, *, scopes=(), metered=None):
    """`{name}` takes one segment and `{name:regex}` what it says. The first route that fits wins.

    `{service}` reaches the endpoint as a Service, and `{version}` as a Version. An endpoint returns a Reply or JSON.
    """
    pattern = re.compile(re.sub(r"\{(\w+)(?::([^}]+))?\}", lambda m: f"(?P<{m[1]}>{m[2] or '[^/]+'})", template))
    allowed = frozenset({"global", *scopes, *(["global:read"] if verb == "GET" else [])})

    def register(endpoint):
        ROUTES.append(Route(verb, pattern, endpoint, allowed, verb != "GET" if metered is None else metered))
        return endpoint

    return register


def dispatch(request, tokens):
    headers = {}
    try:
        found, values = _match(request)
        token = _authenticate(request, tokens)
        if found.scopes.isdisjoint(token.scope.split()):
            raise _forbidden()
        if found.metered:
            headers = _spend_write(token)
        reply = found.endpoint(Call(request, token, tokens), **_resolve(values, token))
        request.applied = True
    except Refusal as refusal:
        reply = refusal.reply
    if not isinstance(reply, Reply):
        reply = Reply(200, reply)
    return replace(reply, headers=headers | dict(reply.headers))


def rate_limit_headers(remaining):
    next_hour = (int(time.time()) // 3600 + 1) * 3600
    return {"Fastly-RateLimit-Remaining": str(remaining), "Fastly-RateLimit-Reset": str(next_hour)}


def _match(request):
    path = request.path
    for candidate in ROUTES:
        if candidate.verb == request.verb and (match := candidate.pattern.fullmatch(path)):
            return candidate, {name: unquote(value) for name, value in match.groupdict().items()}
    raise no_route()


def _authenticate(request, tokens):
    token = tokens.get(request.token)
    if token is None or token.revoked:
        raise message(401, "Provided credentials are missing or invalid")
    if token.expires_at is not None and token.expires_at <= time.time():
        raise message(401, "Token has expired")
    return token


def _forbidden():
    return message(403, "You are not authorized to perform this action")


def _spend_write(token):
    if token.writes_left == 0:
        refusal = message(429, "You have exceeded your hourly rate limit")
        refusal.reply = replace(refusal.reply, headers=rate_limit_headers(0))
        raise refusal
    token.writes_left -= 1
    return rate_limit_headers(token.writes_left)


def _resolve(values, token):
    if "service" in values:
        service = values["service"] = find(token.customer.services, values["service"], "Service")
        if token.services and service.id not in token.services:
            raise _forbidden()
        if "version" in values:
            values["version"] = service.version(values["version"])
    return values
