"""The broker: makes every Fastly call, so that a child needs neither the token nor the network."""

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.broker.session import Session, Shared
from fastlymcpd.broker.trail import Trail
from fastlymcpd.broker.turns import Turns
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.config.settings import Settings
from fastlymcpd.shield.fields import FieldCipher


class Broker:
    def __init__(
        self, settings: Settings, catalog: Catalog, policy: Policy, client: FastlyClient, audit: AuditLog
    ) -> None:
        self._shared = Shared(settings.api, catalog, policy, client, Turns())
        self._audit = audit
        self._audit_required = settings.audit.required

    def session(self, caller: Caller, *, deadline: float, fields: FieldCipher | None) -> Session:
        """One for each execution. `deadline` is in the loop's time. With no `fields`, nothing is sealed or opened."""
        trail = Trail(self._audit, caller, required=self._audit_required)
        return Session(self._shared, caller, trail, deadline=deadline, fields=fields)
