"""Merges the file, the environment and the flags into checked settings."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fastlymcpd.config import mistakes
from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override, from_environment
from fastlymcpd.config.text import read_text

DEFAULT_PATH = Path("/etc/fastlymcpd/config.toml")
_ADDITIVE_KEY = "http.allow_origins"  # as in fastly/mcp, a flag adds to the variable


def config_path(given: Path | None, environ: Mapping[str, str]) -> Path | None:
    """The file that applies. One that was asked for must exist; the default need not."""
    if given is not None:
        return given
    if named := environ.get("FASTLYMCPD_CONFIG"):
        return Path(named)
    try:
        DEFAULT_PATH.lstat()
    except FileNotFoundError:
        return None
    except OSError:
        pass  # it may hold a policy, so let reading it fail rather than run without
    return DEFAULT_PATH


def load_settings(path: Path | None, environ: Mapping[str, str], overrides: Sequence[Override] = ()) -> Settings:
    """`overrides` are the flags. Raises ConfigError, with a line for each mistake."""
    path = config_path(path, environ)
    tables = _parse(path) if path else {}
    sources: dict[str, str] = {}
    for override in (*from_environment(environ), *overrides):
        section, _, name = override.key.partition(".")
        table = tables.setdefault(section, {})
        if isinstance(table, dict):  # else the file's mistake is reported below
            value = override.typed()
            if override.key == _ADDITIVE_KEY and override.key in sources:
                value = table[name] + value
            table[name] = value
            sources[override.key] = override.source
    try:
        return Settings.model_validate(tables)
    except ValidationError as invalid:
        raise _report(invalid, path, sources) from None


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "the config file")
    try:
        return tomllib.loads(text + "\n")  # so that a mistake on the last line has a line number
    except (ValueError, RecursionError) as error:
        advice = ' Use straight quotes (") and plain spaces.' if set(text) & set("\u201c\u201d\u2018\u2019\xa0") else ""
        raise ConfigError(f"{path}: not valid TOML: {error}.{advice}") from None


def _report(invalid: ValidationError, path: Path | None, sources: Mapping[str, str]) -> ConfigError:
    lines = {}
    for error in invalid.errors():
        key = mistakes.key_of(error)
        source = sources.get(key.partition("[")[0])
        place = source or str(path or "settings")
        lines[key] = f"{place}: {key}: {mistakes.explain(error, in_file=source is None)}"
    only_flags = all(line.startswith("--") for line in lines.values())
    return (UsageError if only_flags else ConfigError)("\n".join(lines.values()))
