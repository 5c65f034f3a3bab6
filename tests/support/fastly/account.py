"""Tokens, the customer and the current user."""

import time
from datetime import datetime

from . import paging
from .kinds import kind_at
from .routing import OK, route
from .state import Token
from .wire import Reply, find, message, timestamp

PURGE_SCOPES = ("purge_select", "purge_all")


def _show(token):
    shown = {
        "id": token.id,
        "user_id": token.user_id,
        "name": token.name,
        "scope": token.scope,
        "scopes": token.scope.split(),
        "services": list(token.services),
        "service_id": next(iter(token.services), None),
        "created_at": token.created_at,
        **dict.fromkeys(("last_used_at", "sudo_expires_at", "ip", "user_agent")),
        "expires_at": None if token.expires_at is None else timestamp(token.expires_at),
    }
    if token.user_id is None:
        shown |= {"role": token.role, "tls_access": False}
    return shown | ({"customer_id": token.customer.id} if token.shows_customer else {})


def _live_tokens(call):
    return {token.id: token for token in call.tokens.values() if token.customer is call.customer and not token.revoked}


def _issue(call, user_id, fields):
    given = {name: fields[name] for name in ("name", "scope", "role") if name in fields}
    try:
        expiry = datetime.fromisoformat(fields["expires_at"]).timestamp() if fields.get("expires_at") else None
    except ValueError:
        raise message(400, "Bad request", "'expires_at' is not a date") from None
    token = Token(call.customer, user_id, services=tuple(fields.get("services") or ()), expires_at=expiry, **given)
    call.tokens[token.secret] = token
    call.customer.issued_tokens.append(token)
    return _show(token) | {"access_token": token.secret}


@route("GET", "/tokens/self", scopes=PURGE_SCOPES)
def current_token(call):
    return _show(call.token)


@route("DELETE", "/tokens/self", scopes=("global:read", *PURGE_SCOPES))
def revoke_current_token(call):
    call.token.revoke()
    return Reply(204)


@route("GET", "/tokens")
def list_tokens(call):
    return [_show(token) for token in _live_tokens(call).values() if token.user_id == call.token.user_id]


@route("POST", "/tokens")
def create_token(call):
    return _issue(call, call.token.user_id, call.fields)


@route("POST", "/automation-tokens")
def create_automation_token(call):
    created = _issue(call, None, call.fields.get("attributes", call.fields))
    return created | {"expires_at": created["expires_at"] or ""}


@route("GET", "/automation-tokens")
def list_automation_tokens(call):
    return paging.by_page(call, [_show(token) for token in _live_tokens(call).values() if token.user_id is None])


@route("GET", "/customer/{customer_id}/tokens")
def list_customer_tokens(call, customer_id):
    get_customer(call, customer_id)
    return [_show(token) for token in _live_tokens(call).values()]


@route("GET", "/(?:automation-)?tokens/{token_id}")
def get_token(call, token_id):
    return _show(find(_live_tokens(call), token_id, "Token"))


@route("DELETE", "/tokens")
def revoke_tokens(call):
    for token in [find(_live_tokens(call), entry.get("id"), "Token") for entry in call.batch("data")]:
        token.revoke()
    return Reply(204)


@route("POST", "/sudo")
def sudo(call):
    return {"expiry_time": timestamp(time.time() + 300)}


@route("DELETE", "/(?:automation-)?tokens/{token_id}")
def revoke_token(call, token_id):
    find(_live_tokens(call), token_id, "Token").revoke()
    return Reply(204)


@route("GET", "/current_customer")
def current_customer(call):
    return call.customer.records["/customer"].get("", {}) | {"id": call.customer.id, "name": call.customer.name}


@route("GET", "/customer/{customer_id}")
def get_customer(call, customer_id):
    return find({call.customer.id: current_customer(call)}, customer_id, "Customer")


@route("PUT", "/customer/{customer_id}")
def update_customer(call, customer_id):
    get_customer(call, customer_id)
    kind = kind_at("/customer")
    fields = kind.accept(call.fields)
    fields |= {name: value == "1" for name, value in fields.items() if kind.types.get(name) == "Boolean"}
    call.customer.name = fields.pop("name", call.customer.name)
    call.customer.records["/customer"].setdefault("", {}).update(fields)
    return current_customer(call)


@route("DELETE", "/customer/{customer_id}")
def delete_customer(call, customer_id):
    get_customer(call, customer_id)
    for token in _live_tokens(call).values():
        token.revoke()
    return OK


@route("GET", "/current_user")
def current_user(call):
    user_id = call.token.user_id
    if user_id is None:
        raise message(404, "Record not found", "An automation token has no user")
    known = {"id": user_id, "customer_id": call.customer.id, "login": f"{user_id}@example.com", "role": call.token.role}
    return kind_at("/user").new(known | {"name": "Example User"})
