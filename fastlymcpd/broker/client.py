"""The HTTP client: one attempt at one request, to one of Fastly's two origins."""

import asyncio
import io
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from fastlymcpd import __version__
from fastlymcpd.broker.files.upload import UploadBody
from fastlymcpd.broker.request.call import Request
from fastlymcpd.catalog.model import Origin
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.base import ConfigError
from fastlymcpd.resources.budget import SMALL_BYTES, Hold

CONNECT_SECONDS = 10
# Short, because a write on a connection that the far end is just closing has an unknown outcome.
KEEP_ALIVE_SECONDS = 15
# Small, because every response that waits for room in the budget fills its buffer meanwhile.
READ_BUFFER_BYTES = 32 * 1024
# OpenSSL's X509_V_ERR_ codes for a chain that leads to no trusted CA.
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    reason: str
    headers: Mapping[str, str]  # names in lower case; a repeated header is joined with commas
    body: bytes = field(repr=False)


class TransportError(Exception):
    """No whole response came. The message is ours alone: aiohttp's can quote a reply or the proxy's password."""

    def __init__(self, message: str, *, status: int | None = None, transient: bool = True) -> None:
        super().__init__(message)
        self.status = status  # if the head of the response arrived
        self.transient = transient  # whether another attempt could end otherwise


class Stalled(TransportError):
    def __init__(self, status: int | None) -> None:
        super().__init__("no answer came in time", status=status)


class ResponseTooLarge(TransportError):
    def __init__(self, max_bytes: int, status: int) -> None:
        super().__init__(f"the response is larger than {max_bytes} bytes", status=status, transient=False)


class _Clock:
    """The limits on one attempt's whole time and on each silence within it.

    aiohttp's `sock_read` is not used: after a large reply its timer can stay on the pooled connection, and fail the
    next request.
    """

    def __init__(self, seconds: float, stall_seconds: float | None) -> None:
        self._now = asyncio.get_running_loop().time
        self._end = self._now() + seconds
        self._stall_seconds = seconds if stall_seconds is None else stall_seconds
        self.timeout = asyncio.timeout(min(seconds, self._stall_seconds))

    def restart(self) -> None:
        """Something has arrived, or a piece of an upload has left."""
        self._expire_at(min(self._end, self._now() + self._stall_seconds))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._expire_at(None)
        began = self._now()
        yield
        self._end += self._now() - began
        self.restart()

    def _expire_at(self, when: float | None) -> None:
        if not self.timeout.expired():
            self.timeout.reschedule(when)


class FastlyClient:
    """One pool of kept-alive connections, shared by every caller. It follows no redirect and keeps no cookie."""

    _http: aiohttp.ClientSession

    def __init__(self, settings: ApiSettings) -> None:
        self._origins = {Origin.API: settings.url, Origin.REALTIME: settings.realtime_url}
        self._proxies = {origin: proxy_for(URL(url)) for origin, url in self._origins.items()}
        self.tls = tls_context(settings)

    async def __aenter__(self) -> Self:
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(_report_sent)
        self._http = aiohttp.ClientSession(
            # Admission and api.max_concurrent_calls bound the connections. A limit here would let one caller's slow
            # calls hold up another's.
            connector=aiohttp.TCPConnector(limit=0, ssl=self.tls, keepalive_timeout=KEEP_ALIVE_SECONDS),
            headers={"User-Agent": f"fastlymcpd/{__version__}", "Accept-Encoding": "gzip"},
            skip_auto_headers=("Accept", "Content-Type"),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=READ_BUFFER_BYTES,
            middlewares=(_only_once,),
            trace_configs=[trace],
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def send(
        self,
        request: Request,
        token: str,
        *,
        timeout_seconds: float,
        max_bytes: int,
        stall_seconds: float | None = None,
        on_sent: Callable[[], None] | None = None,
        hold: Hold | None = None,
        upload: UploadBody | None = None,
    ) -> Response:
        """Raises TransportError. Until `on_sent` is called, no byte of the request has left.

        The body is read once `hold` has room for it. That wait does not count towards `timeout_seconds`.
        With an `upload`, whose time depends on its size, `timeout_seconds` limits each silence.
        """
        if not (token.isascii() and token.isprintable()):
            raise TransportError("the API token has a character that no header can carry", transient=False)
        status = None
        headers = {**request.headers, "Fastly-Key": token}
        body: AsyncIterator[bytes] | io.BytesIO | bytes | None
        if upload:
            clock = _Clock(timeout_seconds + upload.seconds, timeout_seconds)
            body, headers["Content-Length"] = _with_progress(upload, clock), str(upload.size)
        else:
            clock = _Clock(timeout_seconds, stall_seconds)
            # aiohttp sends a stream in pieces, and bytes in one go.
            body = io.BytesIO(request.body) if request.body and len(request.body) > SMALL_BYTES else request.body
        try:
            async with (
                clock.timeout,
                self._http.request(
                    request.verb,
                    URL(self._origins[request.origin] + request.target, encoded=True),
                    headers=headers,
                    data=body,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
                    proxy=self._proxies[request.origin],
                    trace_request_ctx={"on_sent": on_sent},
                ) as response,
            ):
                status = response.status
                clock.restart()
                content = await _read(response, max_bytes, hold, clock)
                return Response(status, response.reason or "", _headers(response), content)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _explain(error, status) from None


async def _with_progress(upload: UploadBody, clock: _Clock) -> AsyncIterator[bytes]:
    async for chunk in upload:
        yield chunk
        clock.restart()


async def _only_once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp sends a GET, PUT or DELETE again when the connection drops. It does not for an error of ours."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _explain(error, None) from None


async def _report_sent(_session: aiohttp.ClientSession, context: SimpleNamespace, _params: object) -> None:
    if on_sent := context.trace_request_ctx["on_sent"]:
        on_sent()


def _headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}


