"""What the commands on changes share: their flags, their output, and asking before they act."""

import asyncio
import json
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TextIO

from fastlymcpd.app.review import HostReview, Review, ServerReview
from fastlymcpd.changes.history import ChangeError
from fastlymcpd.changes.store import StoreError
from fastlymcpd.changes.view import View
from fastlymcpd.cli.change_text import BLANK, Line, change_lines, render, visible
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.flags import overrides, warn_of_ignored
from fastlymcpd.config.base import UsageError
from fastlymcpd.config.load import load_settings

CONFIRMATION = "yes"

log = logging.getLogger(__name__)


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, not text")


def add_yes_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")


def add_server_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--server", metavar="URL", help="ask this server, with the Fastly token, key or access token in --token-file"
    )
    parser.add_argument("--server-token-file", type=Path, metavar="FILE", help="the server's deployment token")
    parser.add_argument("--sign-in", action="store_true", help="sign in to the server with a browser")
    parser.add_argument("--client-id", metavar="ID", help="sign in as this OAuth client, and do not register one")


def review_for(args: Namespace) -> Review:
    if args.server is None:
        return host_review(args)
    warn_of_ignored(args, ("--audit-log",), "with --server")
    settings, credentials = configure(args)
    # Made first, so that a wrong URL is refused before anyone is sent to a browser.
    review = ServerReview(args.server, settings, credentials.api_token, args.server_token_file)
    if not (args.sign_in or args.client_id):
        return review
    from fastlymcpd.app.browser_sign_in import sign_in  # slow to load

    warn_of_ignored(args, ("--token-file",), "with --sign-in")
    return ServerReview(args.server, settings, asyncio.run(sign_in(args.server, args.client_id, settings.api)), None)


def host_review(args: Namespace) -> HostReview:
    for name in ("server_token_file", "sign_in", "client_id"):
        if getattr(args, name, None):
            raise UsageError(f"--{name.replace('_', '-')} needs --server")
    warn_of_ignored(args, ("--token-file",), "without --server")
    return HostReview(load_settings(args.config, os.environ, overrides(args)))


def reports_errors(run: Callable[[Namespace], int]) -> Callable[[Namespace], int]:
    @wraps(run)
    def reporting(args: Namespace) -> int:
        try:
            return run(args)
        except (ChangeError, StoreError) as error:
            hint = error.hint if isinstance(error, ChangeError) else ""
            if args.json:
                print_json({"error": str(error)} | ({"hint": hint} if hint else {}))
            log.error("%s", visible(f"{error} {hint}".strip()))
            return 1

    return reporting


def print_view(args: Namespace, view: View | list[View], lines: Iterable[Line]) -> None:
    if args.json:
        print_json(view)
    else:
        print_lines(lines, sys.stdout)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    stream.buffer.write(render(lines, colour=colour).encode())
    stream.buffer.flush()


def next_step_lines(view: View) -> list[Line]:
    if view["status"] == "awaiting_approval":
        why = Line(f"It needs approval: {view.get('needsApproval')}")
        return [BLANK, why, Line(f"To approve it: fastlymcpd approve {view['change']}")]
    if view["status"] in ("planned", "interrupted") and view["origin"] != "execute" and view["steps"]:
        verb = "apply" if view["status"] == "planned" else "resume"
        flag = " --input-dir DIR" if view.get("files") else ""
        return [BLANK, Line(f"To {verb} it: fastlymcpd apply{flag} {view['change']}")]
    return []


def confirm(args: Namespace, view: View, verb: str) -> None:
    """Shows the change, and raises ChangeError unless the person agrees. With `--json`, stdout stays JSON."""
    if not (args.json and args.yes):
        print_lines(change_lines(view), sys.stderr if args.json else sys.stdout)
    if args.yes:
        return
    print(f'\nType "{CONFIRMATION}" to {verb} this change: ', end="", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline(100)
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    if answer.strip().lower() != CONFIRMATION.encode():
        raise ChangeError("Not confirmed, so nothing was done.", "" if answer else "In a script, pass --yes.")
