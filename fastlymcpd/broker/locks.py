"""Orders the writes that Fastly needs ordered: those to one service or workspace, and those to one item of a store.

An execution's own writes go in the order that it made them. Executions that want the same resource take turns.
"""

import asyncio
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import all_fields

# Reading the name from a larger body is not worth it: the write waits for the whole store instead.
MAX_ITEM_BODY_BYTES = 128 * 1024
ACTIVATION_MEMORY_SECONDS = 1.5

_OWNING_RESOURCE = re.compile(r"/(?:services?|workspaces|stores/[^/]+)/([^/]+)")
_STORE_ITEM = re.compile(r"/resources/stores/[^/]+/[^/]+/(?:keys|item|secrets)(?:/|$)")


@dataclass(eq=False, slots=True)
class Turn:
    """A write's place in the queue of its resource."""

    owner: object
    path: str
    items: frozenset[str]  # the items of a store that it touches; none if it needs the whole resource
    granted: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    overtaken_by: set[str] = field(default_factory=set)  # paths that other executions wrote while it waited


class _Queue:
    def __init__(self) -> None:
        self._holders: set[Turn] = set()
        self._held_items: set[str] = set()
        self._waiting: dict[object, deque[Turn]] = {}  # the execution whose turn it is comes first
        self._waiting_for: Counter[str | None] = Counter()  # by item; None is the whole resource

    @property
    def idle(self) -> bool:
        return not (self._holders or self._waiting)

    def join(self, turn: Turn) -> None:
        if self._is_free(turn) and not any(self._waiting_for[item] for item in (None, *turn.items)):
            self._grant(turn)
        else:
            self._waiting.setdefault(turn.owner, deque()).append(turn)
            self._waiting_for.update(turn.items or [None])

    def leave(self, turn: Turn) -> None:
        if turn not in self._holders:
            self._stop_waiting(turn)
        else:
            self._holders.remove(turn)
            self._held_items -= turn.items
            if turn.owner in self._waiting:
                self._waiting[turn.owner] = self._waiting.pop(turn.owner)
            for owner, turns in self._waiting.items():
                for other in turns if owner is not turn.owner else ():
                    other.overtaken_by.add(turn.path)
        for ready in list(self._grant_what_is_free()):
            self._stop_waiting(ready)

    def _grant_what_is_free(self) -> Iterator[Turn]:
        for turns in self._waiting.values():
            passed_over: set[str] = set()
            for turn in turns:
                if self._is_free(turn) and passed_over.isdisjoint(turn.items):
                    self._grant(turn)
                    yield turn
                if not turn.items:
                    return  # nothing overtakes a write that needs the whole resource
                passed_over |= turn.items

    def _is_free(self, turn: Turn) -> bool:
        if not self._holders:
            return True
        return bool(turn.items and self._held_items) and self._held_items.isdisjoint(turn.items)

    def _grant(self, turn: Turn) -> None:
        self._holders.add(turn)
        self._held_items |= turn.items
        turn.granted.set_result(None)

    def _stop_waiting(self, turn: Turn) -> None:
        self._waiting[turn.owner].remove(turn)
        self._waiting_for.subtract(turn.items or [None])
        if not self._waiting[turn.owner]:
            del self._waiting[turn.owner]


class WriteLocks:
    def __init__(self) -> None:
        self._queues: dict[tuple[str, str], _Queue] = {}
        self._activations: deque[tuple[float, str]] = deque()  # the last few seconds', with their services

    def activated_since(self, service_id: str, moment: float) -> bool:
        """Whether a write may have changed what the service runs. `moment` is on the monotonic clock."""
        if moment < time.monotonic() - ACTIVATION_MEMORY_SECONDS:
            return True
        return any(when >= moment and service == service_id for when, service in self._activations)

    def _note_activation(self, service_id: str) -> None:
        now = time.monotonic()
        self._activations.append((now, service_id))
        while self._activations[0][0] < now - ACTIVATION_MEMORY_SECONDS:
            self._activations.popleft()

    @contextmanager
    def turn(self, call: Call, account: str, owner: object) -> Iterator[Turn]:
        """Joins the queue. Anyone can name any service id, so each account has queues of its own."""
        turn = Turn(owner, call.path, items_of(call))
        if (resource := resource_of(call)) is None:
            turn.granted.set_result(None)
            yield turn
            return
        queue = self._queues.setdefault((account, resource), _Queue())
        queue.join(turn)
        try:
            yield turn
        finally:
            if "activate" in call.name:
                self._note_activation(resource)
            queue.leave(turn)
            if queue.idle:
                del self._queues[account, resource]


def resource_of(call: Call) -> str | None:
    """The outermost resource in the path. A purge has none, nor has the making of something that belongs to none."""
    if call.operation and call.operation.api_class == "PurgeApi":
        return None
    if call.path_values:
        return call.service_id or next(iter(call.path_values.values()))
    if owner := _OWNING_RESOURCE.search(call.path):
        return owner[1]
    if not call.operation:
        return call.path.split("/")[1]
    return None if call.request.verb == "POST" else call.path


def items_of(call: Call) -> frozenset[str]:
    """An item is named in the path, or in the body when it is made or renamed."""
    if not (call.operation and _STORE_ITEM.match(call.path)):
        return frozenset()
    in_path = list(call.path_values.values())[1:]
    if call.operation.api_class == "KvStoreItemApi":
        return frozenset(in_path)
    if len(call.request.body or b"") > MAX_ITEM_BODY_BYTES:
        return frozenset()
    return frozenset([*in_path, *(str(v) for name, v in all_fields(call.request) if name in ("item_key", "name"))])
