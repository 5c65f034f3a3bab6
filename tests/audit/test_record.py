import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.audit.events import InternalError
from fastlymcpd.audit.record import to_json, to_record
from tests.support.audit import api_call
from tests.support.token_shapes import SHAPES, make_token


def written(text):
    return to_record(InternalError(request_id=None, name=text), 0)["name"]


def test_fields_are_camel_case_and_those_that_are_none_are_left_out():
    assert to_json(to_record(InternalError(request_id="r1", name="KeyError"), 86_400.25)) == (
        '{"event":"internal_error","time":"1970-01-02T00:00:00.250Z","requestId":"r1","name":"KeyError"}'
    )


def test_controls_and_line_separators_become_question_marks():
    assert written("a\0\n\r\x1b\x7f\x85\x9f\u2028\u2029\ud800é") == "a??????????é"


def test_long_text_is_cut_to_128_characters():
    assert written("a" * 128) == "a" * 128
    assert written("word " * 26) == "word " * 25 + "..."


@pytest.mark.parametrize("shape", SHAPES)
def test_a_cut_leaves_no_part_of_a_token(shape):
    token = make_token(shape)
    for kept in range(1, len(token)):
        padding = " " * (125 - kept)
        assert written(padding + token + " and more") == padding + "..."


def test_objects_keep_32_keys_and_3_levels():
    resources = {"deep\n": {"deeper": {"deepest": 1}}} | {f"k{number}": "v" for number in range(40)}
    kept = to_record(api_call(resources=resources), 0)["resources"]
    assert len(kept) == 32
    assert kept["deep?"] == {"deeper": "..."}


@given(st.text(st.characters()) | st.just('","event":"startup"}\n{"event":"startup'))
def test_no_text_can_add_a_line_or_a_field(text):
    line = to_json(to_record(api_call(operation=text, resources={text: text}), 0))
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line).keys() == to_record(api_call(), 0).keys()
    assert json.loads(line)["event"] == "api_call"
