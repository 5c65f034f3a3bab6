"""Reads, approves and rejects changes for a person at a shell: in this host's store, or through a server."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import quote, urlsplit

from pydantic import TypeAdapter, ValidationError

from fastlymcpd.app.command_audit import with_command_audit
from fastlymcpd.app.options import SHELL
from fastlymcpd.audit.log import open_audit
from fastlymcpd.auth.keys import is_sign_in_token
from fastlymcpd.broker.client import FastlyClient, Response, TransportError
from fastlymcpd.broker.request.call import Request
from fastlymcpd.catalog.model import Origin
from fastlymcpd.changes.approval import Approvals
from fastlymcpd.changes.history import ROOT, ChangeError
from fastlymcpd.changes.model import Actor, Change, Status
from fastlymcpd.changes.store import Store, open_store
from fastlymcpd.changes.store.location import state_directory
from fastlymcpd.changes.view import View, brief_view, review_view
from fastlymcpd.config.api import OriginUrl
from fastlymcpd.config.base import MIB, UsageError
from fastlymcpd.config.changes import SQLITE
from fastlymcpd.config.credentials import read_deployment_tokens
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls

SERVER_SECONDS = 60
MAX_VIEW_BYTES = 256 * MIB

_T = TypeVar("_T")


class Review(Protocol):
    """Each method gives the change's `review_view`, or raises ChangeError or StoreError."""

    def show(self, change_id: str) -> View: ...

    def approve(self, change_id: str, digest: str) -> View: ...

    def reject(self, change_id: str) -> View: ...


class HostReview:
    """Needs no token and no Node. Root acts as root, and another user as the author of all in their own store."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def recent(self, service: str | None, since: float | None, limit: int) -> list[View]:
        return list(
            map(brief_view, self._with_store(lambda store: store.recent(service=service, since=since, limit=limit)))
        )

    def show(self, change_id: str) -> View:
        return review_view(self._with_store(lambda store: _find(store, change_id)))

    def approve(self, change_id: str, digest: str) -> View:
        return self._decide(change_id, lambda approvals, actor: approvals.approve(actor, change_id, digest))

    def reject(self, change_id: str) -> View:
        return self._decide(change_id, lambda approvals, actor: approvals.reject(actor, change_id))

    def _decide(self, change_id: str, decide: Callable[[Approvals, Actor], Awaitable[Change]]) -> View:
        is_root = os.geteuid() == 0
        if not is_root and self._settings.changes.store != SQLITE:
            raise ChangeError("This store is shared, so the command can't tell who you are.", "Use --server, or root.")

        async def work(store: Store) -> Change:
            actor = ROOT if is_root else (await _find(store, change_id)).author
            controls = Controls(state_directory(os.environ))
            with closing(open_audit(with_command_audit(self._settings).audit, SHELL.stdout)) as audit:
                return await decide(Approvals(self._settings.approval, store, audit, controls), actor)

        return review_view(self._with_store(work))

    def _with_store(self, work: Callable[[Store], Awaitable[_T]]) -> _T:
        async def run() -> _T:
            async with open_store(self._settings.changes, os.environ) as store:
                return await work(store)

        return asyncio.run(run())


class ServerReview:
    """Uses the server's /changes routes. `url` is the server's, or that of its MCP endpoint at /mcp."""

    def __init__(self, url: str, settings: Settings, token: str | None, deployment_token_file: Path | None) -> None:
        try:
            parts = urlsplit(url)
            origin = TypeAdapter(OriginUrl).validate_python(parts._replace(path="").geturl())
        except ValidationError as error:
            raise UsageError(f"--server: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
        except ValueError:
            raise UsageError("--server must be a URL such as https://mcp.example.com") from None
        self._api = settings.api.model_copy(update={"url": origin})
        self._prefix = quote(parts.path.rstrip("/").removesuffix("/mcp"), safe="/%")
        self._token = token or ""
        self._headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if deployment_token_file:
            # Only the flag names it: this host's own deployment token is not for another server.
            found = read_deployment_tokens(deployment_token_file)
            self._headers["Authorization"] = f"Bearer {found.deployment_tokens[0]}"
        if is_sign_in_token(self._token):
            self._headers["Authorization"], self._token = f"Bearer {self._token}", ""

    def show(self, change_id: str) -> View:
        return self._call("GET", change_id, "", None)

    def approve(self, change_id: str, digest: str) -> View:
        return self._call("POST", change_id, "/approve", json.dumps({"digest": digest}).encode())

    def reject(self, change_id: str) -> View:
        return self._call("POST", change_id, "/reject", b"{}")

    def _call(self, verb: str, change_id: str, action: str, body: bytes | None) -> View:
        target = f"{self._prefix}/changes/{quote(change_id, safe='', errors='replace')}{action}"
        try:
            response = asyncio.run(self._send(Request(verb, Origin.API, target, self._headers, body)))
        except TransportError as error:
            raise ChangeError(f"The request to {self._api.url} failed: {error}.") from None
        try:
            document = json.loads(response.body)
        except (ValueError, RecursionError):
            document = None
        match document:
            case {"change": found, "digest": str(), "steps": list()} if response.status == 200 and found == change_id:
                return dict(document)
            case {"error": {"message": str(message)}}:
                raise ChangeError(f"The server refused ({response.status}): {message}")
        raise ChangeError(
            f"{self._api.url} answered {response.status}, and not with the change.",
            "Check the URL, and that a proxy in front of the server passes /changes/ on.",
        )

    async def _send(self, request: Request) -> Response:
        async with FastlyClient(self._api) as client:
            return await client.send(request, self._token, timeout_seconds=SERVER_SECONDS, max_bytes=MAX_VIEW_BYTES)


def require_approvable(view: View) -> None:
    """Spares a person reading a plan that they could not approve. The store or the server still decides."""
    if view["status"] not in (Status.PLANNED, Status.AWAITING_APPROVAL):
        raise ChangeError(f"This change's status is {view['status']}, so it can't be approved.")
    if "needsApproval" not in view:
        raise ChangeError("This change needs no approval.", "Its author can apply it.")


async def _find(store: Store, change_id: str) -> Change:
    if change := await store.get(change_id):
        return change
    raise ChangeError(
        "There is no such change in this store.",
        "`fastlymcpd changes` lists them. For the service's changes, run as root or use --server.",
    )
