"""Ranks the catalog's operations for a query."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from itertools import pairwise

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.search_exact import Names
from fastlymcpd.catalog.search_query import Query, Term, read_query
from fastlymcpd.catalog.search_text import Scores, TextIndex, subject
from fastlymcpd.catalog.search_vocabulary import Intent, load_vocabulary, words

# What a match is worth, beside one of the asker's own words in a name.
PROSE = 0.35
SYNONYM = 0.95
GUESS = 0.7
VERB = 0.6
ADJACENT = 0.4
# What an operation gains for being an everyday one, and loses for each word of its name.
EVERYDAY = 1.15
PER_NAME_WORD = 0.97
# A match below this share of the best one is dropped.
CUTOFF = 0.35


class Kind(IntEnum):
    LIST = 0
    GET = 1
    CREATE = 2
    UPDATE = 3
    DELETE = 4
    ENABLE = 5
    DISABLE = 6
    ACTION = 7  # purge, clone, lock, ...


# How well each kind of operation serves an intent.
# fmt: off
_FIT = {
    #                 list  get   create update delete enable disable action
    Intent.UNSTATED: (1.00, 0.95, 0.92, 0.88, 0.75, 0.92, 0.75, 1.00),
    Intent.LIST:     (1.00, 0.80, 0.45, 0.45, 0.40, 0.45, 0.40, 0.50),
    Intent.READ:     (1.00, 1.00, 0.50, 0.50, 0.45, 0.50, 0.45, 0.60),
    Intent.CREATE:   (0.55, 0.50, 1.00, 0.75, 0.40, 0.85, 0.40, 0.85),
    Intent.UPDATE:   (0.55, 0.55, 0.70, 1.00, 0.45, 0.70, 0.55, 0.85),
    Intent.WRITE:    (0.60, 0.55, 1.00, 1.00, 0.50, 0.90, 0.50, 0.90),
    Intent.DELETE:   (0.50, 0.45, 0.50, 0.60, 1.00, 0.40, 0.90, 0.85),
    Intent.ENABLE:   (0.50, 0.55, 0.90, 0.85, 0.40, 1.00, 0.45, 0.80),
    Intent.DISABLE:  (0.50, 0.50, 0.50, 0.80, 0.90, 0.45, 1.00, 0.70),
}
# fmt: on
_NAMED_KINDS = {
    **dict.fromkeys(("enable", "activate", "reactivate"), Kind.ENABLE),
    **dict.fromkeys(("disable", "deactivate"), Kind.DISABLE),
    **dict.fromkeys(("create", "add", "upload"), Kind.CREATE),
    **dict.fromkeys(("update", "patch", "set", "put", "rotate"), Kind.UPDATE),
}


def kind_of(operation: Operation) -> Kind:
    named = words(operation.method)
    if not operation.writes:
        return Kind.LIST if "list" in named or operation.paging else Kind.GET
    otherwise = Kind.DELETE if operation.verb == "DELETE" else Kind.ACTION
    return next((_NAMED_KINDS[word] for word in named if word in _NAMED_KINDS), otherwise)


@dataclass(frozen=True, slots=True)
class Hit:
    operation: Operation
    similar: list[Operation] = field(default_factory=list)  # of its family, and as good a fit


@dataclass(frozen=True, slots=True)
class _Entry:
    operation: Operation
    kind: Kind
    weight: float
    family: tuple[str, str, str] | None  # what its counterparts in other classes have in common


class SearchIndex:
    def __init__(self, catalog: Catalog) -> None:
        self._vocabulary = load_vocabulary()
        self._names = Names(catalog)
        self._text = TextIndex(catalog, self._vocabulary)
        self._entries = list(self._read_entries(catalog))

    def search(self, text: str) -> list[Hit]:
        """Every fair match, best first."""
        exact = self._names.by_method(text) or self._names.by_path(text)
        hits = self._rank(read_query(text, self._vocabulary))
        if not exact:
            exact = sorted(self._names.by_class(text), key=lambda operation: -_FIT[Intent.UNSTATED][kind_of(operation)])
        first = {id(operation) for operation in exact}
        return [Hit(operation) for operation in exact] + [hit for hit in hits if id(hit.operation) not in first]

    def _read_entries(self, catalog: Catalog) -> Iterator[_Entry]:
        everyday = {c for c in catalog.classes if any(fnmatchcase(c, p) for p in self._vocabulary.everyday_classes)}
        families = {c: p for c in catalog.classes for p in self._vocabulary.families if fnmatchcase(c, p)}
        for operation in catalog.operations:
            weight = PER_NAME_WORD ** len(subject(operation)) * (EVERYDAY if operation.api_class in everyday else 1)
            family = families.get(operation.api_class)
            last = operation.path.rpartition("/")[2]
            role = last if last in ("services", "configuration", "errors") else ""
            yield _Entry(
                operation, kind_of(operation), weight, (family, words(operation.method)[0], role) if family else None
            )

    def _rank(self, query: Query) -> list[Hit]:
        totals: dict[int, float] = {}
        named: dict[int, int] = {}
        for number, term in enumerate(query.terms):
            in_names, in_prose = self._match(term)
            weight = VERB if term.is_verb else 1
            for row, score in in_names.items():
                totals[row] = totals.get(row, 0) + weight * score
                named[row] = named.get(row, 0) | 1 << number
            for row, score in in_prose.items():
                totals[row] = totals.get(row, 0) + weight * PROSE * score
        for first, second in pairwise(query.terms):
            pairs = [(f"{a} {b}", 1.0) for a in (first.said, *first.synonyms) for b in (second.said, *second.synonyms)]
            for row, score in _best([(self._text.in_names(pair), w) for pair, w in pairs]).items():
                totals[row] = totals.get(row, 0) + ADJACENT * score
        fit, entries = _FIT[query.intent], self._entries
        ranked = sorted((-total * entries[row].weight * fit[entries[row].kind], row) for row, total in totals.items())
        hits: dict[object, Hit] = {}
        for score, row in ranked:
            if score > CUTOFF * ranked[0][0]:
                break
            entry = entries[row]
            key = (entry.family, named.get(row)) if entry.family else row
            if key in hits:
                hits[key].similar.append(entry.operation)
            else:
                hits[key] = Hit(entry.operation)
        return list(hits.values())

    def _match(self, term: Term) -> tuple[Scores, Scores]:
        text = self._text
        forms = [(term.said, 1.0), *((synonym, SYNONYM) for synonym in term.synonyms)]
        if len(forms) == 1 and not term.is_verb and not text.in_names(term.said) and not text.in_prose(term.said):
            guesses = text.guesses(term.said)
            forms = [(form, GUESS) for guess in guesses for form in (guess, *self._vocabulary.synonyms.get(guess, ()))]
        return (
            _best([(text.in_names(form), weight) for form, weight in forms]),
            _best([(text.in_prose(form), weight) for form, weight in forms]),
        )


def _best(alternatives: list[tuple[Scores, float]]) -> Scores:
    """Each row's best weighted score: two words for one thing count once."""
    best: dict[int, float] = {}
    for scores, weight in alternatives:
        for row, score in scores.items():
            if weight * score > best.get(row, 0):
                best[row] = weight * score
    return best
