"""HTTP error responses, with a JSON-RPC error as their body."""

from aiohttp import web

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.listener.message import MessageRefusal
from fastlymcpd.tools.result import encode


def refusal_response(refusal: Refusal) -> web.Response:
    ids, data = (refusal.ids, refusal.data) if isinstance(refusal, MessageRefusal) else ((), None)
    request_id = ids[0] if len(ids) == 1 else None
    response = error_response(refusal.category.status, refusal.category.code, str(refusal), request_id, data)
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


def error_response(
    status: int, code: int, message: str, request_id: str | int | None = None, data: object = None
) -> web.Response:
    error = {"code": code, "message": message} | ({"data": data} if data else {})
    body = {"jsonrpc": "2.0", "error": error, "id": request_id}
    response = web.json_response(text=encode(body).decode(), status=status)
    response.force_close()
    return response
