"""`fastlymcpd audit`: the Fastly calls in the audit trail."""

import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

from fastlymcpd.audit.calls import CallRecord, Query, find_calls
from fastlymcpd.audit.reader import UNIT, TrailError, file_lines, journal_lines
from fastlymcpd.audit.table import json_lines, table_lines
from fastlymcpd.audit.times import MOMENT_FORMS, parse_moment
from fastlymcpd.cli.flags import overrides, warn_of_ignored
from fastlymcpd.config.base import UsageError
from fastlymcpd.config.load import load_settings

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    when = "an age (30m, 1h, 7d) or an ISO 8601 time, UTC unless it says otherwise"
    parser.add_argument("--since", type=moment_argument, metavar="WHEN", help=when)
    parser.add_argument("--until", type=moment_argument, metavar="WHEN", help="as for --since")
    parser.add_argument("--writes", action="store_true", help="only writes, refused ones included")
    parser.add_argument("--service", metavar="ID", help="only calls that name this service")
    parser.add_argument("--token", metavar="ID", help="only calls by the token with this id (not the token itself)")
    parser.add_argument("--user", metavar="ID", help="only this Fastly user's calls")
    parser.add_argument("--customer", metavar="ID", help="only this Fastly account's calls")
    parser.add_argument("--json", action="store_true", help="print a JSON array, not a table")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--file", type=Path, help="read this file and its rotations; default audit.file, if it is set")
    source.add_argument("--unit", help=f"read this unit's records from the journal; default {UNIT}")


def run(args: Namespace) -> int:
    if args.since and args.until and args.since > args.until:
        raise UsageError("--since is later than --until, so nothing could match")
    query = Query(args.since, args.until, args.writes, args.service, args.token, args.user, args.customer)
    try:
        with find_calls(_lines(args), query) as findings:
            for line in json_lines(findings.calls) if args.json else _table(findings.calls):
                print(line)
    except TrailError as error:
        log.error("%s", error)
        return 1
    if findings.unreadable_lines:
        log.warning("lines skipped because they are torn or not audit records: %d", findings.unreadable_lines)
    if findings.dropped_records:
        log.warning("records that the server could not write, so calls may be missing: %d", findings.dropped_records)
    return 0


def _table(calls: Iterator[CallRecord]) -> Iterator[str]:
    if first := next(calls, None):
        yield from table_lines(chain([first], calls))
    else:
        log.info("no calls match")


def _lines(args: Namespace) -> Iterator[bytes]:
    file = args.file
    if file is None and args.unit is None:
        file = load_settings(args.config, os.environ, overrides(args)).audit.file
    else:
        warn_of_ignored(args, ("--config", "--audit-log"), "with --file or --unit")
    if file is not None:
        return file_lines(file, log.warning)
    unit = args.unit or UNIT
    return journal_lines(unit if unit.endswith((".service", ".scope")) else f"{unit}.service", args.since, args.until)


def moment_argument(text: str) -> datetime:
    if moment := parse_moment(text):
        return moment
    raise ArgumentTypeError(f"give {MOMENT_FORMS}")
