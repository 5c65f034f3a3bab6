"""Finds a request's endpoint, and does what Fastly does round each: tokens, scopes and rate limits."""

import re
import time
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from . import account, actions, items, products, resources, services, stores, traffic  # noqa: F401 (they add routes)
from .kinds import match
from .records import serve
from .routing import ROUTES, EndpointCall, Route, forbidden, rate_limit_headers
from .wire import Refusal, Reply, message, no_route

# Fastly's CLI reads this from the accounts host, with no token, before every command.
SIGN_IN_METADATA = "/realms/fastly/.well-known/openid-configuration"
# Writes that do not count against the hourly limit.
UNMETERED = re.compile(
    r"/(purge|ngwaf|dns|enabled-products|resources/stores/(kv|secret))(/|$)|/service/[^/]+/purge(/|$)"
)


def dispatch(request, tokens):
    if request.path == SIGN_IN_METADATA:
        return Reply(200, {})
    headers = {}
    try:
        found, values = _match(request)
        token = _authenticate(request, tokens)
        scopes = {"global", *found.scopes, *(["global:read"] if request.verb == "GET" else [])}
        if scopes.isdisjoint(token.scope.split()):
            raise forbidden()
        if request.verb != "GET" and not UNMETERED.match(request.path):
            headers = _spend_write(token)
        call = EndpointCall(request, token, tokens)
        reply = found.endpoint(call, **_resolve(call, values))
        request.applied = True
    except Refusal as refusal:
        reply = refusal.reply
    if not isinstance(reply, Reply):
        reply = Reply(200, reply)
    return replace(reply, headers=headers | dict(reply.headers))


def _match(request):
    path = request.path
    for pattern, candidate in ROUTES[request.verb]:
        if found := pattern.fullmatch(path):
            return candidate, {name: unquote(value) for name, value in found.groupdict("").items()}
    if request.verb != "HEAD" and (operation := match(request.verb, path)):
        return Route(partial(serve, operation)), {}
    raise no_route()


def _authenticate(request, tokens):
    token = tokens.get(request.token)
    if token is None or token.revoked:
        raise message(401, "Provided credentials are missing or invalid")
    if token.expires_at is not None and token.expires_at <= time.time():
        raise message(401, "Token has expired")
    return token


def _spend_write(token):
    if token.writes_left == 0:
        refusal = message(429, "You have exceeded your hourly rate limit")
        refusal.reply = replace(refusal.reply, headers=rate_limit_headers(0))
        raise refusal
    token.writes_left -= 1
    return rate_limit_headers(token.writes_left)


def _resolve(call, values):
    if "service" in values:
        service = values["service"] = call.service(values["service"])
        if "version" in values:
            values["version"] = service.version(values["version"])
    return values
