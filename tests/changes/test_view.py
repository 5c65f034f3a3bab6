import json

import pytest

from fastlymcpd.broker.secrets.config_text import seal_config_text
from fastlymcpd.changes.model import Actor, Approval, NotReversed, PinnedDiff, Status, StepState
from fastlymcpd.changes.view import brief_view, change_view
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.shield import Shield
from tests.support.stored_changes import change, deletion, edit, items, port_edit, rollout, step

CIPHER = FieldCipher.for_token("a-token")
TOKEN = "ghp" + "_" + "aB3dE6gH9" * 4
either_way = pytest.mark.parametrize("cipher", [CIPHER, None], ids=["sealed", "masked"])


def whole(made, cipher=None):
    return change_view(made, max_bytes=None, cipher=cipher)


def vcl_change(before, after):
    return change(*rollout("s1", edit("VCL snippet", "main", {"content": before}, {"content": after})))


def pinned(text):
    return change(*rollout("s1"), diffs=[PinnedDiff(service_id="s1", base=1, version=2, text=text)])


def fields_of(view):
    return view["steps"][1]["edits"][0]["fields"]


def test_a_step_shows_the_fields_that_differ():
    before, after = {"port": 80, "use_ssl": True, "weight": 100}, {"port": "443", "use_ssl": "1", "weight": "100"}
    view = whole(change(*rollout("s1", edit("backend", "origin", before, after)), names={"s1": "shop"}))
    assert fields_of(view) == {"port": {"before": 80, "after": "443"}}
    assert view["services"] == {"s1": "shop"}
    assert view["steps"][2]["activation"] == {"environment": "production", "before": 12, "after": 13}


def test_a_step_with_no_edits_shows_its_request():
    raw = step("fastly.request", "irreversible", verb="POST", target="/new?a=1", body={"b": [2], "password": "canary"})
    assert whole(change(raw))["steps"][0]["request"] == {
        "verb": "POST",
        "path": "/new",
        "values": {"a": "1", "b": [2], "password": "[hidden]"},
    }


def test_it_says_what_was_done_and_by_whom():
    steps = rollout("s1", port_edit())
    steps[0].state, steps[0].new_version.actual = StepState.DONE, 15
    steps[1].state, steps[1].error = StepState.FAILED, "Bad port"
    reply = {"id": "tok1", "access_token": "canary"}
    token = step(
        "TokensApi.createToken", "irreversible", edit("token", "ci", None, {}), state=StepState.DONE, reply=reply
    )
    made = change(
        *steps,
        token,
        status=Status.FAILED,
        approval=Approval(by=Actor(id="root"), at=0, digest=""),
        applied_by=Actor(id="user:bob"),
        not_reversed=[NotReversed(step=4, what="a purge", reason="It is gone.")],
    )
    view = whole(made, CIPHER)
    assert [each["state"] for each in view["steps"]] == ["done", "failed", "pending", "done"]
    assert (view["steps"][1]["version"], view["steps"][1]["error"]) == (15, "Bad port")
    assert view["steps"][3]["made"] == {"id": "tok1", "access_token": CIPHER.seal("canary")}
    assert view["notReversed"] == [{"step": 4, "what": "a purge", "reason": "It is gone."}]
    assert [brief_view(made)[key] for key in ("plannedBy", "approvedBy", "appliedBy")] == [
        "user:ann",
        "root",
        "user:bob",
    ]


@either_way
def test_no_secret_is_shown(cipher):
    pem = "-----BEGIN PRIVATE KEY-----\ncanaryMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\ncanary==\n-----END PRIVATE KEY-----"
    vcl = f'set req.http.X-Api-Key = "canary 1; (x)";\nset req.http.k = {{"{pem}"}};'
    edits = [
        edit("endpoint", "a", {"password": "canary&2"}, {"password": "canary/3", "tls_client_key": pem}),
        edit("endpoint", "b", None, {"url": "https://u:canary4@example.com/?token=canary5"}),
        edit("health check", "c", {"headers": ["Authorization: Bearer canary6"]}, None),
        edit("integration", "d", None, {"config": {"apikey": "canary7", "to": "https://hooks.example.com/canary8"}}),
        edit("VCL snippet", "e", None, {"content": vcl}),
        edit("header", "g", None, {"dst": "http.X-Api-Key", "src": '"canary g"'}),
        edit("dictionary item", "h", {}, {"item_value": "canary h"}, write_only=True),
        edit("KV item", "f", None, {"value": '{"secret": "canary9"}'}),
    ]
    steps = rollout("s1", *edits)
    steps[1].error = "Fastly refused canary%2F3"
    diff = " s3s:\n - name: logs\n-  secret_key: canary a\n+  secret_key: canary b\n"
    diff += f' conditions:\n+- statement: req.http.token == "canary.c"\n vcls:\n+- content: {json.dumps(pem)}\n'
    made = change(
        *steps,
        code="const old = 'canary&2'; await call({ secret_key: `canary10` });",
        reason="Replace canary&2",
        problems=["canary/3 is too short"],
        diffs=[PinnedDiff(service_id="s1", base=1, version=2, text=diff.replace("canary==", ""))],
    )
    shown = json.dumps(whole(made, cipher))
    assert "canary" not in shown
    assert "https://hooks.example.com/" in shown


