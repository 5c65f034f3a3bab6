"""`fastlymcpd reject ID`: ends a plan, so that it can never be applied."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.cli import change_commands as shared
from fastlymcpd.cli.change_text import Line, Style


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("change", metavar="ID", help="the change to reject")
    shared.add_json_flag(parser)
    shared.add_server_flags(parser)


@shared.reports_errors
def run(args: Namespace) -> int:
    view = shared.review_for(args).reject(args.change)
    summary = [Line(line, depth=1) for line in view["summary"].split("\n")]
    shared.print_view(args, view, [Line(f"Rejected {view['change']}:", Style.BOLD), *summary])
    return 0
