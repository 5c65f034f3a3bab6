"""`fastlymcpd reload`: asks the running supervisor to apply the config, and waits for its answer."""

import logging
import os
from argparse import Namespace

from fastlymcpd.supervisor.control import request_reload
from fastlymcpd.supervisor.root import runtime

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    if failure := request_reload(runtime.directory(os.environ)):
        log.error("not reloaded: %s", failure)
        return 1
    return 0
