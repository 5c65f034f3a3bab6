"""Suggests a method for a guessed name. It compares words, since by edit distance `purgeUrl` suggests `purgeAll`."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.suggest import MAX_WORD_CHARS, fold
from fastlymcpd.catalog.words import words

MAX_WORDS = 8
TYPO_SIMILARITY = 0.8

_FILLERS = frozenset({"a", "api", "by", "for", "id"})
_SAME = {
    **dict.fromkeys(("list", "fetch", "read", "show", "describe", "retrieve"), "get"),
    **dict.fromkeys(("add", "new", "insert"), "create"),
    **dict.fromkeys(("edit", "modify", "patch", "put", "set", "upsert", "write"), "update"),
    **dict.fromkeys(("remove", "destroy", "revoke"), "delete"),
    "lists": "list",  # a noun
    "certificate": "cert",
    "configuration": "config",
    "subscription": "sub",
    "address": "addr",
    "logging": "log",
    "batch": "bulk",
}


@dataclass(frozen=True, slots=True)
class _Name:
    operation: Operation
    own: frozenset[str]
    with_class: frozenset[str]
    is_many: bool


def _stem(word: str) -> str:
    singular = word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")
    return _SAME.get(word) or _SAME.get(singular, singular)


def _stems(said: Iterable[str]) -> frozenset[str]:
    return frozenset(_stem(word) for word in said if word not in _FILLERS)


def _is_many(said: list[str]) -> bool:
    return "list" in said or "".join(said).endswith("s")


@cache
def _names(catalog: Catalog) -> list[_Name]:
    named = ((operation, words(operation.method)) for operation in catalog.methods)
    return [_Name(each, _stems(said), _stems(said + words(each.api_class)), _is_many(said)) for each, said in named]


def meant_method(catalog: Catalog, api_class: str, method: str) -> Operation | None:
    """One whose name has every word of the guess, or none: a wrong suggestion may well be run."""
    folded = fold(method)
    if same := [each for each in catalog.methods if len(each.method) == len(folded) and fold(each.method) == folded]:
        return min(same, key=lambda each: each.api_class != api_class)
    names, said = _names(catalog), words(method[:MAX_WORD_CHARS])[:MAX_WORDS]
    known = frozenset().union(*(name.with_class for name in names))
    asked = {
        word if word in known else next(iter(get_close_matches(word, known, 1, TYPO_SIMILARITY)), word)
        for word in _stems(said)
    }
    context = asked | _stems(words(api_class[:MAX_WORD_CHARS]))

    def fits(name: _Name) -> bool:
        if not asked or not asked <= name.with_class or len(asked & name.own) < min(len(asked), 2):
            return False
        if "list" in said and not name.is_many:
            return False
        # Suggest another class only if the guess is more than a verb, and covers every word of that method's name.
        return name.operation.api_class == api_class or (len(asked) > 1 and (not api_class or name.own <= context))

    def distance(name: _Name) -> tuple[bool, int, int, bool]:
        elsewhere = name.operation.api_class != api_class
        return elsewhere, len(context - name.with_class), len(name.own - context), name.is_many != _is_many(said)

    best = sorted(filter(fits, names), key=distance)[:2]
    return best[0].operation if best and distance(best[0]) not in map(distance, best[1:]) else None
