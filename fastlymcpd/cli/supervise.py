"""`fastlymcpd supervise`: what the unit starts. All that this module imports is loaded as root."""

from argparse import Namespace

from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.supervisor.root.main import supervise


def run(args: Namespace) -> int:
    return supervise(args.config, overrides(args), take_inline_credentials(args).values())
