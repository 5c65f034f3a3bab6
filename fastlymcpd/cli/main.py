"""Parses the command line, and imports only the command that was asked for."""

import gc
import importlib
import logging
import os
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from types import ModuleType

from fastlymcpd import PACKAGE_RELEASE, __version__
from fastlymcpd.app.options import ONE_TOKEN_HTTP, REMOTE, SHELL, STDIO, RunOptions
from fastlymcpd.cli.flags import HTTP_NAMES, add_flags, add_result_cap, all_but, warn_of_ignored, warn_of_overridden
from fastlymcpd.cli.streams import open_standard_streams, set_up_logging
from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.linux import hangup, prctl

EXIT_USAGE = 2
EXIT_CONFIG = 78
_EXIT_INTERRUPTED = 130
_SERVERS = ("serve", "stdio", "supervise")  # SIGHUP stays blocked until they set their handlers
_REMOTE_ONLY_FLAGS = ("http_trusted_proxy", "audit_log", "remote_max_executions", "remote_execution_memory")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Command:
    """Its module in this package has `run(args)` and, if it has arguments of its own, `add_arguments(parser)`."""

    help: str
    options: RunOptions | None  # None takes no settings flags
    ignores: frozenset[str] = frozenset()  # the settings flags that it has no use for


_API = ("--read-only", "--token-file", "--api-url", "--realtime-url", "--audit-log")
_NOT_REMOTE = frozenset({"--result-dir"})  # `configure` warns of the token and the secrets, however they were set
_ONE_CALL = frozenset({"--remote-max-executions"})
_NO_SNIPPET = _ONE_CALL | {"--remote-execution-memory", "--result-dir", "--encrypt-secrets", "--no-encrypt-secrets"}


COMMANDS = {
    "serve": Command("serve MCP over HTTP; each request brings its Fastly token", REMOTE, _NOT_REMOTE),
    "stdio": Command("serve MCP on stdin and stdout, for one user", STDIO),
    "exec": Command("run JavaScript against the Fastly API", SHELL, _ONE_CALL),
    "plan": Command("show what JavaScript would change, and keep it as a plan", SHELL, _ONE_CALL),
    "apply": Command("send a plan to Fastly", SHELL, _NO_SNIPPET),
    "undo": Command("make the plan that reverses a change", SHELL, all_but(*_API)),
    "changes": Command("list recent changes, or show one", SHELL, all_but("--token-file")),
    "approve": Command("show a plan, and approve it", SHELL, all_but("--token-file", "--audit-log")),
    "reject": Command("reject a plan", SHELL, all_but("--token-file", "--audit-log")),
    "freeze": Command("refuse every write from now on, or those to some services", None),
    "unfreeze": Command("lift a freeze", None),
    "block": Command("refuse one caller from now on", None),
    "unblock": Command("lift a block", None),
    "ps": Command("list the snippets and applies that run, and what is frozen or blocked", None),
    "cancel": Command("stop a running snippet or apply", None),
    "search": Command("find API methods", SHELL, all_but("--read-only", "--input-dir")),
    "inspect": Command("describe one API method", SHELL, all_but("--read-only", "--input-dir")),
    "supervise": Command(
        "prepare the host as root, drop privilege, and keep a listener running",
        REMOTE,
        _NOT_REMOTE | {"--token-file", "--no-encrypt-secrets"},
    ),
    "reload": Command("have the running supervisor reload its config", None),
    "check-config": Command("check the settings", REMOTE),
    "doctor": Command(
        "show which protections this host gives", REMOTE, all_but("--remote-execution-memory") | HTTP_NAMES
    ),
    "audit": Command("read the audit trail", SHELL, all_but("--audit-log")),
    "new-key": Command("make a named key for a caller, and print the line to configure", None),
    "reveal": Command("decrypt a wrapper with your own token", SHELL, all_but("--token-file", "--encrypt-key")),
}


