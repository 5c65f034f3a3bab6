"""Explains a validation error: the key, what is wrong, and the nearest valid key. Values are never quoted."""

import difflib
from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from fastlymcpd.config.settings import Settings

_TYPES = {
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "string_type": "must be a string, in quotes",
    "path_type": "must be a path, in quotes",
    "list_type": 'must be a list, such as ["a", "b"]',
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "model_type": "must be a table, with its keys under a [header]",
    "dict_type": "must be a table, with its keys under a [header]",
    "missing": "is required here",
}


def key_of(error: ErrorDetails) -> str:
    """Such as `policy.rules[0].deny`."""
    parts = (part for part in error["loc"] if isinstance(part, int) or "[" not in part)  # the rest name union members
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


def explain(error: ErrorDetails, *, in_file: bool) -> str:
    if error["type"] == "extra_forbidden":
        return _unknown([part for part in error["loc"] if isinstance(part, str)])
    text = _TYPES.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return text if in_file else text.partition(", with")[0].partition(", in quotes")[0]


def _unknown(path: Sequence[str]) -> str:
    *tables, name = path
    name = name.lower().replace("-", "_")
    keys = list(_keys(Settings))
    siblings = [key for key in keys if list(key[:-1]) == tables]
    exact = [key for key in keys if "_".join(key) == name] + [key for key in siblings + keys if key[-1] == name]
    for candidates, cutoff in ((exact, 0.0), (siblings, 0.6), (keys, 0.8), (siblings, 0.0)):
        if close := difflib.get_close_matches(name, [key[-1] for key in candidates], 1, cutoff):
            nearest = next(key for key in candidates if key[-1] == close[0])
            return f"unknown key; the nearest valid one is {'.'.join(nearest)}"
    return "unknown key"


def _keys(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (name,)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from ((name, *key) for key in _keys(kind))
