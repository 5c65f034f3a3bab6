"""Renders the settings as TOML, one to a line, each with its origin in a comment. Secrets are hidden."""

import re
from collections.abc import Iterator, Mapping

from fastlymcpd.app.config_ids import looks_secret
from fastlymcpd.config.load import LoadedConfig

_HIDDEN = '"(hidden)"'
_SECRET_KEYS = re.compile(r"secrets\.tweak|identity\.keys\..*")


def dump_lines(loaded: LoadedConfig) -> Iterator[str]:
    return _table(loaded.settings.model_dump(mode="json"), loaded.origins, key="", spelled="")


def _table(table: Mapping[str, object], origins: Mapping[str, str], key: str, spelled: str) -> Iterator[str]:
    for name, value in table.items():
        full, left = key + name, spelled + _name(name)
        if isinstance(value, dict) and value:
            yield from _table(value, origins, f"{full}.", f"{left}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield f"{left} = ["
            yield from (f"  {_value(row)},{_comment(origins, f'{full}[{at}]')}" for at, row in enumerate(value))
            yield "]"
        elif value is None:
            yield f"# {left} is not set"
        else:
            yield f"{left} = {_HIDDEN if _SECRET_KEYS.fullmatch(full) else _value(value)}{_comment(origins, full)}"


def _comment(origins: Mapping[str, str], key: str) -> str:
    return f"  # {_escape(origins.get(key, 'default'))}"


def _name(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else f'"{_escape(name)}"'


def _value(value: object) -> str:
    match value:
        case str():
            return _HIDDEN if looks_secret(value.removeprefix("user:")) else f'"{_escape(value)}"'
        case list():
            return f"[{', '.join(map(_value, value))}]"
        case dict():
            pairs = (f"{name} = {_value(each)}" for name, each in value.items() if each not in (None, []))
            return f"{{ {', '.join(pairs)} }}"
        case _:
            return str(value).lower()


def _escape(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in text)
