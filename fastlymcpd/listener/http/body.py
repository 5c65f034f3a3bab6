"""Reads a request's body, within its limits. Only an identified caller gets this far."""

import asyncio

from aiohttp import HttpVersion11, web
from aiohttp.http_exceptions import HttpProcessingError

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.http import HttpSettings


async def read_body(request: web.BaseRequest, settings: HttpSettings) -> bytes:
    """Raises Refusal."""
    if request.method != "POST":
        raise Refusal(
            Category.METHOD_NOT_ALLOWED, "Send MCP messages by POST. There is no session, and no stream to GET."
        )
    if (request.content_length or 0) > settings.max_body_bytes:
        raise _too_large(settings)
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(Category.MEDIA_TYPE, "Send the body with Content-Type: application/json.")
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Refusal(Category.MEDIA_TYPE, "Send the body uncompressed, with no Content-Encoding.")
    expects_continue = request.headers.get("Expect", "").lower() == "100-continue"
    if expects_continue and request.version == HttpVersion11 and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    try:
        async with asyncio.timeout(settings.body_seconds):
            while chunk := await request.content.readany():
                body += chunk
                if len(body) > settings.max_body_bytes:
                    raise _too_large(settings)
    except TimeoutError:
        raise Refusal(Category.BODY_TIMEOUT, f"The body did not arrive within {settings.body_seconds:g} s.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refusal(Category.HTTP_MALFORMED, "The body's chunks are not valid HTTP/1.1.") from None
    return bytes(body)


def _too_large(settings: HttpSettings) -> Refusal:
    return Refusal(Category.BODY_TOO_LARGE, f"The body is over {settings.max_body_bytes} bytes. Send less at a time.")
