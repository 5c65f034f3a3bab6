"""Keeps what Fastly answered during one plan, so that the earlier values in it are those that the snippet saw."""

import asyncio
from urllib.parse import unquote

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.changes.held.responses import NOT_FOUND, record_of
from fastlymcpd.changes.model import Read
from fastlymcpd.changes.services import DETAILS
from fastlymcpd.config.base import MIB

MAX_BYTES = 32 * MIB
MAX_DETAILS_BYTES = MIB // 4
# The collections that a service's details list in full for its active version, and their names in a path.
_IN_DETAILS = {
    "backends": "backend",
    "cache_settings": "cache_settings",
    "conditions": "condition",
    "headers": "header",
    "healthchecks": "healthcheck",
    "request_settings": "request_settings",
    "response_objects": "response_object",
    "snippets": "snippet",
}


class Answers:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._answers: dict[str, asyncio.Future[Response]] = {}
        self._names: dict[str, set[str]] = {}  # of the records in a collection, by its path
        self._bytes = 0

    async def fresh(self, call: Call) -> Response:
        """Always asks Fastly. The first answer for each target is the one that is kept."""
        response = await self._read(call)
        known = call.request.target in self._answers
        if call.request.verb == "GET" and response.status in (200, 404) and not known and self._has_room(response):
            self._answers[call.request.target] = answer = asyncio.get_running_loop().create_future()
            answer.set_result(response)
            if call.name == DETAILS and len(response.body) <= MAX_DETAILS_BYTES:
                self._note_names(call.path.removesuffix("/details"), response)
        return response

    async def cached(self, call: Call) -> Response:
        """Asks once for each target, even if that fails."""
        if call.request.verb != "GET":
            return await self._read(call)
        target = call.request.target
        collection, _, name = target.rpartition("/")
        if collection in self._names and "?" not in name and unquote(name) not in self._names[collection]:
            return NOT_FOUND
        if target not in self._answers:
            self._answers[target] = asyncio.ensure_future(self._read(call))
            self._answers[target].add_done_callback(lambda answer: self._finished(target, answer))
        return await asyncio.shield(self._answers[target])

    def has(self, target: str) -> bool:
        return target in self._answers

    def _note_names(self, service_path: str, details: Response) -> None:
        """The active version is locked, so what its details lack is not there. That saves each create a read."""
        active = (record_of(details) or {}).get("active_version")
        if not isinstance(active, dict):
            return
        for member, segment in _IN_DETAILS.items():
            if isinstance(records := active.get(member), list):
                names = {str(record.get("name")) for record in records if isinstance(record, dict)}
                self._names[f"{service_path}/version/{active.get('number')}/{segment}"] = names

    def _finished(self, target: str, answer: asyncio.Future[Response]) -> None:
        if answer.cancelled() or not (answer.exception() or self._has_room(answer.result())):
            del self._answers[target]

    def _has_room(self, response: Response) -> bool:
        if self._bytes + len(response.body) > MAX_BYTES:
            return False
        self._bytes += len(response.body)
        return True
