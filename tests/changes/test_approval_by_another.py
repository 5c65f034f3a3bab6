"""Approval by someone else, through the HTTP routes, and each way round it that an agent might try."""

import json
from contextlib import closing

import pytest

from tests.changes.approving import GUARDED, LIMITED, POLICY, Shop, to_apply
from tests.support.fastly import Stall, StandIn
from tests.support.server import Server, read_response, tool_call

APPROVER = "approver"
CONFIG = f'{POLICY}[approval]\nby = "another"\napprovers = ["user:{APPROVER}"]\n'
ON_AND_OFF = pytest.mark.parametrize("account", [GUARDED, "unguarded"])


@pytest.fixture(scope="module")
def api():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def server(api):
    with Server(api, config=CONFIG) as server:
        yield server
        assert server.stop() == 0
        assert server.records("internal_error") == []


@pytest.fixture
def shop(api):
    return Shop.open(api)


@pytest.fixture
def approver(shop):
    return shop.colleague(user_id=APPROVER)


def show(server, token, planned):
    return server.request("GET", f"/changes/{planned['change']}", headers={"Fastly-Key": token.secret})


def decide(server, token, planned, action, body=b"", headers=None):
    return server.post(token, body, headers, path=f"/changes/{planned['change']}/{action}")


def approve(server, token, planned, *, seen_by=None, headers=None):
    digest = show(server, seen_by or token, planned).json["digest"]
    return decide(server, token, planned, "approve", json.dumps({"digest": digest}).encode(), headers)


def test_an_approver_reads_and_approves_and_the_requester_applies(server, shop, approver):
    planned = shop.plan(server)
    assert shop.apply(server, planned, approved=True, confirm="yes").get("status") != "applied"
    assert (shop.apply(server, planned)["status"], shop.is_live) == ("awaiting_approval", False)
    assert show(server, approver, planned).json.items() >= (planned | {"status": "awaiting_approval"}).items()
    response = approve(server, approver, planned)
    assert (response.status, shop.is_live) == (200, False)
    assert (shop.apply(server, planned)["status"], shop.is_live) == ("applied", True)
    request_id = response.headers["X-Request-Id"]
    assert server.wait_for("mcp_request", requestId=request_id)[0]["method"] == "changes/approve"
    (record,) = server.wait_for(changeId=planned["change"], action="approved")
    assert (record["requestId"], record["approvedBy"]) == (request_id, f"user:{APPROVER}")


def test_a_rejection_takes_an_approval_back(server, shop, approver):
    planned = shop.plan(server)
    approve(server, approver, planned)
    assert decide(server, approver, planned, "reject").json["status"] == "rejected"
    assert approve(server, approver, planned).status == 409
    assert (shop.apply(server, planned)["status"], shop.is_live) == ("rejected", False)


def test_nobody_approves_their_own_under_any_token(server, shop, approver):
    theirs = shop.plan(server)
    shop.token = shop.colleague(user_id=APPROVER)
    own = shop.plan(server)
    assert [approve(server, token, own).status for token in (shop.token, approver)] == [403, 403]
    assert shop.apply(server, own)["status"] == "awaiting_approval"
    assert approve(server, approver, theirs).status == 200


def test_a_change_does_not_exist_for_a_colleague_or_another_account(server, api, shop, approver):
    planned = shop.plan(server)
    missing = show(server, approver, {"change": "chg_0"})
    for token in (shop.colleague(), api.add_token(api.add_customer(), user_id=APPROVER)):
        for response in (
            show(server, token, planned),
            approve(server, token, planned, seen_by=approver),
            decide(server, token, planned, "reject"),
        ):
            assert (response.status, response.body) == (404, missing.body)
    assert shop.apply(server, planned)["status"] == "awaiting_approval"


