"""What the commands for an incident share: their arguments, and saying how far a freeze or a block has got."""

import logging
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, wraps
from pathlib import Path

from fastlymcpd.app.incident import Delivery, Incident, IncidentError
from fastlymcpd.cli.change_text import Line, render, visible
from fastlymcpd.config.load import load_settings
from fastlymcpd.incident.control import MAX_TEXT_CHARACTERS, Kind
from fastlymcpd.incident.jobs import JobView

EXIT_NOT_SHARED = 3
CALLER_KINDS = ("user", "token", "subject", "group", "key", "login")
CALLER_HELP = "a login or a name from `ps`: user:ID, token:ID, subject:NAME, group:NAME or key:NAME"

log = logging.getLogger(__name__)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reason", type=_reason, default="", metavar="TEXT", help="for the audit trail and for callers"
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="default /etc/fastlymcpd/config.toml, if it exists")


def add_service_flag(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--service", type=_service_ids, action="extend", metavar="ID", help=f"{meaning}; repeatable")


def caller_name(text: str) -> str:
    name = text.strip()
    kind, colon, value = name.partition(":")
    if not (name and name.isprintable() and len(name) <= MAX_TEXT_CHARACTERS):
        raise ArgumentTypeError(f"must be {CALLER_HELP}")
    if colon and not (kind in CALLER_KINDS and value and value == value.strip()):
        raise ArgumentTypeError(f"must be {CALLER_HELP}. Write a login that has a colon as login:NAME")
    return name


def _service_ids(text: str) -> list[str]:
    ids = [each.strip() for each in text.split(",")]
    if not all(re.fullmatch("[0-9A-Za-z]{16,24}", each) for each in ids):
        raise ArgumentTypeError("takes a service's id, not its name. Leave it out to mean every service")
    return ids


def _reason(text: str) -> str:
    if len(reason := visible(" ".join(text.split()))) > MAX_TEXT_CHARACTERS:
        raise ArgumentTypeError(f"may have {MAX_TEXT_CHARACTERS} characters at most")
    return reason


def with_incident(run: Callable[[Namespace, Incident], int]) -> Callable[[Namespace], int]:
    @wraps(run)
    def running(args: Namespace) -> int:
        try:
            return run(args, Incident(partial(load_settings, getattr(args, "config", None), os.environ)))
        except IncidentError as error:
            log.error("%s", visible(str(error)))
            return 1

    return running


def impose(incident: Incident, kind: Kind, targets: Sequence[str], reason: str) -> int:
    made = incident.impose(kind, list(dict.fromkeys(targets)), reason)
    show(Line(f"In force on this host: {control}") for control in made)
    incident.warn_if_unused()
    return _report(incident.exchange())


def lift(incident: Incident, kind: Kind, targets: Sequence[str], reason: str) -> int:
    """With no targets, it lifts every control of the kind."""
    delivery = incident.exchange()
    lifted = incident.lift(lambda control: control.kind == kind and (not targets or control.target in targets), reason)
    if lifted and not delivery.problem:
        delivery = incident.exchange()
    show(Line(f"Lifted on this host: {control}") for control in lifted)
    show(Line(f"Still in force: {control}") for control in incident.controls.active())
    status = _report(delivery) if lifted else 1
    unseen = f" Another replica may. {delivery.problem}" if delivery.problem else ""
    if not lifted:
        log.error("%s", visible(f"Nothing was lifted: this host has no such {kind}.{unseen}"))
    elif missed := sorted(set(targets) - {control.target for control in lifted}):
        log.error("%s", visible(f"Not lifted: this host has no {kind} of {', '.join(missed)}.{unseen}"))
        return 1
    return status


def _report(delivery: Delivery) -> int:
    if delivery.problem:
        advice = "This host's service tells them once it can reach the store. Until then, run this on each of them."
        log.warning("Other replicas were not told. %s %s", visible(delivery.problem), advice)
        return EXIT_NOT_SHARED
    if delivery.shared:
        show([Line("The store has it, so every replica follows within a second.")])
    return 0


def job_lines(jobs: Sequence[JobView]) -> Iterator[Line]:
    rows = [("ID", "KIND", "WHO", "SECONDS", "WRITES", "STATE")]
    for job in jobs:
        state = f"{job.state}, in a draining listener" if job.draining else job.state
        rows.append((visible(job.id), job.kind, visible(job.who or "-"), f"{job.seconds:.0f}", str(job.writes), state))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield Line("  ".join(map(str.ljust, row, widths)).rstrip())


def show(lines: Iterable[Line]) -> None:
    """Each line is escaped: it may hold a caller's text, or what the service user wrote in the state directory."""
    sys.stdout.buffer.write(render(lines, colour=False).encode())
    sys.stdout.buffer.flush()
