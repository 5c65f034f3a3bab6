"""`fastlymcpd undo ID`: makes the plan that reverses a change. It sends no write."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.shell_changes import undo
from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli.change_text import BLANK, Line, Style, change_lines, remark_lines
from fastlymcpd.cli.configure import configure


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("change", metavar="ID", help="the change to reverse")
    shared.add_json_flag(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    view = undo(*configure(args), args.change)
    if "change" not in view:
        shared.print_view(args, view, [Line(view["error"], Style.RED), *remark_lines(view)])
        return 1
    lines = [*change_lines(view), BLANK, Line("Nothing has been sent."), *shared.next_step_lines(view)[1:]]
    shared.print_view(args, view, lines)
    return 0
