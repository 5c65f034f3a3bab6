"""Ranks the catalog's operations for a query. docs/search.md explains the steps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise, product
from operator import attrgetter

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.search.exact import ExactNames
from fastlymcpd.catalog.search.intent import FIT, Kind, kind_of
from fastlymcpd.catalog.search.query import Query, Term, read_query
from fastlymcpd.catalog.search.text import Scores, TextIndex, subject
from fastlymcpd.catalog.search.vocabulary import Intent, load_vocabulary

# What a match is worth, beside one of the asker's own nouns in a name.
PROSE = 0.2
SYNONYM = 0.95
GUESS = 0.7
VERB = 0.6
ADJACENT = 0.5  # on top, for two terms that are also next to each other there
# What an operation gains for being an everyday one, and loses for being a rare one and for each word of its name.
EVERYDAY = 1.15
RARE = 0.82
PER_NAME_WORD = 0.96
# A match below this share of the best one is dropped.
CUTOFF = 0.4
MAX_GUESSED_TERMS = 8  # a guess costs about as much as a whole search

Hit = list[Operation]  # an operation, then any counterparts in its family that fit the same words


@dataclass(frozen=True, slots=True)
class _Entry:
    operation: Operation
    kind: Kind
    weight: float
    family: str  # empty if it is in none


_BY_WEIGHT = attrgetter("weight")


class SearchIndex:
    def __init__(self, catalog: Catalog) -> None:
        self._vocabulary = load_vocabulary()
        self._names = ExactNames(catalog)
        self._text = TextIndex(catalog, self._vocabulary)
        self._entries = list(self._read_entries(catalog))

    def search(self, text: str) -> list[Hit]:
        """Every fair match, best first."""
        exact = (
            self._names.by_method(text)
            or self._names.by_path(text)
            or sorted(self._names.by_class(text), key=_plainest_first)
            or self._names.by_fragment(text)
        )
        taken = {id(operation) for operation in exact}
        groups: dict[object, list[_Entry]] = {}
        for entry, terms in self._rank(read_query(text, self._vocabulary)):
            if id(entry.operation) not in taken:
                groups.setdefault((entry.family, terms) if entry.family else id(entry), []).append(entry)
        return [[operation] for operation in exact] + [
            [entry.operation for entry in sorted(group, key=_BY_WEIGHT, reverse=True)] for group in groups.values()
        ]

    def _read_entries(self, catalog: Catalog) -> Iterator[_Entry]:
        everyday = {name for name in catalog.classes if _first_fit(name, self._vocabulary.everyday)}
        for operation in catalog.operations:
            usualness = EVERYDAY if operation.api_class in everyday else 1
            usualness *= RARE if _first_fit(operation.name, self._vocabulary.rare) else 1
            weight = usualness * PER_NAME_WORD ** len(subject(operation))
            yield _Entry(operation, kind_of(operation), weight, _first_fit(operation.name, self._vocabulary.families))

    def _rank(self, query: Query) -> Iterator[tuple[_Entry, int]]:
        """Entries, best first, each with bits that say which terms it matches, and whether by name."""
        entries, text = self._entries, self._text
        # A bare verb, such as "delete", fits every operation of its kind.
        is_bare_verb = not query.terms and query.intent is not Intent.UNSTATED
        totals, matched = [float(is_bare_verb)] * len(entries), [0] * len(entries)
        for number, term in enumerate(query.terms):
            forms = self._forms(term, may_guess=number < MAX_GUESSED_TERMS)
            in_names = _best((text.in_names(form), weight) for form, weight in forms)
            name_bit, prose_bit = 1 << 2 * number, 2 << 2 * number
            for row, score in in_names.items():
                totals[row] += score
                matched[row] |= name_bit
            for row, score in _best((text.in_prose(form), PROSE * weight) for form, weight in forms).items():
                totals[row] += score
                if row not in in_names:
                    matched[row] |= prose_bit
        for first, second in pairwise(query.terms):
            pairs = product((first.said, *first.synonyms), (second.said, *second.synonyms))
            in_prose = text.in_prose(f"{first.said} {second.said}"), ADJACENT
            for row, score in _best([in_prose, *((text.in_names(" ".join(pair)), ADJACENT) for pair in pairs)]).items():
                totals[row] += score

        fit = FIT[query.intent]
        scores = [total * entry.weight * fit[entry.kind] for total, entry in zip(totals, entries, strict=True)]
        least = CUTOFF * max(scores)
        fair = [row for row, score in enumerate(scores) if score > least]
        for row in sorted(fair, key=scores.__getitem__, reverse=True):
            yield entries[row], matched[row]

    def _forms(self, term: Term, *, may_guess: bool) -> list[tuple[str, float]]:
        """The phrases to look for, and what each is worth."""
        is_known = term.synonyms or term.is_verb or self._text.in_names(term.said) or self._text.in_prose(term.said)
        if is_known or not may_guess:
            return [(term.said, VERB if term.is_verb else 1), *((synonym, SYNONYM) for synonym in term.synonyms)]
        synonyms = self._vocabulary.synonyms
        return [(form, GUESS) for guess in self._text.guesses(term.said) for form in (guess, *synonyms.get(guess, ()))]


def _plainest_first(operation: Operation) -> tuple[float, int]:
    return -FIT[Intent.UNSTATED][kind_of(operation)], len(operation.method)


def _first_fit(name: str, patterns: Sequence[str]) -> str:
    return next((pattern for pattern in patterns if fnmatchcase(name, pattern)), "")


def _best(alternatives: Iterable[tuple[Scores, float]]) -> Scores:
    """Each row's best weighted score: two words for one thing count once."""
    best: dict[int, float] = {}
    for scores, weight in alternatives:
        for row, score in scores.items():
            if weight * score > best.get(row, 0):
                best[row] = weight * score
    return best
