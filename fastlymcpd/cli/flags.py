"""The flags that change settings."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.config.base import UsageError
from fastlymcpd.config.sources import Override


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
        return self.name.removeprefix("--").replace("-", "_")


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


def add_flags(parser: ArgumentParser, *, http: bool) -> None:
    group = parser.add_argument_group("settings (see fastlymcpd.toml(5) for all of them)")
    group.add_argument("--config", type=Path, metavar="FILE", help="default /etc/fastlymcpd/config.toml, if it exists")
    for flag in COMMON_FLAGS + (HTTP_FLAGS if http else ()):
        if flag.metavar is None:
            group.add_argument(flag.name, action="store_const", const=flag.value, help=flag.help)
        else:
            group.add_argument(
                flag.name, action="append" if flag.repeats else "store", metavar=flag.metavar, help=flag.help
            )
    group.add_argument("--encrypt-key", metavar="HEX", help="the key for secrets; prefer secrets.key_file")
    if http:
        group.add_argument("--http-auth-token", metavar="TOKEN", help="a bearer token; prefer --http-auth-token-file")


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