def test_the_items_of_a_new_write_only_dictionary_are_secrets():
    def shown(write_only):
        made = rollout("shop", edit("dictionary", "d", None, {"write_only": write_only}))
        return whole(change(*made, items(1)))["steps"][-1]["edits"][0]["fields"]["item_value"]["after"]

    assert (shown(True), shown(False)) == ("[hidden]", "value 0")


def test_a_credential_header_that_is_computed_is_shown():
    header = edit("header", "h", None, {"dst": "http.X-Api-Key", "src": '"a" req.http.Cookie "b"'})
    assert "req.http.Cookie" in fields_of(whole(change(*rollout("s1", header))))["src"]["after"]


def test_token_shapes_are_masked_or_left_to_the_shield():
    made = change(*rollout("s1", edit("header", TOKEN, None, {"src": TOKEN})), code=f"f('{TOKEN}')")
    assert TOKEN not in json.dumps(whole(made))
    assert fields_of(whole(made, CIPHER))["src"] == {"after": TOKEN}


def test_a_hidden_value_that_changes_is_marked():
    view = whole(change(*rollout("s1", edit("endpoint", "a", {"password": "one"}, {"password": "two"}))))
    assert fields_of(view)["password"]["note"] == "the hidden value changes"
    view = whole(vcl_change('# a\nset req.http.Token = "one";', '# a\nset req.http.Token = "two";'))
    assert fields_of(view)["content"]["diff"] == [
        " # a",
        '-set req.http.Token = "[hidden]";',
        '+set req.http.Token = "[hidden]";',
    ]


CRAFTED = [
    '/* token = " */ error 666; /* " */',
    'log "token = "; error 666; log "";',
    "/* -----BEGIN PRIVATE KEY----- */ error 666;",
    "password: a\n  error 666;",
    "/*?token=*/error(666);",
    'set req.http.a = {"\ntoken = "}; error 666; #"',
    'token = {"a"x}; error 666; #"}',
    '# "Authorization: a\r error 666;',
    "# -----BEGIN PRIVATE KEY-----\nerror\n666\n;",
]


@either_way
@pytest.mark.parametrize("vcl", CRAFTED)
def test_crafted_vcl_cannot_pass_code_off_as_a_secret(vcl, cipher):
    assert "666" not in seal_config_text(vcl, CIPHER)
    block = " snippets:\n+- content: |\n" + "".join(f"+    {line}\n" for line in vcl.split("\n"))
    quoted = f" snippets:\n+- content: {json.dumps(vcl)}\n"
    assert " 666" in str(fields_of(whole(vcl_change("", vcl), cipher))).replace("(", " ").replace("+", " ")
    for text in (block, quoted):
        assert "666" in str(whole(pinned(text), cipher)["diffs"])


@pytest.mark.parametrize("bait", ["{ENCRYPTED:x", "sk-" + "proj-" + "aB3" * 200], ids=["false wrapper", "long token"])
async def test_crafted_vcl_cannot_have_the_shield_withhold_code(bait):
    shield, vcl = Shield.for_token("a-token"), f"error 666; # {bait}"
    assert (await shield.protect(json.dumps(vcl).encode())).withheld
    protected = await shield.protect(json.dumps(whole(vcl_change("", vcl), CIPHER)).encode())
    assert (protected.withheld, b"error 666;" in protected.json_text) == (0, True)


def test_a_pinned_diff_keeps_changes_and_what_they_fall_under():
    text = " backends:\n - name: origin\n" + "".join(f"   f{n}: 1\n" for n in range(9)) + "-  port: 80\n+  port: 443\n"
    assert whole(pinned(text))["diffs"][0]["lines"] == [
        " backends:",
        " - name: origin",
        "@ 7 unchanged lines",
        "   f7: 1",
        "   f8: 1",
        "-  port: 80",
        "+  port: 443",
    ]


@pytest.mark.parametrize("max_bytes", [3000, 20_000])
def test_a_large_change_is_sampled_and_counted(max_bytes):
    fleet = [each for n in range(100) for each in rollout(f"s{n}", port_edit())]
    view = change_view(change(items(5000), *fleet, deletion("old")), max_bytes=max_bytes, cipher=CIPHER)
    assert max_bytes / 2 < len(json.dumps(view, separators=(",", ":"))) <= max_bytes
    assert len(view["steps"]) + sum(view["stepsLeftOut"].values()) == 302
    assert len(view["steps"][0]["edits"]) + view["steps"][0]["editsLeftOut"]["create"] == 5000
    assert view["steps"][-1]["effect"] == "irreversible"


def test_a_change_that_fits_is_whole():
    made = change(items(50), *rollout("s1", port_edit()), code="x " * 500)
    assert change_view(made, max_bytes=20_000, cipher=None) == whole(made)


def test_long_text_is_cut_between_words_with_a_note():
    view = change_view(vcl_change("", f"{TOKEN} " * 500 + "\nx;" * 5000), max_bytes=5000, cipher=CIPHER)
    lines = fields_of(view)["content"]["diff"]
    assert lines[0].endswith("more characters are left out]")
    assert set(lines[0][1:].partition("[")[0].split()) == {TOKEN}
    assert lines[-1] == f"@ {5001 - (len(lines) - 1):,} more lines are left out"
