"""`fastlymcpd ps`: the snippets and applies that run on this host, and the freezes and blocks that bind it."""

import json
import logging
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.incident import Incident
from fastlymcpd.cli import incident_commands as shared
from fastlymcpd.cli.change_text import Line

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, not text")


@shared.with_incident
def run(args: Namespace, incident: Incident) -> int:
    answers, controls = incident.jobs(), incident.controls.active()
    if args.json:
        jobs = [job.model_dump(by_alias=True) for job in answers.jobs]
        in_force = [control.model_dump(exclude={"lifted"}) for control in controls]
        print(json.dumps({"listeners": answers.listeners, "jobs": jobs, "controls": in_force}, indent=2), flush=True)
    else:
        if answers.jobs:
            shared.show(shared.job_lines(answers.jobs))
        elif not answers.problems:
            shared.show([Line("Nothing is running." if answers.listeners else "No listener is running on this host.")])
        shared.show(Line(f"In force: {control}") for control in controls)
    for problem in answers.problems:
        log.error("%s What it runs is not listed.", problem)
    return int(bool(answers.problems))
