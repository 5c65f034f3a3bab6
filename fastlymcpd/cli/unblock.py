"""`fastlymcpd unblock CALLER`: lifts a block."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("callers", nargs="+", type=shared.caller_name, metavar="CALLER", help="as it was blocked")
    shared.add_flags(parser)


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    return shared.lift(incident, "block", args.callers, args.reason)
