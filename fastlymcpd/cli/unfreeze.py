"""`fastlymcpd unfreeze`: lifts every freeze, or those of some services."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_service_flag(parser, "lift only the freeze of this service")
    shared.add_flags(parser)


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    return shared.lift(incident, "freeze", args.service or [], args.reason)
