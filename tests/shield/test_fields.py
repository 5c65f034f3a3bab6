import base64
import urllib.parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.shield.fields import FIELD_WRAPPER, FieldCipher
from tests.support.token_shapes import URL_SAFE

CIPHER = FieldCipher.for_token("mine")
WRAPPER = CIPHER.seal("hunter2")


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


@given(st.text(st.characters(), max_size=200) | st.sampled_from(["", "\ud800", "\x00\x01"]))
def test_any_text_makes_the_round_trip_on_any_replica(text):
    wrapper = CIPHER.seal(text)
    assert FIELD_WRAPPER.fullmatch(wrapper)
    assert FieldCipher.for_token("mine").seal(text) == wrapper
    assert FieldCipher.for_token("mine").try_open(wrapper) == text


def test_the_format_does_not_drift():
    assert WRAPPER == "{ENCRYPTED:siv:4QC6ZGPiLFZsdnCc" + "56mnlCVd_TP6rR4U}"


def test_another_token_does_not_open_it():
    assert FieldCipher.for_token("theirs").try_open(WRAPPER) is None


@pytest.mark.parametrize("text", ["", "a", "ab"])
def test_no_other_spelling_opens(text):
    wrapper = CIPHER.seal(text)
    changed = {wrapper[:at] + symbol + wrapper[at + 1 :] for at in range(len(wrapper)) for symbol in URL_SAFE + "+/= "}
    changed |= {wrapper[:-1] + "=}", wrapper[:-1] + "A}", wrapper[:-2] + "}", wrapper + "\n", " " + wrapper}
    assert [spelling for spelling in changed if CIPHER.try_open(spelling) is not None] == [wrapper]


@pytest.mark.parametrize(
    "remains",
    [
        WRAPPER,
        f"Bearer {WRAPPER}",
        WRAPPER[:20],
        WRAPPER[1:-1],
        WRAPPER[11:],
        WRAPPER[15:-1],
        WRAPPER.lower(),
        WRAPPER.upper(),
        WRAPPER.encode().hex(),
        urllib.parse.quote(WRAPPER),
        *(in_base64(user + WRAPPER) for user in ("", ":", "a:", "me:")),
        "{ENCRYPTED:KW6cpcX+gB}",
    ],
)
def test_the_remains_of_a_wrapper_are_recognised(remains):
    assert CIPHER.looks_damaged(remains)


@pytest.mark.parametrize(
    "text", ["", "hunter2", "BEGIN ENCRYPTED KEY", "Proc-Type: 4,ENCRYPTED\n", "{encrypted: true}"]
)
def test_ordinary_text_is_not_taken_for_a_damaged_wrapper(text):
    assert not any(
        CIPHER.looks_damaged(form) for form in (text, *(in_base64(" " * shift + text) for shift in range(3)))
    )
