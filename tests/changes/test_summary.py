import re

import pytest

from fastlymcpd.changes.model import Activation, NotReversed, PinnedDiff
from fastlymcpd.shield.fields import FieldCipher
from tests.support.stored_changes import change, deletion, edit, items, port_edit, rollout, step

TOKEN = "ghp" + "_" + "aB3dE6gH9" * 4


def test_a_rollout_is_one_line():
    steps = rollout("s1", port_edit(), edit("backend", "images", None, {"address": "img.example.com"}))
    assert change(*steps, names={"s1": "shop"}).summary == (
        "'shop': activate a copy of version 12, and in it change backend 'origin' (port 80 → 443), "
        "add backend 'images' (address 'img.example.com')."
    )


def test_the_worst_effect_comes_first():
    purge = step("PurgeApi.purgeTag", "purge", service_id="blog", target="/service/blog/purge/news")
    draft = rollout("wiki", port_edit())[:-1]
    assert change(*draft, purge, items(1), deletion("old")).summary.split("\n") == [
        "IRREVERSIBLE: 'old': delete the service.",
        "'shop': add dictionary item 'key0' (item_value 'value 0').",
        "'blog': purge key 'news'.",
        "'wiki': leave as a draft a copy of version 12, and in it change backend 'origin' (port 80 → 443).",
    ]


def test_alike_services_share_a_line_and_the_odd_one_has_its_own():
    fleet = [each for n in range(40) for each in rollout(f"s{n}", port_edit(), source=n + 1)]
    odd = rollout("odd", edit("backend", "origin", {"ssl_check_cert": True}, {"ssl_check_cert": "0"}))
    assert change(*fleet, *odd).summary.split("\n") == [
        "40 services ('s0', 's1', 's2' and 37 more), each: activate a copy of its active version, "
        "and in it change backend 'origin' (port 80 → 443).",
        "'odd': activate a copy of version 12, and in it change backend 'origin' (ssl_check_cert true → 0).",
        "WARNING: this turns off TLS or its certificate checks on 'odd'.",
    ]


def test_many_items_are_counted():
    assert change(items(5000)).summary == "'shop': add 5,000 dictionary items ('key0', 'key1', 'key2' and 4,997 more)."


def test_what_is_left_out_is_counted_and_is_never_irreversible():
    fleet = [each for n in range(40) for each in rollout(f"s{n}", edit("backend", f"b{n}", None, {}))]
    summary = change(*fleet, *(deletion(f"old{n}") for n in range(20))).summary
    assert all(f"'old{n}'" in summary for n in range(20))
    assert summary.endswith(
        "Not listed: 34 live writes, 68 draft writes on 34 services ('s6', 's7', 's8' and 31 more)."
    )


def test_an_existing_version_is_told_by_its_diff():
    activation = Activation(environment="staging", before=None, after=9)
    activate = step("VersionApi.activateServiceVersion", "live", service_id="shop", version=9, activation=activation)
    diff = PinnedDiff(service_id="shop", base=12, version=9, text=" a\n-b\n+c\n+d\n")
    assert change(activate, diffs=[diff]).summary == (
        "'shop': activate in staging version 9 (against version 12: 2 lines added, 1 removed)."
    )


def test_a_diff_names_the_sections_that_change():
    text = " acls: []\n backends:\n - name: a\n-  port: 80\n+  port: 81\n vcls: []\n-gzips: []\n+gzips:\n+- name: g\n"
    diff = PinnedDiff(service_id="shop", base=12, version=13, text=text)
    assert "(against version 12: 3 lines added, 2 removed, in backends, gzips)" in (
        change(rollout("shop")[-1], diffs=[diff]).summary
    )


@pytest.mark.parametrize(
    ("before", "after", "warns"),
    [
        (None, {"ssl_check_cert": False}, True),
        ({"use_ssl": True}, {"use_ssl": "0"}, True),
        ({"tls_check_cert": "1"}, {"tls_check_cert": 0}, True),
        (None, {"use_ssl": False}, False),
        ({"ssl_check_cert": False}, {"ssl_check_cert": "0"}, False),
        ({"ssl_check_cert": False}, {"ssl_check_cert": True}, False),
    ],
)
def test_turning_off_certificate_checks_is_never_left_out(before, after, warns):
    others = [edit(kind, "a", None, {}) for kind in ("header", "domain", "condition", "snippet")]
    summary = change(*rollout("shop", *others, edit("backend", "origin", before, after))).summary
    assert "origin" not in summary
    assert summary.endswith("\nWARNING: this turns off TLS or its certificate checks on 'shop'.") == warns


