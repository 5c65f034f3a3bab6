import re

import pytest

from fastlymcpd.changes.model import NotReversed, PinnedDiff, Status, StepState
from fastlymcpd.changes.view import review_view
from fastlymcpd.cli.change_commands import next_step_lines
from fastlymcpd.cli.change_text import change_lines, list_lines, outcome_lines, render
from tests.support.stored_changes import change, deletion, edit, port_edit, rollout, step


def text_of(made, lines=change_lines, *, colour=False):
    return render(lines(review_view(made)), colour=colour)


def test_a_plan_is_grouped_by_service_with_marks_and_values():
    vcl = edit("VCL snippet", "tag", {"content": "a;\nb;"}, {"content": "a;\nc;"})
    steps = rollout("s1", port_edit(), vcl)
    made = change(*steps[:2], deletion("old"), *steps[2:], names={"s1": "shop"}, id="chg_1", created=0, reason="TLS")
    assert text_of(made) == (
        "Change chg_1: planned\n"
        "1970-01-01T00:00:00Z, planned by user:ann\n"
        'Reason: "TLS"\n'
        "\n"
        'service "shop" (s1)\n'
        "  + version 13, a copy of version 12  [draft]\n"
        '  ~ backend "origin"  [draft, version 13]\n'
        '      ~ port: 80 → "443"\n'
        '  ~ VCL snippet "tag"  [draft, version 13]\n'
        "      ~ content:\n"
        "        |   a;\n"
        "        | - b;\n"
        "        | + c;\n"
        "  ~ active version in production: 12 → 13  [live]\n"
        "\n"
        'service "old" (old)\n'
        '  At "/x":\n'
        '  - service "old"  [IRREVERSIBLE]\n'
        "\n"
        f"{made.summary}\n"
        "5 writes: 1 irreversible, 1 live, 3 draft.\n"
    )


def test_colour_adds_nothing_else_and_makes_an_irreversible_step_stand_out():
    made = change(deletion("old"))
    coloured = text_of(made, colour=True)
    assert '\x1b[1;7;31m- service "old"' in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == text_of(made)


def test_a_failed_apply_says_what_was_and_was_not_done():
    steps = rollout("s1", port_edit())
    steps[0].state, steps[1].state, steps[1].error = StepState.DONE, StepState.FAILED, "Bad port"
    text = text_of(change(*steps, id="chg_1", status=Status.FAILED, problems=["Step 1 failed."]), outcome_lines)
    assert re.findall(r"; ([\w ]+)\]", text) == ["done", "FAILED", "not sent"]
    assert 'Error in step 1: "Bad port"' in text
    assert text.endswith("  ! Step 1 failed.\n\nChange chg_1: failed. Done: 1 of 3 writes.\n")


@pytest.mark.parametrize(
    "hostile", ["\x1b]0;x\x07", "\x9b2J", "\r\x08\x7f", "\u202e\u05d0", "\u2028\x85\u3164\ud800"], ids=ascii
)
def test_other_peoples_text_cannot_write_to_the_terminal(hostile):
    def texts(word):
        line = f"{word}\n"
        values = {line: line, "content": f"{word}\n{word}", "list": [line]}
        steps = rollout(line, edit("backend", line, None, values, unread=line), edit("pool", line, values, None))
        steps[1].error, steps[-1].activation.environment = line, line
        made = change(
            *steps,
            step("fastly.request", "irreversible", target=f"/{line}", body={line: line}),
            reason=line,
            problems=[line],
            not_reversed=[NotReversed(step=0, what=line, reason=line)],
            diffs=[PinnedDiff(service_id=line, base=1, version=2, text=f"+{word}")],
        )
        made.author.id = line
        return text_of(made) + render(list_lines([review_view(made)]), colour=False)

    assert re.fullmatch(r"[ -~→\n]+", texts(hostile))
    assert texts(hostile).count("\n") == texts("plain").count("\n")


def test_the_command_to_apply_a_plan_asks_for_the_directory_of_its_files():
    plan = {"change": "chg_1", "status": "planned", "origin": "plan", "steps": [{}]}
    assert "fastlymcpd apply chg_1" in render(next_step_lines(plan), colour=False)
    with_file = next_step_lines(plan | {"files": [{"name": "a.csv"}]})
    assert "fastlymcpd apply --input-dir DIR chg_1" in render(with_file, colour=False)
