"""One caller's way to Fastly, for one execution or one apply."""

import asyncio
import itertools

from fastlymcpd.broker.call_log import CallLog, CallRecord
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import no_token
from fastlymcpd.broker.files.access import FileAccess
from fastlymcpd.broker.gate import Gate
from fastlymcpd.broker.policy import Policy
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.sender import FastlySender, Prepare
from fastlymcpd.resources.share import Share

# The calls that the server makes itself are numbered apart from a snippet's, which count from 1.
FIRST_OWN_CALL_ID = 1_000_001


class Link:
    """A session sends a snippet's calls through `sender`. The server's own calls, judged alike, go through `send`."""

    def __init__(
        self,
        policy: Policy,
        caller: Caller,
        log: CallLog,
        sender: FastlySender,
        share: Share,
        files: FileAccess,
        gate: Gate,
    ) -> None:
        self._policy = policy
        self._ids = itertools.count(FIRST_OWN_CALL_ID)
        self.caller = caller
        self.log = log
        self.sender = sender
        self.share = share
        self.files = files
        self.gate = gate

    def new_record(self) -> CallRecord:
        return CallRecord(next(self._ids), asyncio.get_running_loop().time())

    async def send(self, call: Call, record: CallRecord | None = None, prepare: Prepare | None = None) -> Response:
        """Fastly's response as it came, whatever its status. Raises CallError if the call is refused or none came."""
        record = record or self.new_record()
        self.log.describe(record, call)
        try:
            refusal = self._policy.judge(call, self.caller).refusal
            if refusal := refusal or (None if self.caller.credential else no_token(call.name)):
                record.refuse(refusal)
                raise refusal
            record.refused_by = None
            return await self.sender.send(call, record, prepare)
        finally:
            self.log.end(record)
