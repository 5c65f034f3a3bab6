"""`fastlymcpd search QUERY`: the `search` tool from a shell."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.cli.shell_tools import print_lookup
from fastlymcpd.tools.definitions import SEARCH


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help=SEARCH.arguments[0].description)


def run(args: Namespace) -> int:
    return print_lookup(SEARCH, " ".join(args.query), args)
