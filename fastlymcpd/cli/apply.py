"""`fastlymcpd apply ID`: shows a plan, asks, and sends it."""

import sys
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.review import HostReview
from fastlymcpd.app.shell_changes import apply, require_token
from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli.change_text import Line, Style, change_lines, outcome_lines
from fastlymcpd.cli.configure import configure

EXIT_AWAITING_APPROVAL = 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("change", metavar="ID", help="the plan to apply, or the interrupted change to resume")
    shared.add_yes_flag(parser)
    shared.add_json_flag(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    require_token(credentials)
    view = HostReview(settings).show(args.change)
    if view["status"] in ("planned", "interrupted"):
        shared.confirm(args, view, "apply")
    elif view["status"] == "awaiting_approval":
        shared.print_view(args, view, [*change_lines(view), *shared.next_step_lines(view)])
        return EXIT_AWAITING_APPROVAL
    view = apply(settings, credentials, args.change, view["summary"], _Progress().report)
    shared.print_view(args, view, [*outcome_lines(view), *shared.next_step_lines(view)])
    return {"applied": 0, "awaiting_approval": EXIT_AWAITING_APPROVAL}.get(view["status"], 1)


class _Progress:
    def __init__(self) -> None:
        self._last = ""

    async def report(self, seconds: float, state: str) -> None:
        if state != self._last:
            self._last = state
            shared.print_lines([Line(f"Applying, {seconds:.0f} s: {state}", Style.FAINT)], sys.stderr)
