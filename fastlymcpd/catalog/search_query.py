"""Reads a query in plain language: what is to be done, and to what."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from fastlymcpd.catalog.search_vocabulary import Intent, Vocabulary, words

MAX_WORDS = 48
MAX_PHRASE_WORDS = 4
MAX_SHAPE_CHARS = 200

# Every method's name has one of these, so as search terms they would only be noise.
PLAIN_VERBS = frozenset({"get", "list", "create", "update", "delete", "add", "remove", "show", "set", "make"})

# A phrasal verb with its object inside: "turn the WAF off".
_SPLIT_VERB = re.compile(r"\b(turn|switch|shut|take|roll) (?!(?:on|off|out|back)\b)(.+?) (on|off|out|away|back)\b")


@dataclass(frozen=True, slots=True)
class Term:
    """One thing that the query speaks of."""

    said: str
    synonyms: tuple[str, ...]
    is_verb: bool


@dataclass(frozen=True, slots=True)
class Query:
    intent: Intent
    terms: tuple[Term, ...]


def read_query(text: str, vocabulary: Vocabulary) -> Query:
    said = " ".join(_words_and_shapes(text, vocabulary)[:MAX_WORDS])
    intent, rest = _take_intent(_SPLIT_VERB.sub(r"\1 \3 \2", said).split(), vocabulary)
    return Query(intent, tuple(dict.fromkeys(_terms(rest, vocabulary))))


def _words_and_shapes(text: str, vocabulary: Vocabulary) -> list[str]:
    found = []
    for chunk in text.split()[:MAX_WORDS]:
        bare = chunk[:MAX_SHAPE_CHARS].strip("\"'`()<>,.;?!").lower()
        shape = None if bare.isalpha() else next((w for w, s in vocabulary.shapes.items() if s.fullmatch(bare)), None)
        found += [shape] if shape else words(chunk)
    return found


def _forms(phrase: str) -> Iterator[str]:
    """The phrase, and what it would be without a plural or -ing ending."""
    yield phrase
    if phrase.endswith("s"):
        yield phrase[:-1]
    first, space, rest = phrase.partition(" ")
    if first.endswith("ing") and first not in ("setting", "routing", "streaming", "blocking"):
        yield from (stem + space + rest for stem in (first[:-3], first[:-3] + "e", first[:-4]))


def _longest(said: list[str], start: int, known: Container[str]) -> tuple[str, int]:
    """The longest known phrase that starts there, and its length in words, which is 0 if there is none."""
    for length in range(min(MAX_PHRASE_WORDS, len(said) - start), 0, -1):
        for form in _forms(" ".join(said[start : start + length])):
            if form in known:
                return form, length
    return "", 0


def _take_intent(said: list[str], vocabulary: Vocabulary) -> tuple[Intent, list[str]]:
    """The intent, and the words that are left to search for."""
    _, opener = _longest(said, 0, vocabulary.question_openers)
    if opener > _longest(said, 0, vocabulary.ignored)[1] - 1 and opener:
        return Intent.READ, said
    at = 0
    while at < len(said):
        verb, length = _longest(said, at, vocabulary.intents)
        noun = _longest(said, at, vocabulary.synonyms)[1]
        if length and length >= noun and said[at + length - 1] != verb.split()[-1] + "s":
            return vocabulary.intents[verb], said[:at] + said[at + (verb in PLAIN_VERBS) :]
        at += max(noun, 1)
    return Intent.UNSTATED, said


def _terms(said: list[str], vocabulary: Vocabulary) -> Iterator[Term]:
    at = 0
    while at < len(said):
        phrase, length = _longest(said, at, vocabulary.synonyms)
        ignored, skip = _longest(said, at, vocabulary.ignored)
        if length and length >= skip:
            yield Term(" ".join(said[at : at + length]), tuple(vocabulary.synonyms[phrase]), is_verb=False)
        elif skip and ignored == " ".join(said[at : at + skip]):
            length = skip
        else:
            yield Term(said[at], (), is_verb=said[at] in vocabulary.intents)
        at += max(length, 1)
