"""`fastlymcpd block CALLER`: refuses all that a caller asks, reads included."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("callers", nargs="+", type=shared.caller_name, metavar="CALLER", help=shared.CALLER_HELP)
    shared.add_flags(parser)


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    status = shared.impose(incident, "block", args.callers, args.reason)
    incident.warn_of_unknown_keys(args.callers)
    return status
