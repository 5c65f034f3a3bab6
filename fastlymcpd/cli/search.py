"""`fastlymcpd search QUERY`: the `search` tool from a shell."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.cli.shell_tools import look_up
from fastlymcpd.tools.definitions import SEARCH


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help=SEARCH.argument_description)


def run(args: Namespace) -> int:
    return look_up(SEARCH, " ".join(args.query), args)
