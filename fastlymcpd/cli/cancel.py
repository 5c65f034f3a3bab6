"""`fastlymcpd cancel ID`: stops a snippet, or interrupts an apply. A write that has been sent runs to its end."""

import logging
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared
from fastlymcpd.cli.change_text import Line, visible
from fastlymcpd.config.base import UsageError

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", type=visible, metavar="ID", help="from `fastlymcpd ps`")
    parser.add_argument("--all", action="store_true", help="everything that runs or waits on this host")
    shared.add_flags(parser)


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    if args.all == bool(args.ids):
        raise UsageError("give the ids that `fastlymcpd ps` lists, or else --all")
    answers = incident.cancel(None if args.all else args.ids, args.reason)
    if answers.jobs:
        shared.show(shared.job_lines(answers.jobs))
    elif args.all and not answers.problems:
        shared.show([Line("Nothing is running.")])
    for problem in answers.problems:
        log.error("%s What it runs may go on; `fastlymcpd freeze` stops its writes.", problem)
    missing = [each for each in args.ids if each not in {job.id for job in answers.jobs}]
    for each in missing:
        log.error("%s was not found on this host. It may have ended, or be on another replica.", each)
    return int(bool(missing or answers.problems))