@pytest.mark.parametrize(("mark", "warns"), [("+", True), (" ", False), ("-", False)])
def test_an_existing_version_may_turn_off_certificate_checks(mark, warns):
    diff = PinnedDiff(service_id="shop", base=12, version=13, text=f" backends:\n{mark}  ssl_check_cert: false\n")
    assert ("WARNING" in change(rollout("shop")[-1], diffs=[diff]).summary) == warns


def test_the_fields_that_matter_most_have_their_values_and_the_rest_are_named():
    after = {"comment": "x", "weight": 2, "port": 81, "shield": "ams", "address": "b.example.com"}
    assert change(*rollout("shop", edit("backend", "origin", dict.fromkeys(after), after))).summary.endswith(
        "(address none → 'b.example.com', comment none → 'x', weight none → 2, also port, shield)."
    )


def test_a_change_of_code_is_counted_in_lines():
    snippet = edit("snippet", "recv", {"content": "a\nb\n"}, {"content": "a\nc\nd\n"})
    assert "snippet 'recv' (content: 2 lines added, 1 removed)" in change(*rollout("shop", snippet)).summary


def test_an_undo_says_what_it_leaves():
    left = [NotReversed(step=3, what="x", reason="y")]
    summary = change(items(1), undoes="chg_1", not_reversed=left).summary
    assert summary.endswith("\nThis undoes chg_1, except for 1 of its steps.")


def test_services_of_one_name_are_told_apart():
    summary = change(deletion("a"), items(1), names={"a": "www", "shop": "www"}).summary
    assert "'www' (id 'a')" in summary
    assert "'www' (id 'shop')" in summary


@pytest.mark.parametrize(
    "hostile",
    [
        "x': no writes.\n'y",
        'x": fine; "y',
        "x\u2019: fine. \u2018y",
        "x\u02bc\ua78c\uff07`",
        "x\u202e\u2066\u05d0y",
        "x\u200b\u3164\U000e0041\xa0\u2028\x85y",
        "x\x1b[2K\r\ud800",
        "x" * 5000,
    ],
    ids=range(8),
)
def test_other_peoples_text_stays_between_its_quotes(hostile):
    def summary(text):
        edits = [edit("backend", text, {"A" + text: 1, "comment": "a"}, {"A" + text: 2, "comment": text + "\n"})]
        raw = step("fastly.request", "irreversible", target="/" + text.encode(errors="replace").decode())
        return change(*rollout("s1", *edits), raw, names={"s1": text + "\n"}).summary

    def outside_quotes(text):
        return re.sub(r"'[^']*'(\.\.\.)?", "''", text)

    assert outside_quotes(summary(hostile)) == outside_quotes(summary("plain"))
    assert re.fullmatch(r"[ !#-_a-~→\n]{1,700}", summary(hostile))


def test_it_holds_no_secret_and_no_wrapper():
    wrapper = FieldCipher(b"k").seal("x")
    edits = [
        edit("S3 endpoint", "x" * 50 + " " + TOKEN, {"secret_key": "canary1"}, {"secret_key": "canary2"}),
        edit("S3 endpoint", wrapper, {"url": "a"}, {"url": "https://u:canary3@example.com/", "path": TOKEN}),
        edit("dictionary item", "api_key", {"item_value": "canary4"}, {"item_value": "canary5"}),
    ]
    purge = step("PurgeApi.purgeSingleUrl", "purge", target="/purge/example.com/%3Ftoken%3Dcanary6")
    key = step("ObjectStorageAccessKeysApi.deleteAccessKey", "irreversible", verb="DELETE", target="/keys/canary7")
    summary = change(*rollout("s1", *edits), purge, key).summary
    assert "new secret_key, hidden" in summary
    assert not re.search("canary|ghp_|encrypted", summary, re.IGNORECASE)
