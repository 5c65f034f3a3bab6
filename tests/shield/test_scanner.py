import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlymcpd.shield import patterns, scanner
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.scanner import WINDOW_BYTES, find_secrets, holds_secret
from tests.support.token_shapes import ALNUM, SHAPES, awkward_texts, make_token, reference_scan


def found(text):
    return [text[start:end] for start, end in find_secrets(text, Meter())]


def test_there_are_28_shapes():
    assert len(patterns.PREFIXED) + len(patterns.BARE) == len(SHAPES) == 28


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found_but_not_when_a_character_short(shape):
    token = make_token(shape)
    assert found(f"clé 日本 \U0001f511\ud800 ={token}\n") == [token]
    assert holds_secret(token)
    short = token[: len(shape) + (19 + token.count("-") - 1)] if shape.startswith("xox") else token[:-1]
    assert not holds_secret(short)


def test_a_body_of_fixed_length_is_no_token_when_it_runs_on():
    assert found(make_token("ghp_") + "x") == []


@pytest.mark.parametrize("joint", ["", "-", "_-_"])
def test_a_token_ends_where_the_next_begins(joint):
    first, second = make_token("glpat-"), make_token("AKIA")
    assert found(first + joint + second) == [first, second]


def test_a_bare_word_must_stand_alone_and_look_random():
    token = make_token("fastly")
    assert found(f"token_{token}") == []
    assert found(string.ascii_letters[10:42]) == []
    on_the_line = "abcdefABCDEF0123" * 2
    assert found(on_the_line) == [on_the_line]
    assert found(on_the_line[:-1] + "a") == []


@pytest.mark.parametrize("shape", ["sk-ant-api03-", "fastly", "aws-secret"])
def test_a_token_is_found_across_the_edge_of_a_window(shape):
    token = make_token(shape)
    for offset in range(WINDOW_BYTES - 110, WINDOW_BYTES + 3):
        assert found("." * offset + token + "." * 100) == [token]
        assert found("." * offset + "x" * 200) == []


def test_the_edge_of_a_window_does_not_make_a_longer_word_a_token():
    word = make_token("fastly") + "x"
    for offset in range(WINDOW_BYTES - 40, WINDOW_BYTES + 70):
        assert found("." * offset + word + "." * 100) == []


@settings(max_examples=600)
@given(awkward_texts)
def test_it_agrees_with_the_reference_scanner(text):
    assert find_secrets(text, Meter()) == reference_scan(text)


@given(st.text(ALNUM + "+/-_", min_size=32, max_size=41))
def test_it_agrees_with_the_reference_on_bare_words(word):
    for text in (word, word[:32]):
        assert find_secrets(text, Meter()) == reference_scan(text)


class Measured:
    """A body's alphabet that counts the characters it is run over."""

    def __init__(self, run):
        self.run, self.characters = run, 0

    def match(self, *arguments):
        match = self.run.match(*arguments)
        self.characters += len(match[0])
        return match


@pytest.mark.parametrize("prefix", ["glc_", "AKIA", "sk-proj-"])
def test_repeated_prefixes_are_each_read_once(prefix, monkeypatch):
    body = patterns.PREFIXED[prefix.encode()]
    run = Measured(body.run)
    monkeypatch.setitem(patterns.PREFIXED, prefix.encode(), patterns.Plain(run, body.min_chars, body.max_chars))
    text = prefix * 2000 + "A" * 5000
    find_secrets(text, Meter())
    assert 5000 <= run.characters <= len(text)


@given(awkward_texts)
def test_the_cheap_test_never_misses(text):
    for word in re.findall(r"[0-9A-Za-z+/_.-]+", text):
        assert scanner.may_hold_secret(word.encode(), Meter()) or not reference_scan(word)
