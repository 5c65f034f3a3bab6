"""Settings that arrive as text, from flags and environment variables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Union, get_args, get_origin

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.policy import PolicySettings
from fastlymcpd.config.settings import Settings

_PREFIX = "FASTLYMCPD_"
_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}

# fastly/mcp's names. Ours, FASTLYMCPD_<SECTION>_<KEY>, win over them.
_FASTLY_MCP_VARIABLES = {
    "FASTLY_MCP_HTTP_PORT": "http.port",
    "FASTLY_MCP_HTTP_ALLOW_ORIGIN": "http.allow_origins",
    "FASTLY_MCP_ENCRYPT_SECRETS": "secrets.encrypt",
    "FASTLY_MCP_ENCRYPT_TWEAK": "secrets.tweak",
    "FASTLY_MCP_RESULT_DIR": "results.directory",
}
# Kubernetes gives a pod these for each service in its namespace, such as one named fastlymcpd-metrics.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)"
)


@dataclass(frozen=True, slots=True)
class Override:
    key: str  # section.key
    value: str | list[str]
    source: str  # the flag or the variable, for messages

    def typed(self) -> object:
        """The value as TOML would have given it. Text that does not convert stays text, for validation to refuse."""
        section, _, name = self.key.partition(".")
        field = type(getattr(Settings(), section)).model_fields.get(name)
        if field is None or isinstance(self.value, list):
            return self.value
        text = self.value.strip()
        kinds = _kinds(field.annotation)
        if kinds & {list, tuple}:
            return [item.strip() for item in text.split(",") if item.strip()]
        if bool in kinds:
            return _BOOLEANS.get(text.lower(), text)
        if kinds & {int, float} and text.isascii() and text.removeprefix("-").replace(".", "", 1).isdigit():
            return float(text) if "." in text or len(text) > 20 else int(text)
        return self.value


def _kinds(annotation: object) -> set[object]:
    """The types that a value can have, without their constraints or those of their items."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _kinds(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return {kind for part in get_args(annotation) for kind in _kinds(part)}
    return {origin or annotation}


def from_environment(environ: Mapping[str, str]) -> Iterator[Override]:
    environ = {name: value for name, value in environ.items() if not _SERVICE_LINK.match(f"{name}={value}")}
    for variable, key in _FASTLY_MCP_VARIABLES.items():
        if environ.get(variable):
            yield Override(key, environ[variable], variable)
    for variable, value in sorted(environ.items()):
        if not (variable.startswith(_PREFIX) and value):
            continue
        key = variable.removeprefix(_PREFIX).lower()
        if key in PolicySettings.model_fields:  # to ignore it would allow what its author meant to forbid
            raise ConfigError(f"{variable}: unknown variable; use {_PREFIX}POLICY_{key.upper()}")
        section, _, name = key.partition("_")
        if section in Settings.model_fields and name:  # others, such as FASTLYMCPD_CONFIG, are not settings
            yield Override(f"{section}.{name}", value, variable)
