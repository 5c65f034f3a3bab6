"""Reads a query in plain language: what is to be done, and to what."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from fastlymcpd.catalog.search.vocabulary import Intent, Vocabulary
from fastlymcpd.catalog.words import words

MAX_WORDS = 48
MAX_PHRASE_WORDS = 5
MAX_SHAPE_CHARS = 200

_DETERMINERS = frozenset({"a", "an", "the", "this", "that", "these", "my", "our", "its", "their", "some"})
_BRAND = re.compile(r"[A-Z]+[a-z]+(?!Api)[A-Z][a-z]*\W*")  # OpenStack and DDoSed are one word each
PAUSE = "then"  # stands for punctuation, after which a new clause may start
# A phrasal verb with its object inside: "turn the WAF off".
_SPLIT_VERB = re.compile(r"\b(turn|switch|shut|take|roll) (?!(?:on|off|out|away|back)\b)(.+?) (on|off|out|away|back)\b")


@dataclass(frozen=True, slots=True)
class Term:
    """A word or phrase of the query, with its synonyms."""

    said: str
    synonyms: tuple[str, ...] = ()
    is_verb: bool = False


@dataclass(frozen=True, slots=True)
class Query:
    intent: Intent
    terms: tuple[Term, ...]
    words: tuple[str, ...]  # with shapes named, phrasal verbs joined, and punctuation as PAUSE


def read_query(text: str, vocabulary: Vocabulary) -> Query:
    sentence = _SPLIT_VERB.sub(r"\1 \3 \2", " ".join(_words_and_shapes(text, vocabulary)[:MAX_WORDS]))
    intent, rest = _take_intent(sentence.split(), vocabulary)
    implied = [Term(topic) for topic, pattern in vocabulary.sentences.items() if pattern.search(sentence)]
    return Query(intent, tuple(dict.fromkeys([*terms_of(rest, vocabulary), *implied])), tuple(sentence.split()))


def _words_and_shapes(text: str, vocabulary: Vocabulary) -> list[str]:
    found = []
    for chunk in text.split()[:MAX_WORDS]:
        bare = chunk[:MAX_SHAPE_CHARS].strip("\"'`()<>,.;?!").lower()
        shapes = [] if bare.isalpha() else [word for word, shape in vocabulary.shapes.items() if shape.fullmatch(bare)]
        found += shapes[:1] or words(chunk.lower() if _BRAND.fullmatch(chunk) else chunk)
        if chunk[-1] in ",.;:?!":
            found.append(PAUSE)
    return found


def longest_phrase(said: list[str], start: int, known: Container[str], *, plurals: bool = False) -> tuple[str, int]:
    """The longest known phrase that starts there, and its length in words, which is 0 if there is none."""
    for length in range(min(MAX_PHRASE_WORDS, len(said) - start), 0, -1):
        phrase = " ".join(said[start : start + length])
        for form in (phrase, phrase.removesuffix("s")) if plurals else (phrase,):
            if form in known:
                return form, length
    return "", 0


def plain_form(word: str, verbs: Container[str]) -> str:
    """`adding` is `add`, `deleting` is `delete` and `stopping` is `stop`."""
    stems = (word[:-3], word[:-3] + "e", word[:-4]) if word.endswith("ing") else ()
    return next((stem for stem in stems if stem in verbs), word)


def _verbs(said: list[str], vocabulary: Vocabulary) -> Iterator[tuple[int, str]]:
    """Each verb and its place, leaving out those that are nouns here: "the report", "block list"."""
    at = 0
    while at < len(said):
        starts_clause = at == 0 or said[at - 1] in vocabulary.ignored
        is_gerund = starts_clause and _DETERMINERS.intersection(said[at + 1 : at + 2])
        word = plain_form(said[at], vocabulary.intents) if is_gerund else said[at]
        verb, length = longest_phrase([word, *said[at + 1 : at + MAX_PHRASE_WORDS]], 0, vocabulary.intents)
        noun = longest_phrase(said, at, vocabulary.synonyms, plurals=True)[1]
        if length and length >= noun and not (at and said[at - 1] in _DETERMINERS):
            yield at, verb
        at += max(noun, 1)


def _take_intent(said: list[str], vocabulary: Vocabulary) -> tuple[Intent, list[str]]:
    """The intent, and the words that are left to search for."""
    opener = longest_phrase(said, 0, vocabulary.question_openers)[1]
    if opener and opener >= longest_phrase(said, 0, vocabulary.ignored)[1]:
        return Intent.READ, said[opener:]
    if said[:1] == ["get"] and "into" in said:  # "get our logs into Splunk"
        return Intent.CREATE, said[1:]
    verbs = list(_verbs(said, vocabulary))
    starting_a_clause = [(at, verb) for at, verb in verbs if at == 0 or said[at - 1] in vocabulary.ignored]
    for at, verb in starting_a_clause or verbs:
        return vocabulary.intents[verb], said[:at] + said[at + len(verb.split()) * (verb in vocabulary.plain_verbs) :]
    # A word before "the" or "my" is an imperative verb, even if it is in no list.
    is_imperative = len(said) > 2 and said[1] in _DETERMINERS and said[0] not in vocabulary.ignored
    return Intent.WRITE if is_imperative else Intent.LIST if "all" in said[:1] else Intent.UNSTATED, said


def terms_of(said: list[str], vocabulary: Vocabulary) -> Iterator[Term]:
    at = 0
    while at < len(said):
        phrase, length = longest_phrase(said, at, vocabulary.synonyms, plurals=True)
        ignored = longest_phrase(said, at, vocabulary.ignored)[1]
        if length and length >= ignored:
            yield Term(" ".join(said[at : at + length]), tuple(vocabulary.synonyms[phrase]))
        elif not ignored:
            yield Term(said[at], is_verb=said[at] in vocabulary.intents)
        at += max(length, ignored, 1)
