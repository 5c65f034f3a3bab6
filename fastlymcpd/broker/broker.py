"""The broker: makes every Fastly call, so that a child needs neither the token nor the network."""

import time

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.call_log import CallLog
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.files.access import FileAccess
from fastlymcpd.broker.files.directory import InputDirectory
from fastlymcpd.broker.gate import Gate
from fastlymcpd.broker.link import Link
from fastlymcpd.broker.locks import WriteLocks
from fastlymcpd.broker.policy import Policy
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.secrets.compare import Comparer, GuessLedger, charge_held_write
from fastlymcpd.broker.sender import FastlySender, Sender
from fastlymcpd.broker.session import Session
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.config.base import MIB
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.resources.budget import Budget
from fastlymcpd.resources.share import Resources
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.shield.fields import FieldCipher

# For the input files that calls are sending. It is apart from the budget of requests, which such a call holds already.
FILE_MEMORY_BYTES = 192 * MIB


class Broker:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        policy: Policy,
        client: FastlyClient,
        audit: AuditLog,
        resources: Resources,
        controls: Controls,
        input_directory: InputDirectory | None = None,
    ) -> None:
        self.input_directory = input_directory
        self._file_memory = Budget(FILE_MEMORY_BYTES)
        self._settings = settings
        self._catalog = catalog
        self._policy = policy
        self._client = client
        self._audit = audit
        self._resources = resources
        self._controls = controls
        self._locks = WriteLocks()
        self._guesses = GuessLedger(time.monotonic)

    def charge_held_write(self, caller: Caller, call: Call) -> None:
        """Raises Refused if the caller's plans have held too many different credentials."""
        charge_held_write(self._guesses, caller.principal.id, call)

    def gate(self, caller: Caller, *, is_undo: bool) -> Gate:
        return Gate(self._controls, self._policy, caller, is_undo=is_undo)

    def link(self, caller: Caller, deadline: Deadline, *, is_undo: bool = False) -> Link:
        """Root's undo is not stopped by a freeze or a block."""
        gate = self.gate(caller, is_undo=is_undo)
        log = CallLog(self._audit, caller, required=self._settings.audit.required)
        share = self._resources.share(caller.principal.customer_id or caller.principal.id, caller.principal.id)
        memory = self._file_memory.account(share.principal_id, share.principal_id)
        files = FileAccess(self.input_directory, self._settings.api, share, memory)
        sender = FastlySender(
            self._settings.api, self._client, self._locks, caller, log, deadline, share.replies, files, gate
        )
        return Link(self._policy, caller, log, sender, share, files, gate)

    def session(self, link: Link, *, fields: FieldCipher | None, sender: Sender | None = None) -> Session:
        """One for each execution. With no `fields`, nothing is sealed or opened. `sender` replaces the link's own."""
        caller, api = link.caller, self._settings.api
        comparer = Comparer(self._guesses, caller.principal.id, fields)
        return Session(
            api,
            self._catalog,
            self._policy,
            caller,
            link.log,
            sender or link.sender,
            fields,
            comparer,
            link.share,
            link.files,
        )
