"""The data in vocabulary/: operators' words for Fastly's."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import filter as matching
from pathlib import Path
from typing import Any, TypeVar

DIRECTORY = Path(__file__).with_name("vocabulary")

T = TypeVar("T")

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])")
_WORD = re.compile(r"([a-z0-9]+(?:'(?:t|d|m|re|ve))?)(?:'[a-z]+)?")  # "don't" is a word; "service's" is "service"


class Intent(StrEnum):
    """What the asker wants done."""

    UNSTATED = "unstated"
    LIST = "list"
    READ = "read"
    CREATE = "create"
    UPDATE = "update"
    WRITE = "write"  # create or update
    DELETE = "delete"
    ENABLE = "enable"
    DISABLE = "disable"


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """Phrases are lower-case words with one space between them."""

    ignored: frozenset[str]
    plain_verbs: frozenset[str]
    intents: Mapping[str, Intent]
    question_openers: frozenset[str]
    shapes: Mapping[str, re.Pattern[str]]
    sentences: Mapping[str, re.Pattern[str]]
    synonyms: Mapping[str, list[str]]  # a phrase, and Fastly's words for it
    everyday: list[str]  # from here on, patterns
    rare: list[str]
    families: list[str]
    class_names: Mapping[str, list[str]]
    method_names: Mapping[str, list[str]]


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


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DIRECTORY / name).read_text(encoding="utf-8"))


def load_vocabulary() -> Vocabulary:
    language, classes = _read("words.toml"), _read("classes.toml")
    synonyms: dict[str, list[str]] = {}
    for word, others in language["synonyms"].items():
        for other in split(others):
            synonyms.setdefault(other, []).append(word)
    return Vocabulary(
        ignored=frozenset(split(language["ignored"])),
        plain_verbs=frozenset(split(language["plain_verbs"])),
        intents={verb: Intent(intent) for intent, verbs in language["intents"].items() for verb in split(verbs)},
        question_openers=frozenset(split(language["questions"]["openers"])),
        shapes={word: re.compile(shape) for word, shape in language["shapes"].items()},
        sentences={topic: re.compile(pattern) for topic, pattern in language["sentences"].items()},
        synonyms=synonyms,
        everyday=split(classes["everyday"]),
        rare=split(classes["rare"]),
        families=split(classes["families"]),
        class_names={pattern: split(names) for pattern, names in classes["names"].items()},
        method_names={pattern: split(names) for pattern, names in _read("methods.toml").items()},
    )
