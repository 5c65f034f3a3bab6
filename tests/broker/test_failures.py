"""What a snippet is told when a call fails, and what is tried before that."""

import json
import time
from email.utils import formatdate

import pytest

from fastlymcpd.broker.failures import MAX_BODY_CHARS
from fastlymcpd.broker.numbers import retry_after
from fastlymcpd.broker.retries import MAX_ATTEMPTS
from tests.support.fastly import ALWAYS, Reply, Reset, Stall, Truncate, rate_limited, redirect
from tests.support.token_shapes import make_token

LIST = "ServiceApi.listServices"


@pytest.mark.parametrize(
    ("reply", "message", "advice"),
    [
        (Reply(400, {"msg": "Bad"}), "HTTP 400 Bad Request", "inspect"),
        (Reply(400, {"title": "Product is not enabled"}), "HTTP 400 Bad Request", "enable product"),
        (Reply(401, {"msg": "Expired"}), "HTTP 401 Unauthorized", "Fastly-Key"),
        (Reply(403, {"msg": "No"}), "HTTP 403 Forbidden", "not allowed"),
        (Reply(404, {"msg": "None"}), "HTTP 404 Not Found", "found nothing"),
        (Reply(409, {"msg": "Duplicate"}), "HTTP 409 Conflict", "update it instead"),
        (Reply(412), "HTTP 412 Precondition Failed", "Read it again"),
        (Reply(500, {"msg": "Oops"}), "HTTP 500 Internal Server Error", "before you send the write again"),
        (redirect("/elsewhere", 302), "HTTP 302 Found", "never followed"),
    ],
)
async def test_an_error_has_its_status_its_body_and_a_hint(fastly, run, reply, message, advice):
    fastly.script(reply)
    error = await run.failure("ServiceApi.createService", name="s")
    assert (str(error), error.status) == (message, reply.status)
    assert (error.body and json.loads(error.body)) == reply.body
    assert advice in error.hint
    assert run.session.token_rejected == (reply.status == 401)


async def test_a_locked_version_says_to_clone_it(fastly, run):
    error = await run.failure("DomainApi.createDomain", service_id=fastly.add_service().id, version_id=1, name="a.com")
    assert error.status == 422
    assert "versionApi.cloneServiceVersion" in error.hint


@pytest.mark.parametrize(("version", "is_explained"), [("latest", True), (99, False)])
async def test_a_word_for_a_version_says_where_to_find_its_number(fastly, run, version, is_explained):
    error = await run.failure("BackendApi.listBackends", service_id=fastly.add_service().id, version_id=version)
    assert error.status == 404
    assert (".active_version.number" in error.hint) is is_explained


async def test_a_spent_rate_limit_says_when_it_resets(fastly, run):
    headers = {"Fastly-RateLimit-Remaining": "0", "Fastly-RateLimit-Reset": "1800000000", "Retry-After": "7"}
    fastly.script(Reply(429, None, headers))
    error = await run.failure("ServiceApi.createService", name="s")
    assert error.rate_limit == {"remaining": 0, "reset": 1_800_000_000, "retryAfter": 7}
    assert "2027-01-15T08:00:00Z" in error.hint


@pytest.mark.parametrize("value", ["soon", "-1", "9" * 15, "9" * 5000, "Mon, 99 Jan 99999 99:99:99 GMT"], ids=range(5))
async def test_nonsense_in_rate_limit_headers_does_no_harm(fastly, run, value):
    fastly.script(Reply(429, None, {"Fastly-RateLimit-Reset": value, "Retry-After": value}), times=ALWAYS)
    assert (await run.failure(LIST)).status == 429


async def test_a_long_body_is_cut_before_a_token_and_not_through_it(fastly, run):
    fastly.script(Reply(400, "é" * (MAX_BODY_CHARS - 20) + make_token("fastly") + " and more"))
    assert (await run.failure(LIST)).body == "é" * (MAX_BODY_CHARS - 20) + "…"


async def test_a_reply_over_the_cap_names_the_method_and_is_not_retried(fastly, brokers):
    fastly.script(Reply(200, ["x" * 2000]), times=ALWAYS)
    error = await (await brokers.run(api={"max_response_bytes": 1000})).failure(LIST)
    assert str(error) == f"{LIST} failed: the response is larger than 1000 bytes."
    assert "fastly.paginate" in error.hint
    assert len(fastly.requests) == 1


async def test_with_no_token_the_error_says_how_to_give_one(fastly, brokers):
    error = await brokers.session(await brokers.broker(), token=None).failure(LIST)
    assert "no Fastly API token" in str(error)
    assert "--token-file" in error.hint
    assert not fastly.requests


@pytest.mark.parametrize("fault", [rate_limited(), Reply(500), Reply(503), Reset(), Truncate()], ids=range(5))
async def test_a_read_is_retried(fastly, run, service, fault):
    fastly.script(fault, times=MAX_ATTEMPTS - 1)
    assert [each["id"] for each in await run.call(LIST)] == [service.id]
    assert len(fastly.requests) == MAX_ATTEMPTS


@pytest.mark.parametrize(("fault", "status"), [(Reply(503), 503), (Reset(), None)], ids=range(2))
async def test_retries_come_to_an_end(fastly, run, fault, status):
    fastly.script(fault, times=ALWAYS)
    assert (await run.failure(LIST)).status == status
    assert len(fastly.requests) == MAX_ATTEMPTS


async def test_a_refusal_is_not_retried(fastly, run):
    assert (await run.failure("ServiceApi.getService", service_id="none")).status == 404
    assert len(fastly.requests) == 1


