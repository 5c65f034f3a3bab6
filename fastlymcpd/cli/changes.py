"""`fastlymcpd changes [ID]`: recent changes, or one in full."""

import logging
from argparse import ArgumentParser, Namespace

from fastlymcpd.audit.times import MOMENT_FORMS
from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli.audit import moment_argument
from fastlymcpd.cli.change_text import change_lines, list_lines
from fastlymcpd.config.base import UsageError

DEFAULT_LIMIT = 20
MAX_LIMIT = 10_000

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("change", nargs="?", metavar="ID", help="show this change in full")
    parser.add_argument("--service", metavar="ID", help="list only changes to this service")
    parser.add_argument("--since", type=moment_argument, metavar="WHEN", help=MOMENT_FORMS)
    parser.add_argument("--limit", type=int, metavar="N", help=f"list this many at most; default {DEFAULT_LIMIT}")
    shared.add_json_flag(parser)
    shared.add_server_flags(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    if args.change is None:
        _list(args)
    elif (args.service, args.since, args.limit) != (None, None, None):
        raise UsageError("--service, --since and --limit are for the list, so leave out the ID")
    else:
        view = shared.review_for(args).show(args.change)
        shared.print_view(args, view, [*change_lines(view), *shared.next_step_lines(view)])
    return 0


def _list(args: Namespace) -> None:
    limit = DEFAULT_LIMIT if args.limit is None else args.limit
    if args.server is not None:
        raise UsageError("--server shows one change, so give its ID; the `changes` tool lists them")
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"--limit must be from 1 to {MAX_LIMIT}")
    views = shared.host_review(args).recent(args.service, args.since and args.since.timestamp(), limit + 1)
    shared.print_view(args, views[:limit], list_lines(views[:limit]) if views else ())
    if not views:
        log.info("no changes match")
    elif len(views) > limit:
        log.info("there are older changes; raise --limit to list them")
