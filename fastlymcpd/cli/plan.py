"""`fastlymcpd plan CODE`: shows what a snippet would change, and keeps that as a plan."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from fastlymcpd.app.shell_changes import plan
from fastlymcpd.changes.view import View
from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli import exec as exec_command
from fastlymcpd.cli.change_text import BLANK, Line, Style, change_lines, quoted
from fastlymcpd.cli.configure import configure


def add_arguments(parser: ArgumentParser) -> None:
    exec_command.add_arguments(parser)
    parser.add_argument("--reason", default="", metavar="TEXT", help="why, for approvers and the audit trail")
    shared.add_json_flag(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    view = plan(settings, credentials, exec_command.read_arguments(args) | {"reason": args.reason})
    shared.print_view(args, view, _lines(view))
    return int("error" in view)


def _lines(view: View) -> Iterator[Line]:
    if "error" in view:
        yield Line(f"No plan was made: {view['error']}", Style.RED)
    elif "change" in view:
        yield from (*change_lines(view), BLANK)
    else:
        yield Line("The snippet makes no writes, so there is no plan.", Style.BOLD)
    for name in ("line", "status", "body", "console", "writes", "result"):
        if view.get(name) is not None and (name != "status" or "error" in view):
            yield Line(f"{name.capitalize()}: {quoted(view[name])}")
    if "resultFile" in view:
        yield Line(f"Result file: {quoted(view['resultFile'])}")
    if "hint" in view:
        yield Line(f"Hint: {view['hint']}")
    if "change" in view:
        yield Line("Nothing has been sent.")
        yield from shared.next_step_lines(view)[1:]
