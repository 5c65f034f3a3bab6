"""The parsers that are fuzzed. Each is a module here, which needs no fuzzer and has three things.

`check(data)` raises if a property fails for these bytes, and otherwise says whether the parser accepted them.
`SEEDS` are inputs to start from, and `WORDS` are pieces to splice into them.
"""

import re
from importlib import import_module

NAMES = ("frames", "shield", "calls", "addresses", "config")

# Whole strings, whole values, and what lies between the punctuation.
_PIECES = [re.compile(pattern) for pattern in (rb'"[^"]*"', rb"(?<=[:=,\[])[^,\]}\n]+", rb"[\w.%-]+", rb"\b")]


def load(name):
    return import_module(f"tests.fuzz.{name}")


def splice(data, words, chance):
    """Puts a word in the place of a piece. Unlike a change of bytes, that often leaves JSON or TOML valid."""
    start, end = chance.choice([piece.span() for piece in chance.choice(_PIECES).finditer(data)] or [(0, 0)])
    return data[:start] + chance.choice(words) + data[end:]
