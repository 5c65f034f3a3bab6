"""Tells a name made of words, such as a URL slug or a CamelCase identifier, from a random token of the same length.

This compares the text's likelihood under two models: a character bigram model of names, and uniformly random text.
After changing a weight, run `python -m tests.bench.detection`, which counts the random tokens that pass for names.
"""

import functools
import itertools
import math
import re
import string
from enum import Enum


class _Class(Enum):
    LOWER = string.ascii_lowercase
    UPPER = string.ascii_uppercase
    DIGIT = string.digits
    SEPARATOR = "-_/+"


# After a character of each class, how often the next is of each class, in the order above.
_NEXT_CLASS = {
    _Class.LOWER: (78, 7, 3, 12),
    _Class.UPPER: (48, 35, 6, 11),
    _Class.DIGIT: (9, 9, 52, 30),
    _Class.SEPARATOR: (46, 30, 22, 2),
}
# Rough frequencies in English, flattened a little for the sake of acronyms and other languages.
_LETTER_WEIGHTS = (
    8,
    2,
    4,
    4,
    11,
    2,
    2.5,
    3,
    7,
    0.6,
    1.2,
    4.5,
    3,
    6.5,
    7,
    3,
    0.4,
    6.5,
    6.5,
    8,
    3.5,
    1.5,
    1.5,
    0.8,
    1.6,
    0.6,
)
_WEIGHTS = {
    **dict(zip(string.ascii_lowercase, _LETTER_WEIGHTS, strict=True)),
    **dict(zip(string.digits, (4, 4, 4, 2, 2, 2, 1.5, 1, 1.5, 1), strict=True)),
    **dict(zip(_Class.SEPARATOR.value, (10, 6, 4, 1), strict=True)),
}
# The letters that commonly follow each letter inside a word.
_COMMON_PAIRS = {
    "a": "bcdfgiklmnprstuvwxyz", "b": "aeiloruy", "c": "acehiklortuy", "d": "adegiorsuy", "e": "abcdefgiklmnpqrstuvwxy",
    "f": "aefilortuy", "g": "aeghilnorsuy", "h": "aeiortuy", "i": "abcdefgklmnoprstvxz", "j": "aeosu", "k": "aeiosuy",
    "l": "adeilostuy", "m": "abeimopsuy", "n": "acdefgiknostuvy", "o": "abcdfgiklmnoprstuvwxy", "p": "aehiloprstuy",
    "q": "lu", "r": "acdegiklmnorstuvy", "s": "acehiklopstuwy", "t": "acehiloprstuy", "u": "abcdegilmnprst",
    "v": "aeio", "w": "aehinos", "x": "aceipty", "y": "aelmnopst", "z": "aeiouy",
}  # fmt: skip
_RARE_PAIR_WEIGHT = 0.15
_FULL_ALPHABET = 64
_DIGIT_THEN_LETTER = re.compile(rb"[0-9][A-Za-z]")
_HEX_LETTERS = frozenset(b"abcdefABCDEF")
_MEMBERS = {kind: frozenset(kind.value.encode()) for kind in _Class}


def is_made_of_words(text: bytes) -> bool:
    """`text` has only letters, digits and the four separators."""
    costs = _costs()
    bits_as_name = sum(map(costs.__getitem__, itertools.pairwise(b"-" + (text.lower() if text.isupper() else text))))
    bits_as_token = len(text) * math.log2(_FULL_ALPHABET if _is_slug(text) else _alphabet_size(frozenset(text)))
    return bits_as_name < bits_as_token


def _is_slug(text: bytes) -> bool:
    """In a slug, the use of only one case is evidence of a name, and does not suggest a token of a smaller alphabet."""
    separators = sum(map(text.count, _MEMBERS[_Class.SEPARATOR]))
    return separators >= 3 and len(_DIGIT_THEN_LETTER.findall(text)) <= 1


def _alphabet_size(used: frozenset[int]) -> int:
    """The size of the smallest usual alphabet that a token with these characters could have been drawn from."""
    cases = [letters for kind in (_Class.LOWER, _Class.UPPER) if (letters := used & _MEMBERS[kind])]
    letters_per_case = 6 if all(letters <= _HEX_LETTERS for letters in cases) else 26
    digits = 10 if used & _MEMBERS[_Class.DIGIT] else 0
    return len(cases) * letters_per_case + digits + len(used & _MEMBERS[_Class.SEPARATOR])


@functools.cache
def _costs() -> dict[tuple[int, int], float]:
    """For each pair of characters, -log2 of the probability that the second follows the first in a name."""
    costs: dict[tuple[int, int], float] = {}
    for kind, shares in _NEXT_CLASS.items():
        for first, (next_kind, share) in itertools.product(kind.value, zip(_Class, shares, strict=True)):
            weights = {second: _weight(first, second) for second in next_kind.value}
            scale = share / sum(shares) / sum(weights.values())
            costs |= {(ord(first), ord(second)): -math.log2(weight * scale) for second, weight in weights.items()}
    return costs


def _weight(first: str, second: str) -> float:
    in_one_word = (first + second).isalpha() and not (first.islower() and second.isupper())
    is_rare = in_one_word and second.lower() not in _COMMON_PAIRS[first.lower()]
    return _WEIGHTS[second.lower()] * (_RARE_PAIR_WEIGHT if is_rare else 1)