async def test_a_post_that_only_reads_is_retried_and_is_no_write(fastly, run):
    fastly.script(Reply(503))
    fastly.script(Reply(200, {}))
    assert await run.call("fastly.request", method="POST", path="/vcl_lint", body={}) == {}
    assert run.writes == []


async def test_a_retry_waits_as_long_as_it_is_told_to(fastly, run):
    fastly.script(rate_limited(retry_after=1))
    await run.call(LIST)
    first, second = fastly.requests
    assert second.arrived_at - first.arrived_at >= 0.99


async def test_a_wait_beyond_the_deadline_is_not_begun(fastly, run):
    fastly.script(rate_limited(retry_after=3600))
    assert (await run.failure(LIST)).rate_limit["retryAfter"] == 3600
    assert len(fastly.requests) == 1


async def test_a_read_ends_at_the_deadline(fastly, brokers):
    fastly.script(Stall(), times=ALWAYS)
    assert "in time" in str(await brokers.session(await brokers.broker(), seconds=0.1).failure(LIST))


def test_retry_after_may_be_a_date():
    now = int(time.time())
    assert retry_after({"retry-after": formatdate(now + 5, usegmt=True)}, now) == 5
    assert retry_after({"retry-after": formatdate(now - 5, usegmt=True)}, now) == 0


PRODUCT = "/enabled-products/v1/fanout/services/s"
BACKEND = "/service/s/version/2/backend/b"


@pytest.mark.parametrize(
    ("verb", "path", "reply", "advice"),
    [
        ("GET", PRODUCT, Reply(400, {"title": "no product on service"}), "enableProductFanout enables it"),
        ("DELETE", PRODUCT, Reply(400, {"title": "no product on service"}), "nothing to disable"),
        ("PUT", PRODUCT, Reply(403, {"title": "Customer is not entitled"}), "ask Fastly"),
        ("POST", "/service", Reply(400, {"detail": "name has already been taken"}), "update it instead"),
        ("POST", "/service", Reply(409, {"msg": "Tailing has already been enabled"}), "nothing to do"),
        ("DELETE", "/service/s", Reply(400, {"detail": "Service 's' is deleted"}), "has been deleted"),
        ("DELETE", "/service/s/pool/p/server/x", Reply(400, {"detail": "the only server in a pool"}), "Add another"),
        ("POST", "/service", Reply(400, {"msg": "'a' and 'b' cannot be set simultaneously"}), "only one"),
        ("GET", "/service/s", Reply(400, {"title": "Thing not found"}), "serviceApi.listServices lists"),
        ("GET", BACKEND, Reply(404, {"detail": "Couldn't find Backend 'not enabled'"}), "backendApi.listBackends"),
        ("GET", BACKEND, Reply(404, {"detail": "Couldn't find Version '2'"}), "just cloned"),
        ("GET", "/nowhere", Reply(404), "no such path"),
        ("GET", "/service", Reply(403, "<html>Blocked</html>"), "proxy or firewall"),
    ],
)
async def test_a_hint_follows_the_message_before_the_status(fastly, run, verb, path, reply, advice):
    fastly.script(reply)
    assert advice in (await run.failure("fastly.request", method=verb, path=path)).hint


async def test_a_404_on_a_fresh_clone_says_to_wait(fastly, run, draft):
    clone = draft | {"version_id": (await run.call("VersionApi.cloneServiceVersion", **draft))["number"]}
    assert "cloned moments ago" in (await run.failure("BackendApi.getBackend", backend_name="none", **clone)).hint
    assert "moments ago" not in (await run.failure("BackendApi.getBackend", backend_name="none", **draft)).hint


@pytest.mark.parametrize(
    ("path", "advice"),
    [("/stats", "`by`"), ("/resources/stores/kv/s/keys/k", "read whole"), ("/service/s/version", "no option")],
)
async def test_a_large_reply_that_cannot_be_paged_is_not_told_to_page(fastly, brokers, path, advice):
    fastly.script(Reply(200, ["x" * 2000]))
    hint = (await (await brokers.run(api={"max_response_bytes": 1000})).failure("fastly.request", path=path)).hint
    assert advice in hint
    assert "api.max_response_bytes" in hint
    assert "paginate" not in hint


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply(207, {"data": [{"status_code": 201}, {"status_code": 409}]}), "1 of its 2 items failed"),
        (Reply(207, {"results": [{"status": "ok"}, {"status": "422"}]}), "1 of its 2 items failed"),
        (Reply(207, {"data": [{"status_code": 201}]}), None),
        (Reply(200, {"errors": [{"key": "k", "reason": "too long"}]}), "1 of its items failed"),
        (Reply(200, {"errors": [], "data": [{"status_code": 404}]}), None),
        (
            Reply(200, {}, {"Fastly-RateLimit-Remaining": "3", "Fastly-RateLimit-Reset": "1800000000"}),
            "3 left. It resets",
        ),
        (Reply(200, {}, {"Fastly-RateLimit-Remaining": "900"}), None),
    ],
)
async def test_a_write_that_succeeds_may_still_need_a_hint(fastly, run, reply, advice):
    fastly.script(reply)
    await run.call("fastly.request", method="POST", path="/some/batch", body={})
    assert [advice in hint for hint in run.session.hints] == ([True] if advice else [])


async def test_an_unknown_option_points_to_a_raw_request(run):
    assert "fastly.request can send it" in (await run.failure(LIST, colour="red")).hint
