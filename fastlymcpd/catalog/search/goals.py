"""Recognises the goals of goals.toml in a query. Other words cost nothing, so a long question does no harm."""

import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from fastlymcpd.catalog.words import split, words

DATA = Path(__file__).with_name("goals.toml")
MAX_PHRASE_WORDS = 4
PER_EXTRA_WORD = 0.35  # a longer phrase is stronger evidence
LONE_PART = 1.5  # the multiplier for a cue of one part, which is a technical term
LEAST_FOR_CUE = 1.3  # the lowest score of a matching cue, even if many goals use its words
OTHER_CUES = 0.4  # the weight of a phrase that only the goal's other cues use
NO_CUE = 0.5  # the weight of a phrase when no cue matches
MAX_LOOSE_PHRASES = 4

_SKIPPED = frozenset({"a", "an", "the", "my", "our", "your", "their", "its"})
_ENDING = re.compile(r"(?<=\w\w\w)(?:ing|ed|es|e|(?<!s)s)$")
_DOUBLED = re.compile(r"(?<=\w\w)([a-z])\1$")

Part = frozenset[str]  # phrases, any of which will do
Cue = tuple[Part, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Goal:
    name: str
    cues: tuple[Cue, ...]
    unless: Part
    hints: Part
    weight: float
    phrases: Part  # of its cues and hints
    methods: tuple[str, ...]

    def uses(self, phrase: str) -> bool:
        return _stemmed(phrase) in self.phrases


@dataclass(frozen=True, slots=True)
class GoalMatch:
    goal: Goal
    evidence: float
    fits_cue: bool


@lru_cache(4096)
def _stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", re.sub(r"ie[sd]?$", "y", word)))


def _stems(text: str) -> list[str]:
    # "An A record" and "an A/B test" keep their A.
    said = words(text)
    kept = zip(said, [*said[1:], ""], strict=False)
    return [_stem(word) for word, after in kept if word not in _SKIPPED or (word == "a" and after in ("b", "record"))]


@lru_cache(4096)
def _stemmed(phrase: str) -> str:
    return " ".join(_stems(phrase))


def _read_goals() -> Iterator[Goal]:
    data = tomllib.loads(DATA.read_text(encoding="utf-8"))
    concepts: dict[str, Part] = {}

    def part(alternatives: Iterable[str]) -> Part:
        found = (concepts[each[1:]] if each[0] == "$" else [_stemmed(each)] for each in alternatives)
        return frozenset().union(*found)

    for name, phrases in data["concepts"].items():
        concepts[name] = part(split(phrases))
    for name, goal in data["goals"].items():
        cues = tuple(tuple(part(each.split("|")) for each in cue.split(" + ")) for cue in split(goal["when"]))
        unless = part(goal["unless"].split("|") if "unless" in goal else ())
        hints = part(split(goal["hints"]) if "hints" in goal else ())
        phrases = hints.union(*chain(*cues))
        yield Goal(name, cues, unless, hints, goal.get("weight", 1), phrases, tuple(split(goal["methods"])))


class Goals:
    def __init__(self) -> None:
        self.all: Sequence[Goal] = tuple(_read_goals())
        uses = Counter(chain.from_iterable(goal.phrases for goal in self.all))
        # Inverse document frequency: a phrase that few goals use is worth more.
        self._worth: Mapping[str, float] = {
            phrase: (1 + PER_EXTRA_WORD * phrase.count(" "))
            * math.log1p(len(self.all) / count)
            / math.log(len(self.all))
            for phrase, count in uses.items()
        }

    def find(self, text: str, implied: Iterable[str]) -> list[GoalMatch]:
        """The goals that the text may have, likeliest first.

        `implied` holds words that the text stands for without saying them, such as `ip` for an address.
        """
        said = _stems(text)
        runs = (
            " ".join(said[at : at + length]) for at in range(len(said)) for length in range(1, MAX_PHRASE_WORDS + 1)
        )
        phrases = frozenset([*runs, *map(_stem, implied)])
        found = []
        for goal in self.all:
            if (present := goal.phrases & phrases) and phrases.isdisjoint(goal.unless):
                by_cues = self._by_cues(goal, present)
                if evidence := by_cues or (len(present) > 1 and self._loosely(goal, present)):
                    found.append(GoalMatch(goal, goal.weight * evidence, fits_cue=bool(by_cues)))
        return sorted(found, key=lambda each: each.evidence, reverse=True)

    def _by_cues(self, goal: Goal, present: Part) -> float:
        best, best_used, all_used = 0.0, set[str](), set(goal.hints & present)
        for cue in goal.cues:
            if any(map(present.isdisjoint, cue)):
                continue
            used: set[str] = set()
            for part in cue:
                if not (fitting := sorted((part & present) - used)):
                    break  # one word can't match two parts of a cue
                used.add(max(fitting, key=self._worth.__getitem__))
            else:
                all_used.update(*(part & present for part in cue))
                score = self._total(used) * (LONE_PART if len(cue) == 1 else 1)
                if score > best:
                    best, best_used = score, used
        return best and max(best, LEAST_FOR_CUE) + OTHER_CUES * self._total(all_used - best_used)

    def _loosely(self, goal: Goal, present: Part) -> float:
        """The score when no cue matches. It needs two phrases, and synonyms within one part count once."""
        used: list[str] = []
        left = set(present)
        while left and len(used) < MAX_LOOSE_PHRASES:
            phrase = max(sorted(left), key=self._worth.__getitem__)
            used.append(phrase)
            left.difference_update([phrase, *phrase.split()], *(part for part in chain(*goal.cues) if phrase in part))
        return NO_CUE * self._total(used) if len(used) > 1 else 0

    def _total(self, phrases: Iterable[str]) -> float:
        return math.fsum(map(self._worth.__getitem__, phrases))
