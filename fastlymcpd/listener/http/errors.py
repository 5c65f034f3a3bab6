"""HTTP error responses, with a JSON-RPC error as their body."""

from aiohttp import web

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.tools.result import encode


def refusal_response(refusal: Refusal) -> web.Response:
    response = error_response(refusal.category.status, refusal.category.code, str(refusal))
    if refusal.retry_after_seconds is not None:
        response.headers["Retry-After"] = str(refusal.retry_after_seconds)
    if refusal.challenge:
        response.headers["WWW-Authenticate"] = refusal.challenge
    elif refusal.category.status == 401:
        scheme = "Bearer" if refusal.category is Category.DEPLOYMENT_TOKEN else "FastlyKey"
        response.headers["WWW-Authenticate"] = scheme
    if refusal.category is Category.METHOD_NOT_ALLOWED:
        response.headers["Allow"] = refusal.allow
    return response


def error_response(status: int, code: int, message: str) -> web.Response:
    body = {"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": None}
    response = web.json_response(text=encode(body).decode(), status=status)
    response.force_close()
    return response
