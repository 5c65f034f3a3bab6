"""`fastlymcpd audit`: the Fastly calls in the audit trail."""

import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path

from fastlymcpd.audit.calls import CallRecord, Findings, Query, find_calls
from fastlymcpd.audit.reader import (
    UNIT,
    TrailError,
    file_lines,
    files_have_records,
    journal_has_records,
    journal_lines,
    service_file,
)
from fastlymcpd.audit.record import summary
from fastlymcpd.audit.table import describe_gap, json_lines, table_lines
from fastlymcpd.audit.times import MOMENT_FORMS, parse_moment
from fastlymcpd.cli.flags import overrides, warn_of_ignored
from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.config.load import load_settings, salvage_tables

MAX_GAPS_SHOWN = 10

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    when = "an age (30m, 1h, 7d) or an ISO 8601 time, UTC unless it says otherwise"
    parser.add_argument("--since", type=moment_argument, metavar="WHEN", help=when)
    parser.add_argument("--until", type=moment_argument, metavar="WHEN", help="as for --since")
    parser.add_argument("--writes", action="store_true", help="only writes, refused ones included")
    parser.add_argument("--service", metavar="ID", help="only calls that name this service")
    parser.add_argument("--token", metavar="ID", help="only calls by the token with this id (not the token itself)")
    parser.add_argument("--user", metavar="NAME", help="only calls by this login, subject, key or Fastly user id")
    parser.add_argument("--customer", metavar="ID", help="only this Fastly account's calls")
    parser.add_argument("--request", metavar="ID", help="only this request: our id, the client's, or a trace id")
    parser.add_argument("--json", action="store_true", help="print a JSON array, not a table")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--file", type=Path, help="read this file and its rotations; default audit.file, if it is set")
    source.add_argument("--unit", help=f"read this unit's records from the journal; default {UNIT}")


def run(args: Namespace) -> int:
    if args.since and args.until and args.since > args.until:
        raise UsageError("--since is later than --until, so nothing could match")
    if args.user and args.user.startswith("group:"):
        raise UsageError("--user takes a login, a subject, a key's name or a Fastly user id. Records name no groups.")
    query = Query(args.since, args.until, args.writes, args.service, args.token, args.user, args.customer, args.request)
    try:
        with find_calls(_lines(args), query) as findings:
            for line in json_lines(findings.calls) if args.json else _table(findings.calls):
                print(line)
    except TrailError as error:
        log.error("%s", error)
        return 1
    if findings.other_records and not args.json:
        print("", *(f"{record['time']}  {summary(record)}" for record in findings.other_records), sep="\n")
    _warn_of_losses(findings)
    return 0


def _table(calls: Iterator[CallRecord]) -> Iterator[str]:
    if first := next(calls, None):
        yield from table_lines(chain([first], calls))
    else:
        log.info("no calls match")


def _warn_of_losses(findings: Findings) -> None:
    if findings.unreadable_lines:
        log.warning("lines skipped because they are torn or not audit records: %d", findings.unreadable_lines)
    if findings.dropped_records:
        log.warning("records that the server could not write, so calls may be missing: %d", findings.dropped_records)
    for gap in findings.gaps[:MAX_GAPS_SHOWN]:
        log.warning("missing from the trail: %s", describe_gap(gap))
    if rest := findings.gaps[MAX_GAPS_SHOWN:]:
        log.warning("later gaps, which --since can show: %d", len(rest))


def _lines(args: Namespace) -> Iterator[bytes]:
    """Says which source it reads, and whether the other has records of the period too."""
    if args.file or args.unit:
        warn_of_ignored(args, ("--config", "--audit-log"), "with --file or --unit")
    file = args.file if args.file or args.unit else _configured_file(args)
    unit = args.unit or UNIT
    unit += "" if unit.endswith((".service", ".scope")) else ".service"
    if file is not None:
        log.info("reading %s", file)
        if journal_has_records(unit, args.since, args.until):
            log.info("the journal has records too; --unit %s reads them", unit)
        return file_lines(file, log.warning)
    log.info("reading the journal of %s", unit)
    if (file := service_file()) and files_have_records(file, args.since):
        log.info("%s has records too; --file reads them", file)
    return journal_lines(unit, args.since, args.until)


def _configured_file(args: Namespace) -> Path | None:
    """An incident may well begin with a bad edit, so a mistake in the config must not hide the trail."""
    flags = overrides(args)
    try:
        return load_settings(args.config, os.environ, flags).audit.file
    except UsageError:
        raise
    except ConfigError as error:
        log.warning("going on although the config can't be used: %s", str(error).partition("\n")[0])
    tables, is_whole = salvage_tables(args.config, os.environ)
    match next((flag.typed() for flag in flags if flag.key == "audit.file"), tables):
        case str(path) | {"audit": {"file": str(path)}} if path and path.isprintable():
            with suppress(RuntimeError):  # no such user's home
                return Path(path).expanduser()
    return None if is_whole else service_file()


def moment_argument(text: str) -> datetime:
    if moment := parse_moment(text):
        return moment
    raise ArgumentTypeError(f"give {MOMENT_FORMS}")
