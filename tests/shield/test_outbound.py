import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastlymcpd.shield import meter
from fastlymcpd.shield.errors import BudgetError
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.outbound import MAX_ENCRYPTED_CHARS, Outbound
from fastlymcpd.shield.prefilter import candidate_strings
from fastlymcpd.shield.shapes import ShapeCipher
from tests.support.token_shapes import SHAPES, awkward_texts, make_token, reference_scan

SHAPE_CIPHER = ShapeCipher(lambda: bytes(16), b"")
FIELDS = FieldCipher.for_token("mine")
SECRET = make_token("fastly")
WRAPPER = SHAPE_CIPHER.wrap(SECRET)


def protect_text(json_text):
    protected = Outbound(SHAPE_CIPHER, FIELDS).protect(json_text.encode(), Meter())
    return json.loads(protected.json_text.decode()), protected.withheld


def protect(value):
    return protect_text(json.dumps(value))


def wrapped_by_reference(text):
    for start, end in reversed(reference_scan(text)):
        text = text[:start] + SHAPE_CIPHER.wrap(text[start:end]) + text[end:]
    return text


def spelled(text, chance):
    """A JSON string with any of the escapes that JSON allows."""

    def spell(character):
        if ord(character) < 0x10000 and chance.random() < 0.02:
            return chance.choice(["\\u{:04x}", "\\u{:04X}"]).format(ord(character))
        if character == "/" and chance.random() < 0.5:
            return "\\/"
        return json.dumps(character, ensure_ascii=chance.random() < 0.5)[1:-1]

    return '"' + "".join(map(spell, text)) + '"'


def test_keys_and_values_are_covered_and_all_else_keeps_its_bytes():
    template = '{{ "{0}" : [1.10, 1e999, 12345678901234567890123456789012, "\\u00e9", {{"a": "x {0}"}}] }}'
    protected = Outbound(SHAPE_CIPHER, FIELDS).protect(template.format(SECRET).encode(), Meter())
    assert protected.json_text.decode() == template.format(WRAPPER)


@settings(max_examples=300)
@given(awkward_texts, awkward_texts, st.randoms(use_true_random=True))
def test_it_agrees_with_scanning_each_string_however_it_is_spelled(key, value, chance):
    document = f'{{{spelled(key, chance)}: [7, {spelled(value, chance)}, "\\\\"]}}'
    assert protect_text(document) == ({wrapped_by_reference(key): [7, wrapped_by_reference(value), "\\"]}, 0)


@pytest.mark.parametrize("neighbour", ["\n", "\r", "\t", "\b", "\f", '"', "\\", "\\\n", "\0", "é", "\ud800", "🔑"])
def test_an_escape_beside_a_token_does_not_hide_it(neighbour):
    assert protect(neighbour + SECRET + neighbour) == (neighbour + WRAPPER + neighbour, 0)


def test_a_backslash_before_a_token_does_not_swallow_its_first_letter():
    for token in (make_token("npm_"), "u" + SECRET[1:]):
        assert protect("\\" + token) == ("\\" + SHAPE_CIPHER.wrap(token), 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_escape_inside_a_token_does_not_hide_it(shape):
    token = make_token(shape)
    assert protect_text(f'"{token[:1]}\\u{ord(token[1]):04X}{token[2:]}"') == (SHAPE_CIPHER.wrap(token), 0)


@pytest.mark.parametrize("token", [*map(make_token, SHAPES), "xoxp-" + "1-2-" + "a" * 18], ids=[*SHAPES, "two groups"])
def test_the_prefilter_stops_at_the_shortest_token_of_each_shape(token):
    assert protect(token) == (SHAPE_CIPHER.wrap(token), 0)


def test_the_prefilter_passes_over_ordinary_api_data():
    ordinary = {"id": SECRET[:22], "md5": "0123456789abcdef" * 2, "url": "https://origin.example.com/a/b", "é": '"\n"'}
    assert list(candidate_strings(json.dumps([ordinary] * 3).encode(), Meter())) == []


def test_an_authentic_field_wrapper_is_left_alone_even_if_its_payload_has_a_tokens_shape():
    sealed = FIELDS.seal("hunter2")
    assert reference_scan(sealed)
    assert protect(f"{SECRET}{sealed}{SECRET}") == (f"{WRAPPER}{sealed}{WRAPPER}", 0)


@pytest.mark.parametrize(
    "lookalike",
    [
        "{ENCRYPTED:",
        "{ENCRYPTED:abc}",
        "{ENCRYPTED:" + SECRET + "}",
        FieldCipher.for_token("theirs").seal("hunter2"),
        FIELDS.seal("hunter2")[:-1],
        pytest.param(WRAPPER, id="this caller's own, which would be opened on its way back"),
    ],
)
def test_a_lookalike_withholds_only_its_string(lookalike):
    (notice, *rest), withheld = protect([f"{SECRET} {lookalike}", SECRET, "fine"])
    assert notice == "[withheld: it holds text that looks like an encrypted value]"
    assert (rest, withheld) == ([WRAPPER, "fine"], 1)


def test_an_escaped_opener_is_still_seen():
    assert protect_text('"\\u007bENCRYPTED\\u003aabc}"')[1] == 1


def test_a_secret_over_512_characters_withholds_only_its_string():
    longest = make_token("glc_").ljust(512, "a")
    notice = "[withheld: it holds a secret of over 512 characters]"
    assert protect([longest, longest + "a"]) == ([SHAPE_CIPHER.wrap(longest), notice], 1)


def test_withheld_keys_keep_their_values():
    first, _ = protect({"{ENCRYPTED:a": 0})
    value, withheld = protect({"{ENCRYPTED:a": 1, "{ENCRYPTED:b": 2, **first})
    assert (list(value.values()), withheld) == ([1, 2, 0], 2)


def test_the_budget_counts_a_secret_once_and_covers_the_whole_call(monkeypatch):
    wrapped = []
    monkeypatch.setattr(ShapeCipher, "wrap", lambda _, secret: wrapped.append(secret) or "wrapper")
    outbound = Outbound(SHAPE_CIPHER, FIELDS)
    tokens = [make_token("ghp_", seed) for seed in range(MAX_ENCRYPTED_CHARS // 40)]
    for _ in range(2):
        outbound.protect(json.dumps(tokens * 2).encode(), Meter())
    with pytest.raises(BudgetError, match="100,000"):
        outbound.protect(json.dumps(SECRET).encode(), Meter())
    assert sorted(wrapped) == sorted(tokens)


@pytest.mark.parametrize("unit", ["AKIA", "a" * 32 + " ", '{ENCRYPTED:"'])
def test_scanning_is_budgeted_too(unit, monkeypatch):
    monkeypatch.setattr(meter, "MAX_STEPS", 1000)
    assert protect(unit * 100)[1] == 0
    with pytest.raises(BudgetError):
        protect(unit * 1001)


@pytest.mark.parametrize("text", [SECRET, f'["a", "{SECRET}', f'"\\x {SECRET}"'])
def test_a_secret_in_text_that_is_not_json_is_not_let_through(text):
    with pytest.raises(ValueError, match=r"not JSON|escape"):
        Outbound(SHAPE_CIPHER, FIELDS).protect(text.encode(), Meter())
