"""The checks that each HTTP request must pass, in order. The first one that fails gives the response."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from aiohttp import web

from fastlymcpd.audit.events import Attribution, McpRequest, Probe, RequestRejected
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.access_tokens import METADATA_PATH, metadata_path, resource_metadata
from fastlymcpd.auth.address import ClientAddress, Proxies
from fastlymcpd.auth.buckets import Clock
from fastlymcpd.auth.callers import Callers, RequestContext
from fastlymcpd.auth.headers import DeploymentTokens, wants_read_only
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.caller import ClientInfo, attribution_of
from fastlymcpd.config.http import HEALTH_PATH, READY_PATH, HttpSettings
from fastlymcpd.config.identity import IdentitySettings
from fastlymcpd.listener.client_info import http_client_info
from fastlymcpd.listener.faults import report_fault
from fastlymcpd.listener.http.body import read_body
from fastlymcpd.listener.http.bridge import Bridge
from fastlymcpd.listener.http.change_routes import ChangeRoute, ChangeRoutes
from fastlymcpd.listener.http.errors import error_response, refusal_response
from fastlymcpd.listener.http.hosts import Hosts
from fastlymcpd.listener.http.rejections import Rejections
from fastlymcpd.listener.http.sessions import software_of_session
from fastlymcpd.listener.http.target import Target, parse_target
from fastlymcpd.listener.message import Message, parse_message
from fastlymcpd.listener.probes import PROBE_MESSAGE, PROBED_TOOL, Indicator, probe_in_target

CLIENT_CLOSED_STATUS = 499  # as nginx logs it

_NO_OAUTH = "This server has no OAuth. Send a Fastly API token in the Fastly-Key header."
_KEYS_ONLY = "This server has no OAuth. Send a key from its operator as Authorization: Bearer KEY."


class _Attempt:
    """What is known of a request so far."""

    def __init__(self, source: ClientAddress, probe: Indicator | None, started: float) -> None:
        self.id = str(uuid.uuid4())
        self.source = source
        self.probe = probe
        self.started = started
        self.token_id: str | None = None
        self.attribution: Attribution | None = None
        self.response_headers = {
            "Cache-Control": "no-store, no-transform",
            "Server": "fastlymcpd",
            "X-Request-Id": self.id,
        }


@dataclass(kw_only=True)
class Guards:
    settings: HttpSettings
    hosts: Hosts
    proxies: Proxies
    deployment_tokens: DeploymentTokens
    callers: Callers
    identity: IdentitySettings
    bridge: Bridge
    change_routes: ChangeRoutes
    audit: AuditLog
    rejections: Rejections
    clock: Clock
    why_not_ready: Callable[[], str | None]
    in_flight: int = field(default=0, init=False)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        attempt = _Attempt(
            self.proxies.peer(request.protocol.peername), probe_in_target(request.raw_path), self.clock()
        )
        try:
            response = await self._route(request, attempt)
        except Refusal as refusal:
            if request.headers.get("Mcp-Name") == PROBED_TOOL:
                attempt.probe = attempt.probe or "fastly_cli_tool"
            if attempt.attribution is None:
                attempt.attribution = attribution_of(refusal.principal, http_client_info(request.headers))
            self._record_refusal(attempt, refusal.category)
            response = refusal_response(refusal)
        except Exception as error:
            response = error_response(500, 500, report_fault(self.audit, attempt.id, error))
        if not response.prepared:
            response.headers.update(attempt.response_headers)
        return response

    def refuse_unparsed(self, refusal: Refusal, peername: object, request_line: str) -> web.Response:
        attempt = _Attempt(self.proxies.peer(peername), probe_in_target(request_line), self.clock())
        self._record_refusal(attempt, refusal.category)
        response = refusal_response(refusal)
        response.headers.update(attempt.response_headers)
        return response

    async def _route(self, request: web.BaseRequest, attempt: _Attempt) -> web.StreamResponse:
        # Find the client first, so that every refusal can name it. A bad X-Forwarded-For is refused later.
        with suppress(Refusal):
            attempt.source = self._client(request)
        if attempt.probe:
            raise Refusal(Category.PROBE, PROBE_MESSAGE)
        target = parse_target(request.method, request.raw_path)
        attempt.response_headers |= self.hosts.cors_headers(request.headers.getall("Origin", ()))
        if request.method == "OPTIONS":
            return web.Response(status=204)
        if request.method in ("GET", "HEAD") and target.path in (HEALTH_PATH, READY_PATH):
            problem = self.why_not_ready() if target.path == READY_PATH else None
            return web.Response(status=503 if problem else 200, text=problem or "ok")
        self.hosts.check_host(target.authority or request.headers.get("Host", ""))
        if self.in_flight >= self.settings.max_in_flight:
            raise Refusal(Category.SERVER_BUSY, "The server is busy. Try again in a second.", retry_after_seconds=1)
        self.in_flight += 1
        try:
            return await self._admit(request, target, attempt)
        finally:
            self.in_flight -= 1

    async def _admit(self, request: web.BaseRequest, target: Target, attempt: _Attempt) -> web.StreamResponse:
        source = self._client(request)
        self.callers.charge(request.headers, source)
        is_mcp = target.path.removesuffix("/") == self.settings.path.removesuffix("/")
        if target.is_oauth and not is_mcp:
            return self._answer_discovery(request, target, attempt)
        needs_token = self.callers.needs_deployment_token(request.headers)
        token_name = self.deployment_tokens.check(request.headers) if needs_token else None
        route = None if is_mcp else ChangeRoute.match(target.path)
        if not is_mcp and not route:
            raise Refusal(Category.NOT_FOUND, f"Nothing is here. The MCP endpoint is {self.settings.path}.")
        read_only = wants_read_only(request.headers)
        async with self.callers.authenticate(attempt.id, request.headers, source) as context:
            attempt.token_id = context.caller.principal.token_id
            if token_name:
                context = replace(context, deployment_token_name=token_name)
            if read_only:
                context = replace(context, caller=replace(context.caller, read_only=True))
            return await self._serve(request, route, context, attempt)

    def _answer_discovery(self, request: web.BaseRequest, target: Target, attempt: _Attempt) -> web.Response:
        if oidc := self.identity.oidc:
            paths = (METADATA_PATH, metadata_path(oidc), METADATA_PATH + self.settings.path.rstrip("/"))
            if request.method in ("GET", "HEAD") and target.path.removesuffix("/") in paths:
                return web.json_response(resource_metadata(oidc))
            why = f"This server issues no tokens. Its authorization server is {oidc.issuer}."
        else:
            why = _KEYS_ONLY if self.identity.grants else _NO_OAUTH
        # Answer in OAuth's error format and before any 401, or the client shows a parse error instead.
        self._record_refusal(attempt, Category.NOT_FOUND)
        return web.json_response({"error": "not_found", "error_description": why}, status=404)

    async def _serve(
        self, request: web.BaseRequest, route: ChangeRoute | None, context: RequestContext, attempt: _Attempt
    ) -> web.StreamResponse:
        message: Message | None = None
        status = 500
        software = software_of_session(request.headers)
        context = _with_client(context, attempt, http_client_info(request.headers, software))
        try:
            response: web.StreamResponse
            if route:
                response = await self.change_routes.answer(request, route, context.caller)
            else:
                message = parse_message(await read_body(request, self.settings))
                if message.software or message.traceparent:
                    client = http_client_info(request.headers, message.software or software, message.traceparent)
                    context = _with_client(context, attempt, client)
                if message.tool == PROBED_TOOL:
                    self._record_refusal(attempt, Category.PROBE)  # the MCP layer refuses it, as any unknown tool
                response = await self.bridge.answer(request, message, context, attempt.response_headers)
            status = response.status
            return response
        except Refusal as refusal:
            status = refusal.category.status
            raise
        except (asyncio.CancelledError, ConnectionError):  # ConnectionError is a hang-up during the body
            status = CLIENT_CLOSED_STATUS
            raise asyncio.CancelledError from None
        finally:
            record = _mcp_request(context, message, status, self.clock() - attempt.started)
            self.audit.emit(replace(record, method=f"changes/{route.action}") if route else record)

    def _client(self, request: web.BaseRequest) -> ClientAddress:
        return self.proxies.client(request.protocol.peername, request.headers.getall("X-Forwarded-For", ()))

    def _record_refusal(self, attempt: _Attempt, category: Category) -> None:
        request_id, ip = attempt.id, attempt.source.ip
        if attempt.probe or category is Category.PROBE:
            indicator = attempt.probe or "fastly_cli_tool"
            self.rejections.record(
                Probe(
                    request_id=request_id,
                    source_ip=ip,
                    token_id=attempt.token_id,
                    indicator=indicator,
                    attribution=attempt.attribution,
                )
            )
        else:
            self.rejections.record(
                RequestRejected(
                    request_id=request_id,
                    source_ip=ip,
                    status=category.status,
                    category=category.value,
                    attribution=attempt.attribution,
                )
            )


def _with_client(context: RequestContext, attempt: _Attempt, client: ClientInfo) -> RequestContext:
    """Also tells the attempt, for the record of a later refusal."""
    caller = replace(context.caller, client=client)
    attempt.attribution = caller.attribution
    return replace(context, caller=caller)


def _mcp_request(context: RequestContext, message: Message | None, status: int, seconds: float) -> McpRequest:
    return McpRequest(
        request_id=context.caller.request_id,
        source_ip=context.source_ip,
        token_id=context.caller.principal.token_id,
        user_id=context.caller.principal.user_id,
        customer_id=context.caller.principal.customer_id,
        attribution=context.caller.attribution,
        era=message.era if message else None,
        method=message.audited_method if message else None,
        tool=message.audited_tool if message else None,
        deployment_token_name=context.deployment_token_name,
        validation_cache=context.cache_use,
        status=status,
        outcome="disconnected" if status == CLIENT_CLOSED_STATUS else "completed",
        duration_ms=round(seconds * 1000),
    )
