import json

import pytest

from fastlymcpd.listener.message import parse_message


@pytest.mark.parametrize(
    ("sent", "read"),
    [("a\ud83d", "a\ufffd"), ("\ude00\ud83d\ude00", "\ufffd\U0001f600"), ("\\ud83d", "\\ud83d"), ("\ud7ff", "\ud7ff")],
)
def test_half_an_emoji_is_replaced_and_all_else_is_kept(sent, read):
    assert parse_message(json.dumps({"method": sent}).encode()).method == read
