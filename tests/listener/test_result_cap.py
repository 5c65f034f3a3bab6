"""A caller lowers the cap on its own results with Fastly-MCP-Max-Result-Bytes."""

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.config.output import MIN_RESULT_BYTES
from fastlymcpd.tools.inspect import InspectTool
from fastlymcpd.tools.result import encode
from tests.support.server import LEGACY, MODERN, rpc

HEADER = "Fastly-MCP-Max-Result-Bytes"
LOWEST = {HEADER: str(MIN_RESULT_BYTES)}


def size(reply):
    return len(reply.text.encode())


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
@pytest.mark.parametrize(
    ("asked", "cap"), [("40000", 40_000), ("50000, 20000", 20_000), ("9000000", 100_000), (None, 100_000)]
)
def test_the_header_can_only_lower_the_cap(server, token, revision, asked, cap):
    fits = cap - len('{"result":""}')
    whole, cut = (
        server.execute(token, f"return 'x'.repeat({length})", headers={HEADER: asked}, revision=revision)
        for length in (fits, fits + 1)
    )
    assert (size(whole), cut.data["truncated"]) == (cap, True)
    assert f"a reply of {cap} bytes" in cut.data["hint"]


@pytest.mark.parametrize("asked", ["", "19999", "-1", "25k", "4e4", "40_000", "40,000", "${LIMIT}", "9" * 5000])
def test_a_cap_that_cant_be_kept_is_refused(server, token, asked):
    response = server.post(token, rpc("ping"), {HEADER: asked})
    assert response.status == 400
    assert "at least 20000" in response.json["error"]["message"]


@pytest.mark.parametrize(
    ("code", "member"),
    [
        ("return Array.from({length: 440}, (_, i) => ({start_time: i, note: 'word '.repeat(38)}))", "resultBytes"),
        ("return [{id: 1, text: 'word '.repeat(8000)}]", "resultBytes"),
        ("return Array.from({length: 700}, (_, i) => 'AKIA' + String(i).padStart(16, 'Q'))", "resultBytes"),
        ("for (let i = 0; i < 90; i++) console.log('word '.repeat(200)); return 1", "console"),
    ],
)
@pytest.mark.parametrize("tool", ["execute", "execute_read_only", "plan"])
def test_a_snippets_reply_is_cut_to_the_lower_cap_and_not_lost(server, token, tool, code, member):
    assert size(server.call(token, tool, code=code)) > MIN_RESULT_BYTES
    reply = server.call(token, tool, code=code, headers=LOWEST)
    assert size(reply) <= MIN_RESULT_BYTES
    assert (reply.is_error, member in reply.data) == (False, True)


def test_a_change_is_sampled_to_fit_in_every_tool(server, api, token):
    service = api.add_service("shop", token.customer, versions=1)
    code = f"""const s = {{service_id: "{service.id}"}};
    const v = {{...s, version_id: (await versionApi.cloneServiceVersion({{...s, version_id: 1}})).number}};
    for (let i = 0; i < 60; i++) await backendApi.createBackend({{...v, name: "b" + i, comment: "word ".repeat(100),
        address: "example.com"}});
    await versionApi.activateServiceVersion(v);"""
    assert size(server.call(token, "plan", code=code)) > MIN_RESULT_BYTES
    planned = server.call(token, "plan", code=code, headers=LOWEST)
    change = planned.data["change"]
    applied = server.call(token, "apply", change=change, summary=planned.data["summary"], headers=LOWEST)
    assert (applied.data["status"], len(service.active.resources["backend"])) == ("applied", 61)
    shown, undone = (server.call(token, tool, change=change, headers=LOWEST) for tool in ("changes", "undo"))
    assert size(server.call(token, "changes", change=change)) > MIN_RESULT_BYTES
    for reply in (planned, applied, shown, undone):
        assert size(reply) <= MIN_RESULT_BYTES
        assert "summary" in reply.data


def test_a_summary_over_the_cap_is_left_out_and_the_reply_says_so(server, api, token):
    for n in range(220):
        api.add_service(f"{n} " + "long name " * 11, token.customer)
    code = """const ids = [];
    for await (const service of fastly.paginate(serviceApi.listServices, {})) ids.push(service.id);
    await Promise.all(ids.map((service_id) => purgeApi.purgeAll({service_id})));"""
    planned = server.call(token, "plan", code=code, headers=LOWEST)
    change = planned.data["change"]
    summary = server.call(token, "changes", change=change).data["summary"]
    assert len(summary) > MIN_RESULT_BYTES
    listed = server.call(token, "changes", headers=LOWEST)
    applied = server.call(token, "apply", change=change, summary=summary, headers=LOWEST)
    assert (applied.is_error, applied.data["status"], applied.data["progress"]) == (False, "applied", {"done": 220})
    assert [each["change"] for each in listed.data["changes"]] == [change]
    assert size(listed) <= MIN_RESULT_BYTES
    for reply in (planned, applied):
        assert size(reply) <= MIN_RESULT_BYTES
        assert "do not fit in a reply of 20000 bytes" in reply.data["detailsLeftOut"]


def test_every_method_and_class_can_be_inspected_under_the_lowest_cap():
    catalog = load_catalog()
    names = [*catalog.classes, *(operation.name for operation in catalog.operations)]
    inspect = InspectTool(catalog)
    assert [name for name in names if len(encode(inspect.run(name, lambda _: None))) > MIN_RESULT_BYTES] == []