def test_a_read_only_caller_sees_but_cant_approve(server, shop, approver):
    planned = shop.plan(server)
    assert approve(server, approver, planned, headers={"Fastly-MCP-Read-Only": "true"}).status == 403
    for scope in ("global:read", "purge_all purge_select"):
        assert approve(server, shop.colleague(user_id=APPROVER, scope=scope), planned).status == 403
    assert shop.apply(server, planned)["status"] == "awaiting_approval"
    assert approve(server, approver, planned, headers={"Fastly-MCP-Read-Only": "false"}).status == 200


def test_the_routes_are_behind_the_guards_and_refuse_bad_requests(server, shop, approver):
    planned = shop.plan(server)
    for headers, status in (
        ({"Fastly-Key": None}, 401),
        ({"Origin": "https://other.example.com"}, 403),
        ({"Host": "other.example.com"}, 421),
        ({"Content-Type": "text/plain"}, 415),
    ):
        assert approve(server, approver, planned, headers=headers).status == status
    for body, status in ((b"", 400), (b"[]", 400), (b'{"digest": 1}', 400), (b'{"digest": "0"}', 409)):
        assert decide(server, approver, planned, "approve", body).status == status
    for verb, tail, allowed in (("GET", "/approve", "POST"), ("GET", "/reject", "POST"), ("DELETE", "", "GET")):
        response = server.request(verb, f"/changes/{planned['change']}{tail}", headers={"Fastly-Key": approver.secret})
        assert (response.status, response.headers["Allow"]) == (405, allowed)
    assert decide(server, approver, planned, "apply").status == 404
    assert shop.apply(server, planned)["status"] == "awaiting_approval"


@ON_AND_OFF
@pytest.mark.parametrize(
    "code",
    [
        "await versionApi.activateServiceVersion(VERSION)",
        "await versionApi.activateServiceVersionWithHttpInfo(VERSION)",
        "await versionApi.activateServiceVersionEnvironment({...VERSION, environment_name: 'production'})",
        "await fastly.request({method: 'PUT', path: '/service/ID/version/2/activate'})",
        "await fastly.requestWithHttpInfo({method: 'put', path: '/service/ID/version/2/%61ctivate'})",
    ],
)
def test_no_spelling_of_a_write_gets_round_it_in_execute_or_in_a_plan(server, api, account, code):
    executing, planning = Shop.open(api, account), Shop.open(api, account)
    for_execute, for_plan = (
        code.replace("VERSION", shop.version).replace("/ID/", f"/{shop.service.id}/") for shop in (executing, planning)
    )
    reply = server.execute(executing.token, for_execute)
    status = planning.apply(server, planning.plan(server, for_plan))["status"]
    if account == GUARDED:
        assert "policy.rules[0].approve" in reply.data["error"]
        assert "plan" in reply.data["hint"]
        assert (executing.is_live, planning.is_live, status) == (False, False, "awaiting_approval")
    else:
        assert (executing.is_live, planning.is_live, status) == (True, True, "applied")


@ON_AND_OFF
def test_a_raw_write_that_fits_no_method_needs_approval(server, api, account):
    shop = Shop.open(api, account)
    code = f"await fastly.request({{method: 'POST', path: '/service/{shop.service.id}/novelty'}})"
    server.execute(shop.token, code)
    shop.apply(server, shop.plan(server, code))
    assert len(api.received("POST", f"/service/{shop.service.id}/novelty")) == (0 if account == GUARDED else 2)


@ON_AND_OFF
@pytest.mark.parametrize("staged", [False, True])
def test_an_edit_needs_approval_only_if_its_version_is_staged(server, api, account, staged):
    shop = Shop.open(api, account)
    shop.service.version(2).staged = staged
    server.execute(shop.token, f"await backendApi.deleteBackend({{...{shop.version}, backend_name: 'images'}})")
    assert ("images" in shop.service.version(2).resources["backend"]) == (staged and account == GUARDED)


