"""Tokens, the customer, the user, and the account's TLS keys."""

from . import paging
from .routing import route
from .state import Token, random_text, timestamp
from .wire import JSON_API, Reply, errors, find, message

PURGE_SCOPES = ("purge_select", "purge_all")


def _show(token):
    shown = {
        "id": token.id,
        "user_id": token.user_id,
        "name": token.name,
        "scope": token.scope,
        "scopes": token.scope.split(),
        "services": list(token.services),
        "expires_at": None if token.expires_at is None else timestamp(token.expires_at),
    }
    return shown | ({"customer_id": token.customer.id} if token.shows_customer else {})


def _live_tokens(call):
    return {token.id: token for token in call.tokens.values() if token.customer is call.customer and not token.revoked}


def _issue(call, user_id, fields):
    token = Token(call.customer, user_id, **{name: fields[name] for name in ("name", "scope") if name in fields})
    call.tokens[token.secret] = token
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
    return Reply(201, _issue(call, None, call.fields.get("attributes", call.fields)))


@route("DELETE", "/tokens/{token_id}")
def revoke_token(call, token_id):
    find(_live_tokens(call), token_id, "Token").revoke()
    return Reply(204)


@route("GET", "/current_customer")
def current_customer(call):
    return {"id": call.customer.id, "name": call.customer.name}


@route("GET", "/current_user")
def current_user(call):
    user_id = call.token.user_id
    if user_id is None:
        raise message(404, "Record not found", "An automation token has no user")
    return {"id": user_id, "customer_id": call.customer.id, "login": f"{user_id}@example.com", "role": "engineer"}


def _show_key(key_id, attributes):
    return {"id": key_id, "type": "tls_private_key", "attributes": {"name": attributes.get("name")}}


@route("GET", "/tls/private_keys")
def list_private_keys(call):
    return paging.by_json_api(call, [_show_key(*entry) for entry in call.customer.private_keys.items()])


@route("POST", "/tls/private_keys")
def create_private_key(call):
    attributes = call.fields.get("data", {}).get("attributes", {})
    if not attributes.get("key"):
        raise errors(400, "Bad request", "data.attributes.key is required")
    key_id = random_text()
    call.customer.private_keys[key_id] = attributes
    return Reply(201, {"data": _show_key(key_id, attributes)}, {"Content-Type": JSON_API})


@route("GET", "/tls/private_keys/{key_id}")
def get_private_key(call, key_id):
    if key_id not in call.customer.private_keys:
        raise errors(404, "Not found", f"No private key has the id '{key_id}'")
    return Reply(200, {"data": _show_key(key_id, call.customer.private_keys[key_id])}, {"Content-Type": JSON_API})