def main(argv: Sequence[str] | None = None) -> int:
    prctl.set_dumpable(False)  # before any credential is read
    open_standard_streams()
    set_up_logging()
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except ConfigError as error:
        for line in str(error).splitlines():
            log.error("%s", line)
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_CONFIG
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as under `| head`
            log.error("%s", error)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    finally:
        gc.freeze()  # Python's last collection would take half a second to free what the exit frees anyway.


def command_parser(name: str) -> ArgumentParser:
    command = COMMANDS[name]
    parser = ArgumentParser(prog=f"fastlymcpd {name}", description=command.help, allow_abbrev=False)
    parser.set_defaults(run_options=command.options)
    if add_arguments := getattr(_module(name), "add_arguments", None):
        add_arguments(parser)
    if command.options:
        add_flags(parser, http=command.options.serves_http, hidden=command.ignores)
    return parser


def bare_parser() -> ArgumentParser:
    """With no command, the flags and the modes are fastly/mcp's."""
    listing = "\n".join(f"  {name:14}{command.help}" for name, command in COMMANDS.items())
    parser = ArgumentParser(
        prog="fastlymcpd",
        usage="%(prog)s COMMAND [options]\n       %(prog)s [options]",
        description=f"Lets AI agents work a Fastly account over MCP.\n\ncommands:\n{listing}\n\n"
        "With no command it takes fastly-mcp's options, and serves stdio unless they say otherwise.",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    version = f"{__version__}-{PACKAGE_RELEASE}" if PACKAGE_RELEASE else __version__
    parser.add_argument("-V", "--version", action="version", version=version)
    parser.add_argument("--remote-http", action="store_true", help="the same as the command `serve`")
    parser.add_argument("--transport", metavar="stdio|http", help="`http` serves HTTP with the server's own token")
    add_result_cap(parser)
    add_flags(parser, http=True)
    return parser


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"fastlymcpd.cli.{name.replace('-', '_')}")


def _run(argv: list[str]) -> int:
    if argv and not argv[0].startswith("-"):
        name = argv[0]
        if name not in COMMANDS:
            nearest = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, COMMANDS, 1))
            raise UsageError(f"unknown command.{nearest} `fastlymcpd --help` lists them.")
        if name not in _SERVERS:
            hangup.unblock()
        return _run_command(name, command_parser(name).parse_args(argv[1:]), COMMANDS[name].ignores)
    args, rest = bare_parser().parse_known_args(argv)
    if rest and rest[0] in COMMANDS:
        raise UsageError(f"options go after the command: fastlymcpd {rest[0]} [options]")
    if rest:
        raise UsageError(f"unknown argument {rest[0].partition('=')[0]}; `fastlymcpd --help` lists the options")
    args.run_options = _bare_options(args)
    if args.run_options.serves_http:
        return _run_command("serve", args, _NOT_REMOTE if args.run_options.multi_user else frozenset())
    return _run_command("stdio", args, HTTP_NAMES)


def _run_command(name: str, args: Namespace, ignored: frozenset[str]) -> int:
    warn_of_ignored(args, ignored, f"on `{name}`")
    warn_of_overridden(args, ignored)
    return int(_module(name).run(args))


def _bare_options(args: Namespace) -> RunOptions:
    given = args.transport if args.transport is not None else os.environ.get("FASTLY_MCP_TRANSPORT") or None
    transport = given if given is None else given.strip().lower()
    if transport not in (None, "stdio", "http"):
        raise UsageError("--transport and FASTLY_MCP_TRANSPORT take `stdio` or `http`")
    if args.remote_http:
        if transport == "stdio":
            raise UsageError("--remote-http serves HTTP, but --transport or FASTLY_MCP_TRANSPORT says stdio")
        return REMOTE
    for dest in _REMOTE_ONLY_FLAGS:
        if getattr(args, dest) is not None:
            raise UsageError(f"--{dest.replace('_', '-')} needs --remote-http, or a command such as `stdio`")
    return ONE_TOKEN_HTTP if transport == "http" else STDIO