@pytest.mark.parametrize(("account", "live"), [(LIMITED, 2), ("unguarded", 4)])
def test_parallel_writes_cant_pass_the_limit_on_services(server, api, account, live):
    shop = Shop.open(api, account)
    services = [api.add_service(f"s{n}", shop.token.customer, active=False) for n in range(4)]
    code = f"""await Promise.allSettled({[service.id for service in services]}.map(
        (service_id) => versionApi.activateServiceVersion({{service_id, version_id: 1}})))"""
    planned = shop.plan(server, code)
    if account == LIMITED:
        assert shop.apply(server, planned)["status"] == "awaiting_approval"
    server.execute(shop.token, code)
    assert sum(service.active is not None for service in services) == live


def test_an_approved_change_needs_its_own_summary_and_its_own_author(server, api, shop, approver):
    planned = shop.plan(server)
    approve(server, approver, planned)
    assert "error" in shop.apply(server, planned, summary="shop: change a comment")
    for token in (shop.colleague(), approver, Shop.open(api, "unguarded").token):
        assert "error" in shop.apply(server, planned, token)
    assert not shop.is_live
    assert shop.apply(server, planned)["status"] == "applied"


def test_an_approval_covers_neither_the_same_plan_made_again_nor_its_undo(server, shop, approver):
    planned, again = shop.plan(server), shop.plan(server)
    approve(server, approver, planned)
    digest = json.dumps({"digest": show(server, approver, planned).json["digest"]}).encode()
    assert decide(server, approver, again, "approve", digest).status == 409
    assert shop.apply(server, again)["status"] == "awaiting_approval"
    assert shop.apply(server, planned)["status"] == "applied"
    undo = to_apply(server.call(shop.token, "undo", change=planned["change"]).data)
    assert (shop.apply(server, undo)["status"], shop.is_live) == ("awaiting_approval", True)


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("clones", [False, True])
def test_editing_the_draft_after_approval_makes_the_plan_stale(server, shop, approver, clones, edited):
    clone = f"""const {{number}} = await versionApi.cloneServiceVersion({shop.version});
        await versionApi.activateServiceVersion({{...{shop.version}, version_id: number}})"""
    planned = shop.plan(server, clone if clones else None)
    approve(server, approver, planned)
    if edited:
        edit = f"await backendApi.updateBackend({{...{shop.version}, backend_name: 'images', address: 'other.test'}})"
        assert not server.execute(shop.token, edit).is_error
    assert shop.apply(server, planned)["status"] == ("stale" if edited else "applied")
    assert (shop.service.active.number == 1) == edited


@pytest.mark.parametrize("replaced", [False, True])
def test_replacing_a_compute_package_after_approval_makes_the_plan_stale(server, shop, approver, replaced):
    shop.service.type = "wasm"
    shop.service.version(2).resources["package"][""] = package = {"metadata": {"hashsum": "first"}}
    planned = shop.plan(server)
    assert "+package: first" in show(server, approver, planned).body.decode()
    approve(server, approver, planned)
    if replaced:
        package["metadata"]["hashsum"] = "second"
    assert (shop.apply(server, planned)["status"], shop.is_live) == (
        ("stale", False) if replaced else ("applied", True)
    )


@ON_AND_OFF
def test_an_execution_cant_go_on_editing_a_draft_that_was_staged_while_it_ran(server, api, account):
    shop = Shop.open(api, account)
    edit = f"await backendApi.updateBackend({{...{shop.version}, backend_name: 'images', port: PORT}});"
    code = f"{edit.replace('PORT', '81')} await serviceApi.listServices(); {edit.replace('PORT', '82')}"
    stall = api.script(Stall(), "GET", "/service", token=shop.token)
    with closing(server.begin(shop.token, tool_call("execute", code=code))) as connection:
        api.wait_for("GET", "/service", token=shop.token)
        shop.service.stage(2)
        stall.release()
        read_response(connection)
    assert int(shop.service.version(2).resources["backend"]["images"]["port"]) == (81 if account == GUARDED else 82)
