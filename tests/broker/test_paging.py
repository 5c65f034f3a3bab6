"""`fastly.page`, and the hint for a list that was left half read."""

import json

import pytest

from fastlymcpd.broker.paging import MAX_PARSED_BYTES, wire_name
from fastlymcpd.broker.request.call import LOOP_OPTION
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Paging
from tests.support.broker import placeholders
from tests.support.fastly import ALWAYS, Reply

SERVICES = "ServiceApi.listServices"
KEYS = "KvStoreItemApi.kvStoreListItemKeys"
ERRORS = "LoggingEndpointErrorsApi.getLogEndpointErrors"
RULES = "NgwafRulesApi.listAccountRules"


def link(query):
    return {"Link": f'<https://x.invalid/?page=1>; rel="prev", <https://elsewhere.invalid/steal?{query}>; rel="next"'}


def script(fastly, *bodies):
    for body in bodies:
        fastly.script(body if isinstance(body, Reply) else Reply(200, body))


def sent(fastly, name):
    return [request.query.get(name) for request in fastly.requests]


async def options_of_next_page(run, name, options):
    following = (await run.page(name, **options))["next"]
    return {option: value for option, value in following.items() if option != LOOP_OPTION}


def records(*ids):
    return [{"id": f"id{each}"} for each in ids]


@pytest.fixture(params=["page", "json_api", "cursor", "page_limit"])
async def listing(request, fastly, run, service):
    """A method with 25 items, and options that make three pages of them."""
    names = [f"item-{number:02}" for number in range(25)]
    if request.param == "page":
        for name in names[1:]:
            fastly.add_service(name)
        return SERVICES, {"per_page": 10}
    if request.param == "json_api":
        fastly.customer.private_keys.update({name: {"name": name} for name in names})
        return "TlsPrivateKeysApi.listTlsKeys", {"page_size": 10}
    if request.param == "cursor":
        return KEYS, {"store_id": fastly.customer.add_kv_store(values=dict.fromkeys(names, b"")).id, "limit": 10}
    fastly.customer.operations += [{"id": name} for name in names]
    return "ApisecurityOperationsApi.apiSecurityListOperations", {"service_id": service.id, "limit": 10}


async def test_every_item_comes_once_and_no_page_is_wasted(fastly, run, listing):
    name, options = listing
    items = await run.paginate(name, **options)
    assert len({json.dumps(item) for item in items}) == len(items) == 25
    assert len(fastly.requests) == 3
    assert await run.paginate(name, **options) == items
    assert run.session.hints == []


async def test_one_page_of_several_gets_a_hint_until_the_last_is_read(run, listing):
    name, options = listing
    await run.call(name, **options)
    await run.call(name, **options)
    [hint] = run.session.hints
    assert f"fastly.paginate({name[0].lower()}{name[1:]}, options)" in hint
    second = await options_of_next_page(run, name, options)
    await run.call(name, **second)
    assert run.session.hints == [hint]
    await run.call(name, **await options_of_next_page(run, name, second))
    assert run.session.hints == []


async def test_a_whole_list_gets_no_hint(run, listing):
    name, options = listing
    await run.call(name, **{option: 25 if value == 10 else value for option, value in options.items()})
    assert run.session.hints == []


async def test_finishing_one_list_does_not_hide_the_hint_for_another(fastly, run):
    script(fastly, {"data": ["a"], "meta": {"next_cursor": "c"}}, {"data": ["b"], "meta": {}})
    await run.call("fastly.request", path="/resources/stores/kv/one/keys")
    await run.call(KEYS, store_id="other")
    assert len(run.session.hints) == 1


@pytest.mark.parametrize(
    ("name", "rest", "more"),
    [
        ("KvStoreApi.kvStoreList", {"meta": {"next_cursor": "c"}}, True),
        ("KvStoreApi.kvStoreList", {"meta": {"next_cursor": None}}, False),
        ("TlsPrivateKeysApi.listTlsKeys", {"meta": {"total_pages": 2}}, True),
        ("TlsPrivateKeysApi.listTlsKeys", {"meta": {"total_pages": 1}, "links": {"next": None}}, False),
        (RULES, {"meta": {"limit": 1, "total": 2}}, True),
    ],
)
async def test_a_large_page_gets_the_hint_too(fastly, run, name, rest, more):
    script(fastly, {"data": ["x" * MAX_PARSED_BYTES], **rest})
    await run.call(name)
    assert bool(run.session.hints) == more


async def test_every_method_that_pages_sends_its_options_and_reaches_the_second_page(fastly, run):
    operations = [operation for operation in load_catalog().operations if operation.paging]
    for operation in operations:
        wire = wire_name(operation, operation.page_option)
        second = "7" if operation.first_page is None else str(operation.first_page + 1)
        script(fastly, Reply(200, {"data": [1]}, link(f"{wire}={second}")), {"data": []})
        options = placeholders(operation) | ({operation.page_size_option: 5} if operation.page_size_option else {})
        if operation.cases:
            options |= {"source": "sustainability", "service_id": None}
        assert await run.paginate(operation.name, **options) == [1], operation.name
        assert sent(fastly, wire)[-2:] == [None, second], operation.name
        if operation.page_size_option:
            assert sent(fastly, wire_name(operation, operation.page_size_option))[-2:] == ["5", "5"]
    assert {operation.paging for operation in operations} == set(Paging)


