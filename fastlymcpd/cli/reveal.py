"""`fastlymcpd reveal`: opens wrappers of either kind for a person who holds the token. It uses no network."""

import asyncio
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace

from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.flags import warn_of_ignored
from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.config.settings import Settings
from fastlymcpd.shield.errors import WrapperError
from fastlymcpd.shield.shield import Shield

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wrapper", nargs="?", default="-", help="a wrapper, or text that holds some; default stdin")
    parser.add_argument("--caller", metavar="NAME", help="on the host: open those of subject:NAME or key:NAME")


def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    if args.caller is None and credentials.api_token is None and credentials.encrypt_key is None:
        raise ConfigError("reveal needs the Fastly token that read the value: give it with --token-file")
    from_stdin = args.wrapper == "-"
    if from_stdin and sys.stdin.isatty():
        raise UsageError("give a wrapper as the argument, in quotes, or pipe in text that holds some")
    text = sys.stdin.buffer.read().decode(errors="surrogateescape") if from_stdin else args.wrapper
    source = "the input" if from_stdin else "the argument"
    if args.caller is None:
        shield = Shield.for_caller(credentials.api_token, credentials.encrypt_key, settings.secrets.tweak)
    else:
        warn_of_ignored(args, ("--token-file", "--encrypt-key"), "with --caller")
        shield = Shield.for_token(asyncio.run(_signed_in_secret(settings, args.caller)))
    try:
        revealed = shield.reveal(text, source)
    except WrapperError as error:
        log.error("%s. %s", error, error.hint)
        return 1
    if revealed == text:
        log.error("%s holds no {ENCRYPTED:...} wrapper", source)
        return 1
    _write(revealed, end_line=not from_stdin)
    return 0


async def _signed_in_secret(settings: Settings, caller: str) -> str:
    # Imported here, since they are slow to load and only --caller needs them.
    from fastlymcpd.auth.principals import wrapper_secret
    from fastlymcpd.changes.store import StoreError, open_store, read_wrapper_key

    if not re.fullmatch("(subject|key):.+", caller) or not caller.isprintable():
        raise UsageError("--caller takes subject:NAME or key:NAME")
    try:
        async with open_store(settings.changes, os.environ) as store:
            return wrapper_secret(await read_wrapper_key(store, settings.changes, os.environ), caller)
    except StoreError as error:
        raise ConfigError(f"--caller needs the service's store key, so run it as root. {error}") from None


def _write(text: str, *, end_line: bool) -> None:
    if sys.stdout.isatty():  # A field holds whatever someone stored in it.
        text = _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
    if end_line and not text.endswith("\n"):
        text += "\n"
    try:
        data = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half a surrogate pair, which JSON can carry and UTF-8 can't.
        data = text.encode(errors="backslashreplace")
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
