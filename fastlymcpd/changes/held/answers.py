"""Keeps what Fastly answered during one plan, so that the earlier values in it are those that the snippet saw."""

import asyncio

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.changes.model import Read
from fastlymcpd.config.base import MIB

MAX_BYTES = 32 * MIB


class Answers:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._answers: dict[str, asyncio.Future[Response]] = {}
        self._bytes = 0

    async def fresh(self, call: Call) -> Response:
        """Always asks Fastly. The first answer for each target is the one that is kept."""
        response = await self._read(call)
        known = call.request.target in self._answers
        if call.request.verb == "GET" and response.status in (200, 404) and not known and self._has_room(response):
            self._answers[call.request.target] = answer = asyncio.get_running_loop().create_future()
            answer.set_result(response)
        return response

    async def cached(self, call: Call) -> Response:
        """Asks once for each target, even if that fails."""
        if call.request.verb != "GET":
            return await self._read(call)
        target = call.request.target
        if target not in self._answers:
            self._answers[target] = asyncio.ensure_future(self._read(call))
            self._answers[target].add_done_callback(lambda answer: self._finished(target, answer))
        return await asyncio.shield(self._answers[target])

    def has(self, target: str) -> bool:
        return target in self._answers

    def _finished(self, target: str, answer: asyncio.Future[Response]) -> None:
        if answer.cancelled() or not (answer.exception() or self._has_room(answer.result())):
            del self._answers[target]

    def _has_room(self, response: Response) -> bool:
        if self._bytes + len(response.body) > MAX_BYTES:
            return False
        self._bytes += len(response.body)
        return True
