"""Writes to one resource go one at a time, in order of arrival, whichever executions they come from."""

import asyncio
import contextlib
import re
from weakref import WeakValueDictionary

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.request.call import Call

_OWNING_RESOURCE = re.compile(r"/(?:services?|workspaces|stores/[^/]+)/([^/]+)")


class WriteLocks:
    def __init__(self) -> None:
        # A lock lives only while a write holds it or waits for it.
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def lock(self, call: Call, caller: Caller) -> contextlib.AbstractAsyncContextManager[None]:
        if call.operation and call.operation.api_class == "PurgeApi":
            return contextlib.nullcontext()
        # Anyone can name any service id, so each account has queues of its own.
        account = caller.principal.customer_id or caller.principal.id
        return self._locks.setdefault((account, _resource(call)), asyncio.Lock())


def _resource(call: Call) -> str:
    """The outermost resource in the path: a service, a workspace, a store. For a path with none, its collection."""
    if call.path_values:
        return call.service_id or next(iter(call.path_values.values()))
    if owner := _OWNING_RESOURCE.search(call.path):
        return owner[1]
    return call.path if call.operation else call.path.split("/")[1]
