"""`fastlymcpd inspect METHOD`: the `inspect` tool from a shell."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.cli.shell_tools import print_lookup
from fastlymcpd.tools.definitions import INSPECT


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", help=INSPECT.arguments[0].description)


def run(args: Namespace) -> int:
    return print_lookup(INSPECT, args.method, args)
