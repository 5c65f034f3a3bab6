"""Words out of names and sentences, and the lists of phrases that the catalog's TOML files hold."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import filter as matching
from typing import TypeVar

T = TypeVar("T")

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])")
_WORD = re.compile(r"([a-z0-9]+(?:'(?:t|d|m|re|ve))?)(?:'[a-z]+)?")  # "don't" is a word; "service's" is "service"


def words(text: str) -> list[str]:
    """Only these ever reach FTS5, so no query can use its syntax."""
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def assign(table: Mapping[str, list[T]], names: Iterable[str]) -> dict[str, list[T]]:
    """For each name, what the table lists under every pattern that it fits."""
    found: dict[str, list[T]] = {name: [] for name in names}
    for pattern, listed in table.items():
        for name in [pattern] if pattern in found else matching(found, pattern):
            found[name] += listed
    return found


def split(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split(",")]