async def test_only_the_paging_value_of_a_link_is_used(fastly, run):
    script(fastly, Reply(200, [1], link("page=2&sort=theirs&extra=1")), [2])
    assert await run.paginate(SERVICES, sort="ours") == [1, 2]
    assert (fastly.requests[1].path, fastly.requests[1].query) == ("/service", {"page": "2", "sort": "ours"})


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("IamRolesApi.iamV1RolesList", {"data": [1], "next_cursor": "c"}, {"data": [2], "next_cursor": ""}),
        ("KvStoreApi.kvStoreList", {"data": [], "meta": {"next_cursor": "c"}}, {"data": [1, 2]}),
        ("AclsInComputeApi.computeAclListAclEntries", {"entries": [1, 2], "meta": {"next_cursor": "c"}}, {"meta": {}}),
        ("LogExplorerApi.getLogRecords", {"data": [1, 2], "meta": {"filters": {"next_cursor": "c"}}}, {"data": None}),
        (
            "BillingUsageMetricsApi.getServiceLevelUsage",
            {"data": {"details": [1], "meta": {"next_cursor": "c"}}},
            {"data": {"details": [2], "meta": {}}},
        ),
    ],
)
async def test_the_places_where_items_and_cursors_are_kept(fastly, run, name, first, last):
    script(fastly, first, last)
    assert await run.paginate(name, **placeholders(load_catalog().get(*name.split(".")))) == [1, 2]
    assert "cursor=c" in fastly.requests[1].target


async def test_pages_from_one_follow_the_size_that_the_server_chose(fastly, run):
    meta = {"limit": 2, "total": 3}
    script(fastly, {"data": [1, 2], "meta": meta}, {"data": [3], "meta": meta})
    assert await run.paginate(RULES, limit=500) == [1, 2, 3]
    assert sent(fastly, "page") == [None, "2"]


async def test_with_no_word_on_paging_a_full_page_is_followed_by_another(fastly, run):
    script(fastly, [1, 2], [3, 4], [5])
    assert await run.paginate(SERVICES, per_page=2) == [1, 2, 3, 4, 5]


async def test_an_endpoint_that_ignores_the_page_number_gives_its_items_once(fastly, run):
    fastly.script(Reply(200, list(range(30))), times=ALWAYS)
    assert await run.paginate(SERVICES) == list(range(30))


@pytest.mark.parametrize("cursors", ["aa", "abca"])
async def test_a_cursor_that_comes_round_again_ends_the_list_with_a_hint(fastly, run, cursors):
    script(fastly, *({"data": [index], "meta": {"next_cursor": cursor}} for index, cursor in enumerate(cursors)))
    assert await run.paginate(KEYS, store_id="s") == list(range(len(cursors)))
    assert "may be incomplete" in run.session.hints[0]


async def test_a_link_that_does_not_go_forward_ends_the_list(fastly, run):
    fastly.script(Reply(200, [1], link("page=1")), times=ALWAYS)
    assert await run.paginate(SERVICES) == [1]
    assert "may be incomplete" in run.session.hints[0]


@pytest.mark.parametrize(("options", "end"), [({"to": 120}, 120), ({}, 2**33)], ids=["to", "the present"])
async def test_time_windows_go_through_quiet_spells_to_the_end(fastly, run, options, end):
    lines = {"Content-Type": "application/x-ndjson"}
    script(fastly, Reply(200, "", link("from=110")), Reply(200, '{"a":1}\n{"a":2}\n', lines | link(f"from={end}")))
    assert await run.paginate(ERRORS, service_id="s", **{"from": 100}, **options) == [{"a": 1}, {"a": 2}]
    assert sent(fastly, "from") == ["100", "110"]


async def test_a_method_that_does_not_page_yields_its_one_list(run, draft):
    page = await run.page("BackendApi.listBackends", **draft)
    assert ([backend["name"] for backend in page["items"]], page["next"]) == (["origin"], None)


@pytest.mark.parametrize("name", ["ServiceApi.getService", "VersionApi.getServiceVersion"])
async def test_a_reply_that_is_one_record_is_an_error_even_if_it_holds_a_list(fastly, run, name):
    script(fastly, {"id": "s", "versions": [1, 2]})
    api_class, method = name.split(".")
    options = placeholders(load_catalog().get(api_class, method))
    error = await run.failure("fastly.page", **{"class": api_class, "method": method, "options": options})
    assert "is not a list" in str(error)


