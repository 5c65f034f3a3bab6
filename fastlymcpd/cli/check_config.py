"""`fastlymcpd check-config`: are the settings valid? What the host can give is `doctor`'s question."""

import logging
import os
from argparse import ArgumentParser, Namespace

from fastlymcpd.app import config_check
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.cli.config_dump import dump_lines
from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import read_credentials
from fastlymcpd.config.load import LoadedConfig
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.listener.http.tls import server_context
from fastlymcpd.supervisor.root.source import UNIT_TOKEN_FILE, ConfigSource

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dump", action="store_true", help="print every setting, and where it came from")


class _Warnings(logging.Handler):
    """Notes that one was logged, by any of the modules that read a file."""

    seen = False

    def emit(self, record: logging.LogRecord) -> None:
        self.seen = True


def run(args: Namespace) -> int:
    logging.root.addHandler(warnings := _Warnings(logging.WARNING))
    try:
        loaded = _check(args)
    finally:
        logging.root.removeHandler(warnings)
    if not args.dump:
        files = ", ".join(map(str, loaded.files)) or "no config file; the defaults"
        print(f"{files}: ok{', but see the warnings' if warnings.seen else ''}")
    return 0


def _check(args: Namespace) -> LoadedConfig:
    inline = {name: given for name, given in take_inline_credentials(args).items() if given.text}
    source = ConfigSource.for_inspection(args.config, os.environ, overrides(args))
    loaded = source.load()
    settings = loaded.settings
    if args.dump:
        print(*dump_lines(loaded), sep="\n")
    # Only a warning: a drop-in may load the token, and this command would not see it.
    if source.root_only and not source.credentials(settings).deployment_tokens and settings.http.require_auth_token:
        log.warning("http.require_auth_token is set and %s is missing, so the service may not start", UNIT_TOKEN_FILE)
    source.with_held_tokens(read_credentials(settings, os.environ, inline=inline), settings, files_only=True)
    if error := source.store_secrets(settings).error:
        raise ConfigError(error)
    if tls := read_tls_files(settings.http):
        server_context(tls)
    FastlyClient(settings.api)  # loads the CA file and reads the proxy variables; connects to nothing
    Policy(settings.policy, load_catalog())
    for warning in config_check.check(loaded, is_service=source.root_only):
        log.warning("%s", warning)
    return loaded
