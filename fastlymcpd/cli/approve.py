"""`fastlymcpd approve ID`: shows a plan, asks, and approves exactly what it showed."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.app.review import require_approvable
from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli.change_text import BLANK, Line, Style


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("change", metavar="ID", help="the change to approve")
    shared.add_yes_flag(parser)
    shared.add_json_flag(parser)
    shared.add_server_flags(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    review = shared.review_for(args)
    shown = review.show(args.change)
    require_approvable(shown)
    shared.confirm(args, shown, "approve")
    view = review.approve(args.change, shown["digest"])
    shared.print_view(args, view, [BLANK, Line(f"Approved {view['change']}. Its author can now apply it.", Style.BOLD)])
    return 0