async def test_a_write_is_not_paginated(fastly, run, draft):
    error = await run.failure(
        "fastly.page", **{"class": "VersionApi", "method": "lockServiceVersion", "options": draft}
    )
    assert "writes" in str(error)
    assert not fastly.requests


async def test_a_first_page_that_is_the_whole_list_is_not_followed_by_repeats(fastly, run):
    script(fastly, records(*range(45)), Reply(200, records(*range(20, 40)), link("page=3")))
    assert await run.paginate(SERVICES) == records(*range(45))
    assert (len(fastly.requests), run.session.hints) == (2, [])


async def test_an_item_pushed_onto_the_next_page_comes_once_even_if_it_changed(fastly, run):
    script(fastly, Reply(200, records(1, 2), link("page=2")), [{"id": "id2", "name": "new"}, *records(3)])
    assert await run.paginate(SERVICES) == records(1, 2, 3)
    assert "changed while it was read" in run.session.hints[0]


async def test_equal_log_lines_on_two_pages_are_both_kept(fastly, run):
    script(fastly, {"data": [{"a": 1}], "meta": {"next_cursor": "c"}}, {"data": [{"a": 1}]})
    operation = load_catalog().get("LogExplorerApi", "getLogRecords")
    assert await run.paginate(operation.name, **placeholders(operation)) == [{"a": 1}] * 2


@pytest.mark.parametrize("step", [1, 2, 5])
async def test_deleting_while_looping_skips_nothing(fastly, run, step):
    ids = [fastly.add_service(f"s{number:02}", active=False).id for number in range(14)]
    options, seen = {"per_page": 4}, []
    while options:
        page = await run.page(SERVICES, **options)
        for item in page["items"]:
            seen.append(item["id"])
            if len(seen) % step == 0:
                await run.call("ServiceApi.deleteService", service_id=item["id"])
        options = page["next"]
    assert (sorted(seen), run.session.hints) == (sorted(ids), [])


async def test_a_total_that_falls_sends_the_loop_back_for_what_moved(fastly, run):
    pages = [(records(1, 2), 4), (records(4), 3), (records(2, 3), 3), (records(4), 3)]
    script(fastly, *({"data": data, "meta": {"limit": 2, "total": total}} for data, total in pages))
    assert await run.paginate(RULES) == records(1, 2, 3, 4)
    assert sent(fastly, "page") == [None, "2", "1", "2"]


async def test_a_loop_starts_at_the_page_given_whatever_another_loop_has_read(run, listing):
    name, options = listing
    everything = await run.paginate(name, **options)
    assert await run.paginate(name, **await options_of_next_page(run, name, options)) == everything[10:]
    assert run.session.hints == []


async def test_the_page_size_that_fastly_chose_is_kept(fastly, run):
    script(fastly, Reply(200, [1], link("page=2&per_page=100")), [2])
    await run.paginate(SERVICES)
    assert sent(fastly, "per_page") == [None, "100"]


async def test_an_empty_page_in_the_middle_does_not_end_the_list(fastly, run):
    script(fastly, *({"data": data, "meta": {"total_pages": 3}} for data in ([1], [], [2])))
    assert await run.paginate("TlsPrivateKeysApi.listTlsKeys") == [1, 2]


async def test_included_resources_come_with_the_items_that_lead_to_them(fastly, run):
    def resource(name, *targets):
        return {"id": name, "type": "t", "relationships": {"r": {"data": [{"id": to, "type": "t"} for to in targets]}}}

    included = [resource("x", "y"), resource("y", "x"), resource("z"), resource("stray")]
    script(fastly, {"data": [resource("a", "z"), resource("b", "x")], "included": included})
    items = await run.paginate("TlsSubscriptionsApi.listTlsSubs", include="tls_authorizations")
    assert [[each["id"] for each in item["included"]] for item in items] == [["z", "stray"], ["x", "y"]]


@pytest.mark.parametrize(("meta", "warns"), [({"next_cursor": "c"}, True), ({"total": 2}, True), ({"total": 1}, False)])
@pytest.mark.parametrize("how", ["paginate", "call"])
async def test_a_method_that_cannot_page_says_when_there_is_more(fastly, run, how, meta, warns):
    script(fastly, {"data": [1], "meta": meta})
    await getattr(run, how)("NgwafSignalsApi.listAccountSignals")
    assert ["may be incomplete" in hint for hint in run.session.hints] == [True] * warns


async def test_logging_errors_come_unlabelled_and_with_an_escaped_link(fastly, run):
    def window(lines, start):
        return Reply(200, lines, {"Link": f'</errors%3Ffrom={start}>; rel="next", </errors%3Ffrom=1>; rel="prev"'})

    script(fastly, window('{"n":1}\n{"n":2}\n', 110), window('{"n":3}\n', 120))
    assert await run.paginate(ERRORS, service_id="s", to=120, **{"from": 100}) == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert (sent(fastly, "from"), sent(fastly, "to"), run.session.hints) == (["100", "110"], ["120"] * 2, [])
