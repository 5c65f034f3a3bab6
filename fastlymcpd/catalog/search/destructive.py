"""Which operations destroy something, and whether a query asks for that. If not, such an operation is never first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.search.query import PAUSE, longest_phrase, plain_form
from fastlymcpd.catalog.search.vocabulary import Harm, Vocabulary
from fastlymcpd.catalog.words import words

LOOK_BACK = 3  # how many words before a verb may negate it: "do not want to delete"
_FROM_CACHE = re.compile(r"\bcached\b|\b(?:from|of) (?:\w+ )?(?:cache|cdn)\b(?! (?:key|setting|rule))")
_NAMED_HARMS = {
    "purge": Harm.PURGE,
    **dict.fromkeys(("deactivate", "disable"), Harm.DISABLE),
    **dict.fromkeys(("delete", "remove", "revoke", "discard"), Harm.DELETE),
}


@dataclass(frozen=True, slots=True)
class DestructiveRequest:
    """A request to destroy something."""

    verb: str
    harms: frozenset[Harm]
    target: list[str]  # the verb's object


def harm_of(operation: Operation) -> Harm | None:
    if not operation.writes:
        return None
    otherwise = Harm.DELETE if operation.verb == "DELETE" else None
    return next((_NAMED_HARMS[word] for word in words(operation.method) if word in _NAMED_HARMS), otherwise)


def destructive_requests(said: Sequence[str], vocabulary: Vocabulary) -> Iterator[DestructiveRequest]:
    """Only imperative verbs count: not "deleted", "the purge", "without purging" or "why did it delete"."""
    for clause in _clauses(said):
        if longest_phrase(clause, 0, vocabulary.inquiries)[1] >= max(
            1, longest_phrase(clause, 0, vocabulary.ignored)[1]
        ):
            continue
        for at, word in enumerate(clause):
            # "Go about deleting" is a request, and "limited to purging" is not.
            plain = plain_form(word, vocabulary.harms) if at == 0 or clause[at - 1] == "about" else word
            verb, length = longest_phrase([plain, *clause[at + 1 :]], 0, vocabulary.harms)
            before, after = clause[max(0, at - LOOK_BACK) : at], clause[at + length :]
            is_noun = bool(before) and before[-1] in vocabulary.before_nouns
            if not verb or is_noun or not vocabulary.negations.isdisjoint(before):
                continue
            harms = set(vocabulary.harms[verb])
            if Harm.DELETE in harms and _FROM_CACHE.search(" ".join(after)):
                harms = {Harm.PURGE}
            yield DestructiveRequest(
                verb, frozenset(harms), list(takewhile(lambda each: each not in vocabulary.after_objects, after))
            )


def _clauses(said: Sequence[str]) -> Iterator[list[str]]:
    clause: list[str] = []
    for word in [*said, PAUSE]:
        if word == PAUSE:
            yield clause
            clause = []
        else:
            clause.append(word)
