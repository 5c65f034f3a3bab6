"""The whole config: one attribute for each table of the file."""

from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.approval import ApprovalSettings
from fastlymcpd.config.audit import AuditSettings
from fastlymcpd.config.base import Section
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.hardening import HardeningSettings
from fastlymcpd.config.http import HttpSettings, MetricsSettings
from fastlymcpd.config.identity import IdentitySettings
from fastlymcpd.config.inputs import InputsSettings
from fastlymcpd.config.output import ResultsSettings, SecretsSettings
from fastlymcpd.config.policy import PolicySettings
from fastlymcpd.config.sandbox import AdmissionSettings, SandboxSettings
from fastlymcpd.config.supervisor import SupervisorSettings


class Settings(Section):
    api: ApiSettings = ApiSettings()
    http: HttpSettings = HttpSettings()
    identity: IdentitySettings = IdentitySettings()
    admission: AdmissionSettings = AdmissionSettings()
    sandbox: SandboxSettings = SandboxSettings()
    inputs: InputsSettings = InputsSettings()
    results: ResultsSettings = ResultsSettings()
    secrets: SecretsSettings = SecretsSettings()
    policy: PolicySettings = PolicySettings()
    approval: ApprovalSettings = ApprovalSettings()
    changes: ChangesSettings = ChangesSettings()
    audit: AuditSettings = AuditSettings()
    metrics: MetricsSettings = MetricsSettings()
    hardening: HardeningSettings = HardeningSettings()
    supervisor: SupervisorSettings = SupervisorSettings()
