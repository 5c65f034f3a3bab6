"""The flags that change settings."""

import logging
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.config.base import UsageError
from fastlymcpd.config.output import MIN_RESULT_BYTES
from fastlymcpd.config.sources import Override

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    key: str
    help: str
    metavar: str | None = None  # None for a switch
    value: str = "true"  # a switch's
    repeats: bool = False

    @property
    def dest(self) -> str:
        return _dest(self.name)


COMMON_FLAGS = (
    Flag("--read-only", "policy.read_only", "refuse every write"),
    Flag("--token-file", "api.token_file", "the Fastly token, for the one-token modes", "FILE"),
    Flag("--api-url", "api.url", "default https://api.fastly.com", "URL"),
    Flag("--realtime-url", "api.realtime_url", "default https://rt.fastly.com", "URL"),
    Flag("--audit-log", "audit.file", "append audit records here, as JSON lines", "FILE"),
    Flag("--remote-max-executions", "admission.max_executions", "executions that run at once, 1 to 256", "N"),
    Flag("--remote-execution-memory", "sandbox.memory_mb", "memory for each execution, default 512", "MIB"),
    Flag("--encrypt-secrets", "secrets.encrypt", "encrypt secrets in results (the default)"),
    Flag("--no-encrypt-secrets", "secrets.encrypt", "show secrets to the model; not in remote mode", value="false"),
    Flag("--result-dir", "results.directory", "where oversized results go, or `off`; not in remote mode", "DIR"),
    Flag("--input-dir", "inputs.directory", "let snippets read and send its files; not in remote mode", "DIR"),
)
HTTP_FLAGS = (
    Flag("--http-host", "http.host", "address to listen on, default 127.0.0.1", "HOST"),
    Flag("--http-port", "http.port", "default 8231; 0 picks a free one", "PORT"),
    Flag("--http-socket", "http.socket", "listen on this Unix socket instead", "PATH"),
    Flag("--http-path", "http.path", "default /mcp", "PATH"),
    Flag("--http-allow-network", "http.allow_network", "listen on every interface, and answer to its addresses"),
    Flag("--http-allow-origin", "http.allow_origins", "allow a browser origin; repeatable", "ORIGIN", repeats=True),
    Flag("--http-allow-host", "http.allow_hosts", "allow a Host header; repeatable", "HOST", repeats=True),
    Flag(
        "--http-trusted-proxy", "http.trusted_proxies", "believe its X-Forwarded-For; repeatable", "CIDR", repeats=True
    ),
    Flag("--http-auth-token-file", "http.auth_token_file", "bearer tokens that callers must send, one a line", "FILE"),
    Flag("--http-json", "http.response_mode", "always answer with JSON", value="json"),
    Flag("--http-sse", "http.response_mode", "answer with an event stream", value="sse"),
)
HTTP_NAMES = frozenset({*(flag.name for flag in HTTP_FLAGS), "--http-auth-token"})
# The first flag makes the others moot.
_OVERRIDING = {
    "--http-socket": ("--http-host", "--http-port"),
    "--http-auth-token-file": ("--http-auth-token",),
    "--no-encrypt-secrets": ("--encrypt-key",),
}


def all_but(*used: str) -> frozenset[str]:
    """The common flags that a command ignores, from those that it uses."""
    return frozenset({*(flag.name for flag in COMMON_FLAGS), "--encrypt-key"}.difference(used))


def add_flags(parser: ArgumentParser, *, http: bool, hidden: Collection[str] = ()) -> None:
    """`hidden` flags are accepted, but left out of the help."""
    group = parser.add_argument_group("settings (see fastlymcpd.toml(5) for all of them)")
    group.add_argument("--config", type=Path, metavar="FILE", help="default /etc/fastlymcpd/config.toml, if it exists")
    for flag in COMMON_FLAGS + (HTTP_FLAGS if http else ()):
        text = SUPPRESS if flag.name in hidden else flag.help
        if flag.metavar is None:
            group.add_argument(flag.name, action="store_const", const=flag.value, help=text)
        else:
            group.add_argument(flag.name, action="append" if flag.repeats else "store", metavar=flag.metavar, help=text)
    text = SUPPRESS if "--encrypt-key" in hidden else "the key for secrets; prefer secrets.key_file"
    group.add_argument("--encrypt-key", metavar="HEX", help=text)
    if http:
        text = SUPPRESS if "--http-auth-token" in hidden else "a bearer token; prefer --http-auth-token-file"
        group.add_argument("--http-auth-token", metavar="TOKEN", help=text)


def add_result_cap(parser: ArgumentParser) -> None:
    """It is not an override, since it can't raise the setting."""
    text = "lower results.max_bytes, for a client that takes less"
    parser.add_argument("--max-result-bytes", type=_result_cap, metavar="N", help=text)


def _result_cap(text: str) -> int:
    if not text.isdecimal() or int(text) < MIN_RESULT_BYTES:
        raise ArgumentTypeError(f"give a number of bytes, in digits alone, and at least {MIN_RESULT_BYTES}")
    return int(text)


def warn_of_ignored(args: Namespace, names: Collection[str], when: str) -> None:
    """A warning and not an error, so that a script can give every command the same flags."""
    for name in sorted(names):
        if _is_given(args, name):
            log.warning("%s has no effect %s", name, when)


def warn_of_overridden(args: Namespace, ignored: Collection[str]) -> None:
    for name, moot in _OVERRIDING.items():
        if _is_given(args, name) and name not in ignored:
            warn_of_ignored(args, moot, f"with {name}")


def _is_given(args: Namespace, name: str) -> bool:
    return getattr(args, _dest(name), None) is not None


def _dest(name: str) -> str:
    return name.removeprefix("--").replace("-", "_")


def overrides(args: Namespace) -> list[Override]:
    given: dict[str, Override] = {}
    for flag in COMMON_FLAGS + HTTP_FLAGS:
        if (value := getattr(args, flag.dest, None)) is not None:
            if flag.key in given:
                raise UsageError(f"{given[flag.key].source} and {flag.name} can't be used together")
            given[flag.key] = Override(flag.key, value, flag.name)
    if "audit.file" in given:  # the flag wins over whichever sink the file names
        given["audit.sink"] = Override("audit.sink", "file", "--audit-log")
    return list(given.values())
