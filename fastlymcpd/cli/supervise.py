"""`fastlymcpd supervise`: what the unit starts. It must never import aiohttp or mcp."""

import logging
import os
import sys
import time
from argparse import Namespace

from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.config.base import ConfigError
from fastlymcpd.linux.sockets import AddressBusy
from fastlymcpd.supervisor import root
from fastlymcpd.supervisor.listeners import Listeners
from fastlymcpd.supervisor.loop import BootFailure, Supervisor, catch_signals
from fastlymcpd.supervisor.source import UNIT_TOKEN_FILE, ConfigSource

log = logging.getLogger(__name__)

LISTENER_COMMAND = (sys.executable, "-I", "-m", "fastlymcpd.cli.listen")


def run(args: Namespace) -> int:
    signals = catch_signals()
    if inline := [given.source for given in take_inline_credentials(args).values() if given.text]:
        raise ConfigError(
            f"supervise takes no credential from a flag or a variable, where others can read it: remove "
            f"{' and '.join(inline)}. A deployment token goes in {UNIT_TOKEN_FILE} or http.auth_token_file."
        )
    source = ConfigSource(args.config, os.environ, overrides(args), root_only=os.geteuid() == 0)
    try:
        host = root.prepare(source)
        Supervisor(source, host, Listeners(host, LISTENER_COMMAND, os.environ), time.monotonic).run(signals)
    except (AddressBusy, BootFailure) as error:
        # Unlike a ConfigError these may pass, so the unit tries again.
        log.error("%s", error)
        return os.EX_TEMPFAIL
    return 0