async def _read(response: aiohttp.ClientResponse, max_bytes: int, hold: Hold | None, clock: _Clock) -> bytes:
    """aiohttp inflates a piece at a time as we read, so counting here stops a compression bomb too."""
    body = io.BytesIO()

    async def read_past(size: int) -> bool:
        """False if the body ends first."""
        while body.tell() <= size and (chunk := await response.content.readany()):
            body.write(chunk)
            clock.restart()
        if body.tell() > max_bytes:
            response.close()
            raise ResponseTooLarge(max_bytes, response.status)
        return body.tell() > size

    async def reserve(size: int) -> None:
        if hold:
            with clock.paused():
                await hold.reserve(size)

    if await read_past(min(SMALL_BYTES, max_bytes)):
        # All that it may come to is reserved at once. Replies that each held a part could wait for each other forever.
        announced = None if "Content-Encoding" in response.headers else response.content_length
        await reserve(min(announced or max_bytes, max_bytes))
        await read_past(max_bytes)
    else:
        await reserve(body.tell())
    return body.getvalue()


def _explain(error: Exception, status: int | None) -> TransportError:
    match error:
        case aiohttp.ClientSSLError():
            return TransportError(explain_tls(error), transient=False)
        case aiohttp.ClientHttpProxyError():
            return TransportError(f"the proxy answered {error.status}", transient=error.status >= 500)
        case aiohttp.ClientProxyConnectionError():
            return TransportError("the proxy in HTTPS_PROXY could not be reached")
        case aiohttp.ClientConnectorDNSError():
            return TransportError("the API's host name could not be resolved")
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return TransportError("no connection to the API could be made")
        case TimeoutError():
            return Stalled(status)
        case _:
            return TransportError("the connection was dropped, or the response was malformed", status=status)


def explain_tls(error: aiohttp.ClientSSLError) -> str:
    """In OpenSSL's words, which quote nothing that the other side sent."""
    cause = error.certificate_error if isinstance(error, aiohttp.ClientConnectorCertificateError) else error.os_error
    if isinstance(cause, ssl.SSLCertVerificationError):
        advice = " (a private CA goes in api.ca_file)" if cause.verify_code in _UNKNOWN_ISSUER else ""
        return f"the TLS certificate is not trusted: {cause.verify_message.removesuffix('.')}{advice}"
    return f"TLS failed: {getattr(cause, 'reason', None) or 'the handshake was cut short'}"


def proxy_for(origin: URL) -> URL | None:
    """Read here because aiohttp's own `trust_env` also reads ~/.netrc. Plain HTTP, loopback only, is never proxied."""
    proxy = getproxies().get("https")
    if not proxy or origin.scheme != "https" or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    problem = ConfigError("HTTPS_PROXY must be a URL such as http://proxy.example.com:3128")
    try:
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host:
        raise problem
    return url


def tls_context(settings: ApiSettings) -> ssl.SSLContext:
    """For outgoing connections. It trusts the host's CAs and those that the operator adds."""
    # The variable is how fastly/mcp is given a private CA.
    named = {"api.ca_file": settings.ca_file, "NODE_EXTRA_CA_CERTS": os.environ.get("NODE_EXTRA_CA_CERTS")}
    context = ssl.create_default_context()
    # Python 3.13 turns this on. It rejects a CA with no key usage extension, as `openssl req -x509` makes them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for name, file in named.items():
        try:
            if file:
                context.load_verify_locations(file)
        except OSError as error:
            raise ConfigError(f"{name}: {file} must be a readable PEM file: {error.strerror}") from None
    return context
