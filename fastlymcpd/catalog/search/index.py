"""Ranks the catalog's operations for a query.

1. An exact method, path or class comes first.
2. The query is read into an intent (list, read, create, ...) and terms. Synonyms are added, and an address, URL or
   hostname becomes `ip`, `url` or `domain`.
3. SQLite FTS5 scores each term by BM25 against names, and at a fifth of the weight against descriptions, options and
   response fields. An unknown term is tried as a typo, as the start of a word, and as two words run together.
4. The sum is weighted by how well the method's kind serves the intent, and by how common the method is.
5. Each goal that the query points to lifts its methods. Matches under 40% of the best are dropped.
6. A method that purges, deletes, revokes, disables or deactivates comes first only if the query names it or asks for
   that. "Who purged the cache" does not.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise, product
from operator import attrgetter

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.search.destructive import DestructiveRequest, destructive_requests, harm_of
from fastlymcpd.catalog.search.exact import ExactNames
from fastlymcpd.catalog.search.goals import Goal, GoalMatch, Goals
from fastlymcpd.catalog.search.intent import FIT, Kind, kind_of
from fastlymcpd.catalog.search.query import Query, Term, read_query, terms_of
from fastlymcpd.catalog.search.text import Scores, TextIndex, subject
from fastlymcpd.catalog.search.vocabulary import Harm, Intent, load_vocabulary

# The weight of each kind of match, where a query's noun that is found in a name is 1.
PROSE = 0.2
SYNONYM = 0.95
GUESS = 0.7
VERB = 0.6
ADJACENT = 0.5  # a bonus for two query terms that are adjacent in the operation's text too
# Multipliers for a common operation, for a rare one, and for each word of its name.
EVERYDAY = 1.15
RARE = 0.82
PER_NAME_WORD = 0.96
# The boost for the best goal's first method, as a multiple of the best text score. GOAL_IF_NAMED is subtracted if one
# method's names contain every term.
GOAL = 1.8
GOAL_IF_NAMED = 1.5
LOOSE_GOAL = 1.5  # for a goal that no cue fits, falling to nothing if the names hold every term
SURE_EVIDENCE = 1.5  # a goal with less evidence gets a proportionally smaller boost
RIVALRY = 1.5  # another goal's boost is scaled by (its evidence / the best goal's) to this power
PER_PLACE = 0.82  # the decay for each later method in a goal's list
GOAL_FIT = 0.3  # the exponent on the intent's fit; low, since a symptom is often a question that needs a write
UNDOING_FIT = 1.5  # the same where the query asks to remove what the goal makes
# A match below this share of the best one is dropped.
CUTOFF = 0.4
MAX_GUESSED_TERMS = 8  # a guess costs about as much as a whole search

Hit = list[Operation]  # an operation, then any counterparts in its family that fit the same words


@dataclass(frozen=True, slots=True)
class Found:
    hits: list[Hit]  # every match above CUTOFF, best first
    goal: str  # the name of the goal that the first one serves, or empty


@dataclass(frozen=True, slots=True)
class _Entry:
    operation: Operation
    kind: Kind
    harm: Harm | None
    weight: float
    family: str  # empty if it is in none


_BY_WEIGHT = attrgetter("weight")


class SearchIndex:
    def __init__(self, catalog: Catalog) -> None:
        self._vocabulary = load_vocabulary()
        self._names = ExactNames(catalog)
        self._text = TextIndex(catalog, self._vocabulary)
        self._entries = list(self._read_entries(catalog))
        self._goals = Goals()
        rows = {name: row for row, each in enumerate(catalog.methods) for name in (each.method, each.name)}
        self._goal_rows = {goal: [rows[method] for method in goal.methods] for goal in self._goals.all}

    def search(self, text: str) -> Found:
        exact = (
            self._names.by_method(text)
            or self._names.by_path(text)
            or sorted(self._names.by_class(text), key=_plainest_first)
            or sorted(self._names.by_fragment(text), key=lambda operation: bool(harm_of(operation)))
        )
        query = read_query(text, self._vocabulary)
        scores, matched = self._score_words(query)
        shapes = [word for word in query.words if word in self._vocabulary.shapes]
        goal_matches = [] if exact else self._goals.find(text, shapes)
        goal = next((each.goal for each in goal_matches if each.fits_cue), None)
        # The more of the query one method's names explain, the less other readings of it matter.
        best = scores.index(max(scores))
        named = sum(matched[best] >> 2 * number & 1 for number in range(len(query.terms))) / max(1, len(query.terms))
        goals = _gains(goal_matches, scores[best], named)
        asked = list(destructive_requests(query.words, self._vocabulary))
        for row, boost in self._boosts(goals, query, asked).items():
            scores[row] += boost
        least = CUTOFF * max(scores)
        rows = sorted((row for row, score in enumerate(scores) if score > least), key=scores.__getitem__, reverse=True)
        if not exact:
            rows = self._harmless_first(rows, scores, asked, goal)

        taken = {id(operation) for operation in exact}
        groups: dict[object, list[_Entry]] = {}
        for row in rows:
            entry = self._entries[row]
            if id(entry.operation) not in taken:
                groups.setdefault((entry.family, matched[row]) if entry.family else row, []).append(entry)
        hits = [[operation] for operation in exact] + [
            [entry.operation for entry in sorted(group, key=_BY_WEIGHT, reverse=True)] for group in groups.values()
        ]
        return Found(hits, goal.name if goal and rows and rows[0] in self._goal_rows[goal] else "")

    def _boosts(
        self, goals: list[tuple[Goal, float]], query: Query, asked: list[DestructiveRequest]
    ) -> dict[int, float]:
        """What each row gains from the goal that favours it most."""
        fit, boosts = FIT[query.intent], dict[int, float]()
        for goal, gain in goals:
            # "Remove the cookies" is a goal that creates a rule; "remove the redirect" is the undoing of one.
            undoes = query.intent in (Intent.DELETE, Intent.DISABLE) and any(not goal.uses(each.verb) for each in asked)
            power = UNDOING_FIT if undoes else GOAL_FIT
            for place, row in enumerate(self._goal_rows[goal]):
                boost = gain * PER_PLACE**place * fit[self._entries[row].kind] ** power
                boosts[row] = max(boost, boosts.get(row, 0))
        return boosts

    def _asks_for(self, request: DestructiveRequest, row: int, goal: Goal | None) -> bool:
        """Whether the request's verb and object match what that operation destroys."""
        harm = self._entries[row].harm
        if harm not in request.harms:
            return False
        if harm is Harm.PURGE:
            return True
        if goal and goal.uses(request.verb):
            return row in self._goal_rows[goal]
        terms = list(terms_of(request.target, self._vocabulary))[:MAX_GUESSED_TERMS]
        named = sum(
            any(row in self._text.in_names(form) for form, _ in self._forms(term, may_guess=True)) for term in terms
        )
        # If a goal matches the query too, most of the terms must match, since one could match by chance.
        return not terms or named > (len(terms) / 2 if goal else 0)

    def _harmless_first(
        self, rows: list[int], scores: list[float], asked: list[DestructiveRequest], goal: Goal | None
    ) -> list[int]:
        """Puts another row first if the best one destroys something and the query did not ask for that."""

        def may_lead(row: int) -> bool:
            entry = self._entries[row]
            is_safe = not entry.harm or any(self._asks_for(request, row, goal) for request in asked)
            return is_safe and not entry.operation.unavailable

        # An unavailable method is not shown, so the one after it counts as first.
        shown = next((row for row in rows if not self._entries[row].operation.unavailable), None)
        if shown is None or may_lead(shown):
            return rows
        matching = sorted((row for row, score in enumerate(scores) if score), key=scores.__getitem__, reverse=True)
        leader = next(filter(may_lead, matching), None)
        return [] if leader is None else [leader, *(row for row in rows if row != leader)]

    def _read_entries(self, catalog: Catalog) -> Iterator[_Entry]:
        everyday = {name for name in catalog.classes if _first_fit(name, self._vocabulary.everyday)}
        for operation in catalog.methods:
            usualness = EVERYDAY if operation.api_class in everyday else 1
            usualness *= RARE if _first_fit(operation.name, self._vocabulary.rare) else 1
            weight = usualness * PER_NAME_WORD ** len(subject(operation))
            family = _first_fit(operation.name, self._vocabulary.families)
            yield _Entry(operation, kind_of(operation), harm_of(operation), weight, family)

    def _score_words(self, query: Query) -> tuple[list[float], list[int]]:
        """Each row's score, and a bit mask with two bits for each term: matched by name, and matched in prose."""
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
        return [total * entry.weight * fit[entry.kind] for total, entry in zip(totals, entries, strict=True)], matched

    def _forms(self, term: Term, *, may_guess: bool) -> list[tuple[str, float]]:
        """The phrases to look for, and what each is worth."""
        is_known = term.synonyms or term.is_verb or self._text.in_names(term.said) or self._text.in_prose(term.said)
        if is_known or not may_guess:
            return [(term.said, VERB if term.is_verb else 1), *((synonym, SYNONYM) for synonym in term.synonyms)]
        synonyms = self._vocabulary.synonyms
        return [(form, GUESS) for guess in self._text.guesses(term.said) for form in (guess, *synonyms.get(guess, ()))]


def _gains(goal_matches: list[GoalMatch], best_score: float, named: float) -> list[tuple[Goal, float]]:
    """Each goal, and what its first method gains."""
    if not goal_matches:
        return []
    strongest = goal_matches[0].evidence
    most = (best_score or 1) * min(1, strongest / SURE_EVIDENCE)
    by_cue, loosely = GOAL - GOAL_IF_NAMED * named**2, LOOSE_GOAL * (1 - named**2)
    return [
        (each.goal, most * (by_cue if each.fits_cue else loosely) * (each.evidence / strongest) ** RIVALRY)
        for each in goal_matches
    ]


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
