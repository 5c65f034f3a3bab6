"""Plans, applies and undoes for a person at a shell, with their own token. Root is the operator.

Each gives the whole view with its secrets masked, where a tool would give a sample with them sealed.
"""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from fastlymcpd.app.command_audit import with_command_audit
from fastlymcpd.app.shell import session
from fastlymcpd.app.wiring import Parts
from fastlymcpd.broker.caller import Caller
from fastlymcpd.changes.history import ChangeError
from fastlymcpd.changes.view import View, made_by, review_view
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.changes import NEXT_STEPS
from fastlymcpd.tools.tool import Progress

_FROM_THE_SNIPPET = ("result", "resultFile", "console", "writes")


def plan(settings: Settings, credentials: Credentials, arguments: Mapping[str, object]) -> View:
    """Has no `change` if the snippet failed or makes no writes."""

    async def work(parts: Parts, caller: Caller) -> View:
        answer: View = json.loads((await parts.toolbox.call("plan", arguments, caller)).text)
        change = await parts.changes.store.get(answer["change"]) if "change" in answer else None
        if change is None:
            return answer
        # The tool's advice on calling `apply` is for a model.
        hint = answer.get("hint", "").replace(NEXT_STEPS[change.status], "").replace("  ", " ").strip()
        given = {name: answer[name] for name in _FROM_THE_SNIPPET if name in answer} | ({"hint": hint} if hint else {})
        return review_view(change) | given

    return _run(settings, credentials, work)


def apply(settings: Settings, credentials: Credentials, change_id: str, summary: str, progress: Progress) -> View:
    """A new credential is sealed, not masked, so that `fastlymcpd reveal` can open it."""

    async def work(parts: Parts, caller: Caller) -> View:
        change = await parts.changes.apply(change_id, summary, caller, ask=None, progress=progress, wait_seconds=None)
        cipher = Shield.for_caller(credentials.api_token, credentials.encrypt_key, settings.secrets.tweak).fields
        view, made = review_view(change), made_by(change, cipher)
        return view | {"steps": [step | made.get(step["step"], {}) for step in view["steps"]]}

    return _run(settings, credentials, work)


def undo(settings: Settings, credentials: Credentials, change_id: str) -> View:
    """Has no `change` if nothing can be reversed."""
    require_token(credentials)

    async def work(parts: Parts, caller: Caller) -> View:
        view = review_view(await parts.changes.undo(change_id, caller))
        if view["steps"]:
            return view
        return {"error": "There is nothing left that can be undone.", "notReversed": view.get("notReversed", [])}

    return _run(settings, credentials, work)


def require_token(credentials: Credentials) -> None:
    if credentials.api_token is None:
        raise ChangeError("This needs a Fastly token of your own.", "Give it with --token-file.")


def _run(settings: Settings, credentials: Credentials, work: Callable[[Parts, Caller], Awaitable[View]]) -> View:
    async def run() -> View:
        async with session(with_command_audit(settings), credentials) as (parts, caller):
            return await work(parts, replace(caller, operator=os.geteuid() == 0))

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise ChangeError("Stopped by a signal.", "`fastlymcpd changes` shows how far it got.") from None
