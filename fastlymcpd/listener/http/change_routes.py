"""The routes with which a person reads, approves and rejects a change from another machine.

    GET  /changes/ID           the change as `review_view` gives it, which includes `digest`
    POST /changes/ID/approve   takes {"digest": "..."}, and gives the same
    POST /changes/ID/reject    needs no body, and gives the same

A refusal has the same body as any other of this server's.
"""

import asyncio
import re
from dataclasses import dataclass
from typing import Self

from aiohttp import web
from pydantic import BaseModel, ValidationError

from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.gate import find_block
from fastlymcpd.broker.policy import Policy
from fastlymcpd.changes.approval import Approvals, NotAllowed, UnknownChange
from fastlymcpd.changes.history import ChangeError, actor_of
from fastlymcpd.changes.model import Change
from fastlymcpd.changes.store import StoreError
from fastlymcpd.changes.view import review_view
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.listener.http.body import read_body
from fastlymcpd.tools.result import encode

_PATH = re.compile(r"/changes/(?P<id>[^/]+)(?:/(?P<action>approve|reject))?/?")
_CATEGORIES = {UnknownChange: Category.CHANGE_UNKNOWN, NotAllowed: Category.APPROVAL_FORBIDDEN}


@dataclass(frozen=True, slots=True)
class ChangeRoute:
    change_id: str
    action: str  # show, approve or reject

    @classmethod
    def match(cls, path: str) -> Self | None:
        found = _PATH.fullmatch(path)
        return cls(found["id"], found["action"] or "show") if found else None


class _ApproveBody(BaseModel):
    digest: str


class ChangeRoutes:
    def __init__(
        self,
        approvals: Approvals,
        policy: Policy,
        own_token: OwnToken | None,
        settings: HttpSettings,
        controls: Controls,
    ) -> None:
        self._approvals = approvals
        self._policy = policy
        self._own_token = own_token
        self._settings = settings
        self._controls = controls

    async def answer(self, request: web.BaseRequest, route: ChangeRoute, caller: Caller) -> web.Response:
        """Raises Refusal."""
        verb = "GET" if route.action == "show" else "POST"
        if request.method != verb:
            raise Refusal(Category.METHOD_NOT_ALLOWED, f"This path takes only {verb}.", allow=verb)
        if self._own_token:
            caller = await self._own_token.identify(caller)
        try:
            change = await self._act(request, route, caller)
        except ChangeError as error:
            category = _CATEGORIES.get(type(error), Category.CHANGE_CONFLICT)
            raise Refusal(category, f"{error} {error.hint}".strip()) from None
        except StoreError as error:
            raise Refusal(Category.STORE_UNAVAILABLE, str(error)) from None
        body = await asyncio.to_thread(lambda: encode(review_view(change)))
        return web.Response(body=body, content_type="application/json")

    async def _act(self, request: web.BaseRequest, route: ChangeRoute, caller: Caller) -> Change:
        digest = await self._digest(request) if route.action == "approve" else ""
        if block := find_block(self._controls, caller.principal):
            raise NotAllowed(f"There is a {block}.")
        # A listener that drains still gets slow bodies, and a last request on each connection.
        if (newer := self._policy.successor) and (why := newer.revocation(caller)):
            raise NotAllowed(f"Since a reload, {why}.")
        actor = actor_of(caller)
        if route.action == "show":
            return await self._approvals.find(actor, route.change_id)
        if route.action == "reject":
            return await self._approvals.reject(actor, route.change_id, caller)
        self._refuse_read_only(caller, await self._approvals.find(actor, route.change_id))
        return await self._approvals.approve(actor, route.change_id, digest, caller)

    async def _digest(self, request: web.BaseRequest) -> str:
        try:
            return _ApproveBody.model_validate_json(await read_body(request, self._settings)).digest
        except ValidationError:
            advice = 'The body must be {"digest": "..."}, with the digest that GET /changes/ID gave.'
            raise Refusal(Category.MESSAGE_INVALID, advice) from None

    def _refuse_read_only(self, caller: Caller, change: Change) -> None:
        if self._policy.is_read_only(caller):
            raise NotAllowed("A read-only caller can't approve a change.")
        # Such tokens are left in dashboards and build jobs, so they must not approve or reject for their owner.
        if caller.principal.narrow_scope and caller.principal.token_id != change.author.token_id:
            raise NotAllowed("This token may only read or purge, so it can't approve.", "Use one with global scope.")
