"""`fastlymcpd freeze`: refuses every write, or those that could change some services."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_service_flag(parser, "freeze only this service, and whatever is not confined to another")
    shared.add_flags(parser)


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    return shared.impose(incident, "freeze", args.service or [""], args.reason)
