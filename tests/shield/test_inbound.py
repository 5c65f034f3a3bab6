import json

import pytest

from fastlymcpd.shield import meter
from fastlymcpd.shield.errors import WrapperError
from fastlymcpd.shield.inbound import MAX_DECRYPTED_CHARS
from fastlymcpd.shield.shapes import ShapeCipher
from fastlymcpd.shield.shield import Shield
from tests.support.token_shapes import make_token

KEY = bytes(range(16))
SECRET = make_token()
WRAPPER = ShapeCipher(lambda: KEY, b"prod").wrap(SECRET)


@pytest.fixture
def shield():
    return Shield.for_key(KEY, "prod", "mine")


@pytest.fixture
def no_decryption(monkeypatch):
    monkeypatch.setattr(ShapeCipher, "unwrap", lambda *_: pytest.fail("something was decrypted"))


async def refusal(shield, text):
    with pytest.raises(WrapperError, match=r"in code$") as raised:
        await shield.open(text, "code")
    said = f"{raised.value} {raised.value.hint}"
    assert not any(text[at : at + 12] in said for at in range(len(text) - 12))
    return str(raised.value)


async def test_shape_wrappers_open_and_field_wrappers_stay_sealed(shield):
    sealed = shield.fields.seal("hunter2")
    assert await shield.open(f"é{WRAPPER}{sealed}{WRAPPER}", "code") == f"é{SECRET}{sealed}{SECRET}"
    assert shield.reveal(f"é{WRAPPER}{sealed}", "text") == f"é{SECRET}hunter2"


def test_reveal_does_not_open_what_a_wrapper_held(shield):
    assert shield.reveal(shield.fields.seal(WRAPPER), "text") == WRAPPER


@pytest.mark.parametrize(("key", "tweak"), [(bytes(16), "prod"), (KEY, "test"), (KEY, None)])
async def test_a_wrong_key_or_tweak_is_refused(key, tweak):
    assert "another key" in await refusal(Shield.for_key(key, tweak), WRAPPER)


async def test_another_callers_field_wrapper_is_refused(shield):
    assert "another key" in await refusal(shield, Shield.for_key(KEY, "prod", "theirs").fields.seal("hunter2"))


@pytest.mark.parametrize("symbol", ["0", '"', "`", "/", ")", " ", ":", "}", "é"])
async def test_a_change_anywhere_after_the_opener_is_refused(shield, symbol):
    for wrapper in (WRAPPER, shield.fields.seal("hunter2")):
        for at in range(len("{ENCRYPTED:"), len(wrapper)):
            if wrapper[at] != symbol:
                await refusal(Shield.for_key(KEY, "prod", "mine"), wrapper[:at] + symbol + wrapper[at + 1 :])


@pytest.mark.parametrize(
    "rest", ["", "}", "...}", "a" * 9 + "}", "a" * 521 + "}", 'abc"', "siv:}", 'siv:abc"', "${payload}}", WRAPPER]
)
async def test_bad_framing_is_refused_before_anything_is_decrypted(shield, rest, no_decryption):
    assert "malformed" in await refusal(shield, WRAPPER + " {ENCRYPTED:" + rest)


@pytest.mark.parametrize(
    "code",
    [
        'v.startsWith("{ENCRYPTED:")',
        "v.includes('{ENCRYPTED:siv:') || v.includes(`{ENCRYPTED:siv`)",
        r"/^\{ENCRYPTED:/.test(v) && v.match(/{ENCRYPTED:siv:/g)",
        json.dumps('v.startsWith("{ENCRYPTED:")'),
    ],
)
async def test_code_may_mention_the_opener_and_be_quoted_back(shield, code):
    assert await shield.open(f"{code}; '{WRAPPER}'", "code") == f"{code}; '{SECRET}'"
    assert json.loads((await shield.protect(json.dumps(code).encode())).json_text) == code


async def test_the_budget_is_charged_before_anything_is_decrypted(shield, no_decryption):
    assert "38,000" in await refusal(shield, WRAPPER * (MAX_DECRYPTED_CHARS // len(WRAPPER) + 1))


async def test_the_budget_covers_the_whole_call(shield):
    count = MAX_DECRYPTED_CHARS // len(WRAPPER)
    assert await shield.open(WRAPPER * count, "code") == SECRET * count
    assert "38,000" in await refusal(shield, WRAPPER)


async def test_a_flood_of_field_wrappers_is_refused(shield, monkeypatch):
    monkeypatch.setattr(meter, "MAX_STEPS", 10)
    assert "Too many" in await refusal(shield, shield.fields.seal("") * 11)
