"""The steps that `supervise` takes as root, in order. The last one drops root."""

import logging
import os
import socket
from dataclasses import dataclass

from fastlymcpd.config.credentials import Credentials, require_deployment_token
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux import systemd, yama
from fastlymcpd.linux.cgroup import Cgroup
from fastlymcpd.linux.sockets import bind_http, bind_metrics
from fastlymcpd.supervisor.root import cgroups, firewall, privileges, runtime
from fastlymcpd.supervisor.root.rotation import TOKEN_SOURCES, TokenSources
from fastlymcpd.supervisor.root.saved_ruleset import SavedRuleset
from fastlymcpd.supervisor.root.source import ConfigSource

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PreparedHost:
    """The resources that root set up, which the supervisor keeps after the drop."""

    settings: Settings
    credentials: Credentials
    runtime: runtime.Runtime | None
    cgroup_tree: Cgroup | None
    protections: list[Protection]
    http_sockets: list[socket.socket]
    metrics_socket: socket.socket | None


def prepare(source: ConfigSource) -> PreparedHost:
    """Returns as the service user. Raises ConfigError or AddressBusy. A missing layer is recorded as off."""
    settings = source.settings()
    user = privileges.service_user(settings.supervisor.user)
    credentials = source.with_held_tokens(source.credentials(settings), settings, files_only=False)
    require_deployment_token(settings, credentials)
    if credentials.store and credentials.store.error:
        log.warning("the store of changes can't be used: %s", credentials.store.error)
    runtime_files = _open_runtime(source)
    if runtime_files:
        runtime_files.write_private(TOKEN_SOURCES, TokenSources.of(source, settings).model_dump_json())

    yama_protection = yama.check()
    privileges.withhold_ptrace()
    tree, cgroup_protection = cgroups.build(user)
    saved = SavedRuleset().copies()
    nftables_protection = firewall.load(settings.supervisor, user.uid, settings.changes.tcp_servers, saved)
    for copy in saved:
        log.warning("%s", copy.warning(table_in_use=None))
    http_sockets = systemd.inherited_sockets(source.environ) or _bind(settings, user)
    metrics_socket = bind_metrics(settings.metrics)

    privileges.drop(user)

    protections = [cgroup_protection, yama_protection, nftables_protection]
    return PreparedHost(settings, credentials, runtime_files, tree, protections, http_sockets, metrics_socket)


def _open_runtime(source: ConfigSource) -> runtime.Runtime | None:
    directory = runtime.directory(source.environ)
    try:
        return runtime.Runtime(directory)
    except OSError as error:
        log.warning(
            "%s can't be used (%s), so only SIGHUP reloads and doctor can't see this service. "
            "Set RUNTIME_DIRECTORY to a writable directory.",
            directory,
            error.strerror or error,
        )
        return None


def _bind(settings: Settings, user: privileges.User) -> list[socket.socket]:
    sockets = bind_http(settings.http)
    if settings.http.socket:
        # A proxy gets access to the socket by joining the service's group.
        os.chown(settings.http.socket, -1, user.gid, follow_symlinks=False)
    return sockets
