"""`fastlymcpd inspect METHOD`: the `inspect` tool from a shell."""

from argparse import ArgumentParser, Namespace

from fastlymcpd.cli.shell_tools import look_up
from fastlymcpd.tools.definitions import INSPECT


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", help=INSPECT.argument_description)


def run(args: Namespace) -> int:
    return look_up(INSPECT, args.method, args)
