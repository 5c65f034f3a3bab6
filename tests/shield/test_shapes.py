import json
from pathlib import Path
from string import ascii_letters, ascii_lowercase, ascii_uppercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.shield.fast import ALPHABET, layer_count
from fastlymcpd.shield.keys import shape_key
from fastlymcpd.shield.shapes import SHAPE_WRAPPER, ShapeCipher
from fastlymcpd.shield.shield import Shield

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())["vectors"]
CIPHER = ShapeCipher(lambda: bytes(range(16)), b"")


async def protected(shield, text):
    return json.loads((await shield.protect(json.dumps(text).encode())).json_text)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["note"])
async def test_known_answers(vector):
    token, plaintext, wrapped = (bytes.fromhex(vector[name]).decode() for name in ("api_token", "plaintext", "wrapped"))
    assert await protected(Shield.for_token(token), plaintext) == wrapped
    assert await Shield.for_token(token).open(wrapped, "code") == plaintext


async def test_the_value_that_fastly_mcp_pins():
    key = bytes.fromhex("c0aed684 91879f45 e3f56056 c2d46cc2")
    assert shape_key("synthetic-token-A") == key
    wrapper = "{ENCRYPTED:r.vX7nRKJyecNqhtgKoe0Vgs" + "9ncAAt2OFOr877yMownSIh2X}"
    for shield in (Shield.for_token("synthetic-token-A"), Shield.for_key(key), Shield.for_key(key, "")):
        assert await protected(shield, "ghp_" + ascii_uppercase + ascii_lowercase[:10]) == wrapper


def test_the_shortest_secret():
    assert CIPHER.wrap("ab") == "{ENCRYPTED:KW6cpcX+gB}"


def test_layer_counts():
    assert [layer_count(n) for n in (28, 40, 48, 520)] == [868, 1320, 1680, 53_040]


@given(st.text(ALPHABET, min_size=2, max_size=120) | st.just((ascii_letters * 10)[:512]))
def test_round_trip(secret):
    wrapper = CIPHER.wrap(secret)
    assert SHAPE_WRAPPER.fullmatch(wrapper)
    assert len(wrapper) == len(secret) + 20
    assert CIPHER.unwrap(wrapper) == secret


@given(st.text(ALPHABET, min_size=2, max_size=60), st.integers(0), st.integers(1, len(ALPHABET) - 1))
def test_a_changed_symbol_fails_the_check(secret, position, shift):
    symbols = list(CIPHER.wrap(secret))
    position = len("{ENCRYPTED:") + position % (len(secret) + 8)
    symbols[position] = ALPHABET[(ALPHABET.index(symbols[position]) + shift) % len(ALPHABET)]
    assert CIPHER.unwrap("".join(symbols)) is None
