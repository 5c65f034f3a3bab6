"""Finds every layer's state for `doctor`, from a trial execution, the host and the running service.

It changes nothing, and sends nothing to a blocked address. Root reads the config and the nftables ruleset; the trial
runs in a forked process that has dropped root.
"""

import logging
import os
import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NoReturn

from pydantic import TypeAdapter, ValidationError

from fastlymcpd.config.base import MIB, ConfigError
from fastlymcpd.config.credentials import read_held_tokens
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.identity import Finding
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux import prctl, yama
from fastlymcpd.supervisor.control import ServiceRecord, running_service
from fastlymcpd.supervisor.root import cgroups, firewall, privileges, runtime
from fastlymcpd.supervisor.root.saved_ruleset import SavedRuleset
from fastlymcpd.supervisor.root.source import ConfigSource

_START = "Start it: systemctl start fastlymcpd."


_NOBODY = privileges.User(65534, 65534)
# The forked process answers with the trial's findings, or with an error message.
_ANSWER: TypeAdapter[list[Protection] | str] = TypeAdapter(list[Protection] | str)
_MAX_ANSWER_BYTES = MIB

RunTrial = Callable[[Settings], list[Protection]]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    protections: list[Protection]
    required: list[Layer]
    service_pid: int | None
    findings: list[Finding]
    warnings: list[str]  # about the host

    @property
    def missing(self) -> list[Layer]:
        return [each.layer for each in self.protections if each.layer in self.required and not each.on]


def diagnose(source: ConfigSource, run_trial: RunTrial) -> Diagnosis:
    """`run_trial` is never called as root."""
    settings = source.settings()
    trial = _trial_without_root(settings, run_trial) if os.geteuid() == 0 else run_trial(settings)
    service = running_service(runtime.directory(source.environ))
    findings = _sign_in_findings(source, settings, service)  # after the trial, whose process must not have the tokens
    protections = _combine(trial, service)
    warnings = [copy.warning(firewall.table_in_use(protections)) for copy in SavedRuleset().copies()]
    return Diagnosis(protections, settings.hardening.require, service.pid if service else None, findings, warnings)


def _sign_in_findings(source: ConfigSource, settings: Settings, service: ServiceRecord | None) -> list[Finding]:
    """The held tokens' files are checked here. What Fastly and the provider say comes from the running service."""
    found = {each.subject: each for each in (service.findings if service else ())}
    for grant in settings.identity.grants:
        subject = f"held token {grant.source}"
        found.setdefault(subject, Finding(subject, True, "not in use yet; Fastly is asked at a start or a reload"))
        try:
            if grant.token_file and (os.geteuid() == 0 or os.access(grant.token_file, os.R_OK)):
                read_held_tokens([grant], {}, source.check_owner)
        except ConfigError as error:
            found[subject] = Finding(subject, False, str(error))
    return list(found.values())


def _trial_without_root(settings: Settings, run_trial: RunTrial) -> list[Protection]:
    try:
        user = privileges.service_user(settings.supervisor.user)
    except ConfigError as error:  # A pip install creates no user.
        log.warning("the trial runs as nobody (uid %d), because %s", _NOBODY.uid, error)
        user = _NOBODY
    read_end, write_end = os.pipe()
    if not (pid := os.fork()):
        os.close(read_end)
        _trial_process(user, settings, run_trial, write_end)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        output = pipe.read(_MAX_ANSWER_BYTES)
    os.waitpid(pid, 0)
    try:
        answer = _ANSWER.validate_json(output)
    except ValidationError:
        answer = "The trial's process ended without a result."
    if isinstance(answer, str):
        raise ConfigError(answer)
    return answer


def _trial_process(user: privileges.User, settings: Settings, run_trial: RunTrial, write_end: int) -> NoReturn:
    try:
        os.setsid()  # Without a controlling terminal, the user's programs can't type into root's shell.
        os.environ.pop("HOME", None)  # It is root's, and the service has none.
        answer: list[Protection] | str
        try:
            privileges.drop_for_trial(user)
            prctl.set_parent_death_signal(signal.SIGKILL)  # A change of uid would clear it.
            answer = run_trial(settings)
        except (ConfigError, ImportError, OSError) as error:
            answer = str(error).encode(errors="backslashreplace").decode()
            if os.geteuid() != 0:
                answer += f"\nThe trial ran as uid {user.uid}, who must be able to run fastlymcpd, its Python and Node."
        with os.fdopen(write_end, "wb") as pipe:
            pipe.write(_ANSWER.dump_json(answer))
    except Exception:
        log.exception("the trial failed")
    finally:
        os._exit(0)


def _combine(trial: Iterable[Protection], service: ServiceRecord | None) -> list[Protection]:
    found = {each.layer: each for each in trial}
    for each in service.protections if service else ():
        # The unit's own restrictions can cost the service a layer that a trial outside it has.
        if each.layer not in found or not each.on:
            found[each.layer] = replace(each, reason=f"in the service, {each.reason}")
    found[Layer.YAMA] = yama.check()
    if service is None:
        found[Layer.CGROUP] = cgroups.check_host_support() or Protection(
            Layer.CGROUP, False, "the host has cgroup v2, but the service is not running", _START
        )
        found[Layer.NFTABLES] = firewall.check_host_support() or Protection(
            Layer.NFTABLES, False, "the host has nftables, but the service is not running", _START
        )
    elif found[Layer.NFTABLES].on:
        found[Layer.NFTABLES] = firewall.read_back(service.uid) or found[Layer.NFTABLES]
    return [found[layer] for layer in Layer]
