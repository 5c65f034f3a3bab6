"""Merges the files, the environment and the flags into checked settings, and keeps where each came from."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fastlymcpd.config import mistakes
from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.config.files import CheckPath, find_files
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override, from_environment
from fastlymcpd.config.text import read_text

_ADDITIVE_KEY = "http.allow_origins"  # as in fastly/mcp, a flag adds to the variable
_MAX_DEPTH = 4  # deeper than any setting; TOML can nest tables deeper than Python can recurse
# Each entry of these forbids something, so a drop-in that leaves one out allows more than its author may think.
_RESTRICTING_LISTS = ("policy.deny", "policy.approve", "hardening.require", "supervisor.blocked_addresses")


@dataclass(frozen=True, slots=True)
class LoadedConfig:
    settings: Settings
    files: tuple[Path, ...]
    # The file, variable or flag, by a key such as `http.port` or `policy.rules[0]`. Defaults are absent.
    origins: Mapping[str, str]
    warnings: tuple[str, ...]


def load_settings(path: Path | None, environ: Mapping[str, str], overrides: Sequence[Override] = ()) -> Settings:
    return load_config(path, environ, overrides).settings


def load_config(
    path: Path | None, environ: Mapping[str, str], overrides: Sequence[Override] = (), check: CheckPath | None = None
) -> LoadedConfig:
    """`overrides` are the flags, and `check` may refuse a file. Raises ConfigError, with a line for each mistake."""
    files = find_files(path, environ, check)
    merged = _Merged()
    merged.warnings += [f"{file} is not read, because its name does not end in .toml" for file in files.misnamed]
    for file in files.read:
        merged.add_file(_parse(file), str(file), merged.tables)
    for override in (*from_environment(environ), *overrides):
        merged.add_override(override)
    try:
        settings = Settings.model_validate(merged.tables)
    except ValidationError as invalid:
        raise merged.report(invalid) from None
    return LoadedConfig(settings, files.read, merged.origins, tuple(merged.warnings))


def salvage_tables(path: Path | None, environ: Mapping[str, str]) -> tuple[dict[str, Any], bool]:
    """What can be read of a config that has a mistake, unchecked, and whether every file could be parsed."""
    try:
        files = find_files(path, environ, None).read
    except ConfigError:
        return {}, False
    merged, is_whole = _Merged(), True
    for file in files:
        try:
            merged.add_file(_parse(file), str(file), merged.tables)
        except ConfigError:
            is_whole = False
    return merged.tables, is_whole


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "the config file")
    try:
        return tomllib.loads(text + "\n")  # so that a mistake on the last line has a line number
    except (ValueError, RecursionError) as error:
        advice = ' Use straight quotes (") and plain spaces.' if set(text) & set("\u201c\u201d\u2018\u2019\xa0") else ""
        raise ConfigError(f"{path}: not valid TOML: {error}.{advice}") from None


class _Merged:
    """A later value replaces an earlier one. Tables merge key by key, and [[tables]] add up."""

    def __init__(self) -> None:
        self.tables: dict[str, Any] = {}
        self.origins: dict[str, str] = {}
        self.warnings: list[str] = []
        self._overridden: set[str] = set()

    def add_file(self, table: Mapping[str, Any], file: str, into: dict[str, Any], prefix: str = "") -> None:
        for name, value in table.items():
            key, earlier = prefix + name, into.get(name)
            if earlier not in (None, []) and _shape(earlier) != _shape(value):
                raise ConfigError(
                    f"{file}: {key}: is {_shape(value)} here, but {_shape(earlier)} in {self.origins[key]}"
                )
            if isinstance(value, dict) and key.count(".") < _MAX_DEPTH:
                into[name] = earlier or {}
                self.add_file(value, file, into[name], f"{key}.")
            elif _is_tables(value):
                into[name] = [*(earlier or ()), *value]
                self.origins |= {f"{key}[{index}]": file for index in range(len(earlier or ()), len(into[name]))}
            else:
                into[name] = value
                if key in _RESTRICTING_LISTS and _drops_entries(earlier, value):
                    self.warnings.append(
                        f"{file}: {key}: replaces the list in {self.origins[key]}, and leaves out some of its "
                        "entries. Lists do not add up: repeat the entries that should stay."
                    )
            self.origins[key] = file

    def add_override(self, override: Override) -> None:
        section, _, name = override.key.partition(".")
        table = self.tables.setdefault(section, {})
        if not isinstance(table, dict):
            return  # validation reports the file's mistake
        value, origin = override.typed(), override.source
        if override.key == _ADDITIVE_KEY and override.key in self._overridden:
            value, origin = table[name] + value, f"{origin} and {self.origins[override.key]}"
        table[name] = value
        self.origins = {key: each for key, each in self.origins.items() if not key.startswith(f"{override.key}[")}
        self.origins[override.key] = origin
        self._overridden.add(override.key)

    def report(self, invalid: ValidationError) -> ConfigError:
        lines = {}
        for error in invalid.errors():
            key = mistakes.key_of(error)
            in_file = key.partition("[")[0] not in self._overridden
            lines[key] = f"{place_of(key, self.origins)}: {key}: {mistakes.explain(error, in_file=in_file)}"
        only_flags = all(line.startswith("--") for line in lines.values())
        return (UsageError if only_flags else ConfigError)("\n".join(lines.values()))


def place_of(key: str, origins: Mapping[str, str]) -> str:
    """Where to look for a mistake in `key`: all that set its parts, or else what set it or the nearest thing above."""
    if parts := [origin for other, origin in origins.items() if other.startswith(f"{key}.") or not key]:
        return " and ".join(dict.fromkeys(parts))
    above = [other for other in origins if key == other or key.startswith((f"{other}.", f"{other}["))]
    return origins[max(above, key=len)] if above else "settings"


def _is_tables(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _shape(value: object) -> str:
    return "a [table]" if isinstance(value, dict) else "a list of [[tables]]" if _is_tables(value) else "a value"


def _drops_entries(earlier: object, later: object) -> bool:
    return isinstance(earlier, list) and isinstance(later, list) and any(item not in later for item in earlier)
