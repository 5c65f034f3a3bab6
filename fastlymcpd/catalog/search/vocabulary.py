"""The data in the TOML files beside this one: operators' words for Fastly's."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from fastlymcpd.catalog.words import split

DIRECTORY = Path(__file__).parent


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


class Harm(StrEnum):
    """What a destructive operation does."""

    PURGE = "purge"
    DELETE = "delete"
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
    harms: Mapping[str, list[Harm]]  # a verb, and what it may ask for
    negations: frozenset[str]
    before_nouns: frozenset[str]
    after_objects: frozenset[str]
    inquiries: frozenset[str]
    everyday: list[str]  # from here on, patterns
    rare: list[str]
    families: list[str]
    class_names: Mapping[str, list[str]]
    method_names: Mapping[str, list[str]]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((DIRECTORY / name).read_text(encoding="utf-8"))


def _inverted(table: Mapping[str, str]) -> dict[str, list[str]]:
    """Each listed phrase, and the keys that list it."""
    keys: dict[str, list[str]] = {}
    for key, phrases in table.items():
        for phrase in split(phrases):
            keys.setdefault(phrase, []).append(key)
    return keys


def load_vocabulary() -> Vocabulary:
    language, classes = _read("words.toml"), _read("classes.toml")
    return Vocabulary(
        ignored=frozenset(split(language["ignored"])),
        plain_verbs=frozenset(split(language["plain_verbs"])),
        intents={verb: Intent(intent) for intent, verbs in language["intents"].items() for verb in split(verbs)},
        question_openers=frozenset(split(language["questions"]["openers"])),
        shapes={word: re.compile(shape) for word, shape in language["shapes"].items()},
        sentences={topic: re.compile(pattern) for topic, pattern in language["sentences"].items()},
        synonyms=_inverted(language["synonyms"]),
        harms={verb: [Harm(harm) for harm in harms] for verb, harms in _inverted(language["harms"]).items()},
        negations=frozenset(split(language["not_orders"]["negations"])),
        before_nouns=frozenset(split(language["not_orders"]["before_nouns"])),
        after_objects=frozenset(split(language["not_orders"]["after_objects"])),
        inquiries=frozenset(split(language["not_orders"]["inquiries"])),
        everyday=split(classes["everyday"]),
        rare=split(classes["rare"]),
        families=split(classes["families"]),
        class_names={pattern: split(names) for pattern, names in classes["names"].items()},
        method_names={pattern: split(names) for pattern, names in _read("methods.toml").items()},
    )
