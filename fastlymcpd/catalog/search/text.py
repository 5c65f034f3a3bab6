"""The full-text index: how well each operation fits one word or phrase, by FTS5's BM25 over Porter stems."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from string import ascii_lowercase

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Field, Location, Operation, Param
from fastlymcpd.catalog.search.vocabulary import Vocabulary
from fastlymcpd.catalog.words import assign, words

Scores = Mapping[int, float]  # by position in the catalog

MAX_CACHED_PHRASES = 512
MIN_GUESSED_CHARS = 5
MAX_GUESSED_CHARS = 24
FIELD_DEPTH = 3
# The power that scores are raised to, so that one rare word that fits by chance won't outweigh two that are meant.
FLATTENING = 0.65

# Prose has a table of its own: BM25 discounts a long row, and a well-documented method should not rank lower for it.
_SCHEMA = """
CREATE VIRTUAL TABLE names USING fts5(
    name, summary, class_names, method_names, phrases, content='', tokenize='porter ascii'
);
CREATE VIRTUAL TABLE prose USING fts5(description, options, response, content='', tokenize='porter ascii');
"""
# The numbers weigh the columns.
_NAMES = "SELECT rowid, -bm25(names, 4.0, 1.5, 3.0, 4.0, 2.5) FROM names WHERE names MATCH ?"
_PROSE = "SELECT rowid, -bm25(prose, 1.0, 1.0, 0.5) FROM prose WHERE prose MATCH ?"
_NAME_VERBS = frozenset({"get", "list", "create", "update", "delete", "add", "remove", "show", "set", "analyze"})
_BREAK = " 0x0 "  # between phrases, so that the end of one and the start of the next don't make a third


def subject(operation: Operation) -> list[str]:
    """The words of the method's name, less its verb."""
    named = words(operation.method)
    verb = next((word for word in named if word in _NAME_VERBS), None)
    return [word for word in named if word != verb]


class TextIndex:
    def __init__(self, catalog: Catalog, vocabulary: Vocabulary) -> None:
        self._catalog = catalog
        self._vocabulary = vocabulary
        self._names = list(self._name_rows())
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        with self._db:
            self._db.executemany(
                "INSERT INTO names(rowid, name, summary, class_names, method_names, phrases) VALUES (?, ?, ?, ?, ?, ?)",
                ((row, *columns) for row, columns in enumerate(self._names)),
            )
            self._db.executemany(
                "INSERT INTO prose(rowid, description, options, response) VALUES (?, ?, ?, ?)",
                ((row, *self._prose(operation)) for row, operation in enumerate(catalog.methods)),
            )
        self.in_names = lru_cache(MAX_CACHED_PHRASES)(lambda phrase: self._scores(_NAMES, phrase))
        self.in_prose = lru_cache(MAX_CACHED_PHRASES)(lambda phrase: self._scores(_PROSE, phrase))

    def guesses(self, word: str) -> list[str]:
        """What a word that is in no name might be: one with a typo, the start of one, or two run together."""
        if not (MIN_GUESSED_CHARS <= len(word) <= MAX_GUESSED_CHARS and word.isalpha()):
            return []
        known = self._known_words
        cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
        return (
            [
                f"{start} {end}"
                for start, end in cuts
                if start in known and end in known and self.in_names(f"{start} {end}")
            ]
            or sorted(known.intersection(_typos(cuts)))
            or sorted(other for other in known if other.startswith(word))[:3]
        )

    @cached_property
    def _known_words(self) -> frozenset[str]:
        named = " ".join(column for row in self._names for column in row).split()
        return frozenset([*named, *(word + "s" for word in set(named)), *self._vocabulary.synonyms])

    def _scores(self, select: str, phrase: str) -> Scores:
        return {row: score**FLATTENING for row, score in self._db.execute(select, (f'"{phrase}"',))}

    def _name_rows(self) -> Iterator[tuple[str, ...]]:
        operations = self._catalog.methods
        for_class = assign(self._vocabulary.class_names, self._catalog.classes)
        for_method = assign(self._vocabulary.method_names, (operation.method for operation in operations))
        class_names = {name: self._columns(phrases) for name, phrases in for_class.items()}
        for operation in operations:
            class_words, class_phrases = class_names[operation.api_class]
            method_words, method_phrases = self._columns(for_method[operation.method])
            name = [*subject(operation), _BREAK, *words(operation.api_class.removesuffix("Api"))]
            yield (
                " ".join(name),
                " ".join(word for word in self._kept(operation.summary).split()[1:] if word not in name),
                class_words,
                method_words,
                class_phrases + _BREAK + method_phrases,
            )

    def _kept(self, phrase: str) -> str:
        return " ".join(word for word in words(phrase) if word not in self._vocabulary.ignored)

    def _columns(self, names: Iterable[str]) -> tuple[str, str]:
        """Single words and phrases go in separate columns, since matching part of a phrase is weaker."""
        kept = [self._kept(name) for name in names]
        return _BREAK.join(name for name in kept if " " not in name), _BREAK.join(name for name in kept if " " in name)

    def _prose(self, operation: Operation) -> tuple[str, str, str]:
        options = [param for param in operation.params if param.location is not Location.PATH]
        response = self._catalog.fields(operation.return_type.strip("[]"))
        return (
            f"{operation.description} {operation.path}",
            " ".join(self._field_words(options, FIELD_DEPTH)),
            " ".join(self._field_words(response, FIELD_DEPTH)),
        )

    def _field_words(self, fields: Iterable[Param | Field], depth: int) -> Iterator[str]:
        for field in fields:
            yield field.name
            yield from map(str, field.allowed_values)
            if depth > 1:
                yield from self._field_words(self._catalog.fields(field.type.strip("[]")), depth - 1)


def _typos(cuts: list[tuple[str, str]]) -> Iterator[str]:
    """Every word that is one dropped, swapped, wrong or added letter away. The first letter is rarely mistyped."""
    for start, end in cuts[1:]:
        yield start + end[1:]
        yield start + end[1:2] + end[:1] + end[2:]
        for letter in ascii_lowercase:
            yield start + letter + end[1:]
            yield start + letter + end
