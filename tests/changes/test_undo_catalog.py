"""Makes every live write of the catalog on the stand-in, undoes it, and compares the account."""

import base64
import itertools
from urllib.parse import quote

import pytest

from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.catalog.records import VERSIONED, Action, body_fields, route_of
from fastlymcpd.changes.edits import moved, took_effect
from fastlymcpd.changes.services import ACTIVATES, DEACTIVATES
from fastlymcpd.config.api import ApiSettings
from tests.support.undo import Account, raw

CATALOG = load_catalog()
KINDS = CATALOG.records.kinds
SERIALS = itertools.count(1)
# Values that Fastly checks, by field, and fields that exclude others or are not the caller's to choose.
SHAPED = {
    "ip": lambda n: f"10.1.{n // 250 % 250}.{n % 250}",
    "negated": lambda n: n % 2,
    "prefix": lambda n: f"10.{n % 250}.0.0/16",
    "secret": lambda n: base64.b64encode(b"%d" % n).decode(),
    "response": lambda n: {"status": 400 + n % 99, "content": f"slow {n}", "content_type": "text/plain"},
    **dict.fromkeys(("jpeg_quality", "webp_quality"), lambda n: 1 + n % 80),
}
UNSENT = {"customer_id", "gzip_level", "iam_role", "hostname", "ipv4", "ipv6", "dynamic", "write_only", "backends"}
UNSENT |= {"position", "initial_version", "active", "locked", "region"}
# The paths outside a version that lead into something inside one.
IN_VERSION = {"acl": {}, "dictionary": {}, "pool": {}, "snippet": {"dynamic": "1", "type": "recv", "content": "# a"}}


def sample(operation):
    """A value for each field, and another each time."""
    kind, n, values = CATALOG.records.write(operation).kind, next(SERIALS), {}
    for name, field in body_fields(CATALOG.fields, operation).items():
        is_in_path = name == kind.key != "name" and operation.verb != "POST"
        if name in UNSENT or is_in_path:
            continue
        if name in SHAPED and (name != "response" or kind.name == "rate limiter"):
            values[name] = SHAPED[name](n)
        elif kind.json_api_type and any(each.name == "data" for each in CATALOG.fields(field.type)):
            values[name] = {"data": {"id": f"{name}{n}", "type": name}}
        elif field.type.startswith("["):
            values[name] = [f"{name}{n}"]
        else:
            plain = {"String": f"{name}{n}", "Date": f"{2100 + n}-01-01", "Number": n, "Boolean": n % 2 == 0}
            values[name] = plain.get(field.type, {"part": f"{name}{n}"})
    if "/service/{}" in kind.collection:
        values.pop("service_id", None)
    if kind.json_api_type:
        related = {name: value for name, value in values.items() if isinstance(value, dict) and "data" in value}
        attributes = {name: value for name, value in values.items() if name not in related}
        return {"data": {"type": kind.json_api_type, "attributes": attributes, "relationships": related}}
    return values or {name: f"{name}{n}" for name in kind.fields if name in ("name", "description")} or None


async def ids_in(account, route):
    """Makes a record for each {} of the route, and gives their ids."""
    ids, service = [], account.service
    parts = route.split("/{}")[:-1]
    for depth in range(len(parts)):
        above, last = "/{}".join(parts[: depth + 1]), parts[depth].rpartition("/")[2]
        if above == "/service" or (last == "services" and "groups" not in above):
            ids.append(service.id)
        elif above == "/customer":
            ids.append(account.customer.id)
        elif above == "/service/{}/version":
            ids.append(staged(account).number)
        elif above == f"/service/{{}}/{last}":
            ids.append(service.active.add(last, name=last, **IN_VERSION[last])["id"])
            if last == "pool":  # its only server can't be deleted
                await account.other("POST", f"/service/{service.id}/pool/{ids[-1]}/server", {"address": "192.0.2.1"})
        else:
            ids.append(await seed(account, KINDS[above + "/{}"], ids))
    return ids


def staged(account):
    service = account.service
    return service.staged or service.stage(service.clone(service.active.number).number)


async def seed(account, kind, ids):
    """Makes a record, and gives its key."""
    if not kind.path.startswith(kind.collection):
        ids = [account.service.id, staged(account).number]
    path = kind.collection.format(*ids)
    if kind.name == "KV item":
        await account.other("PUT", f"{path}/a%2Fb", b"\xff\x00", headers={"metadata": "first"})
        return "a/b"
    if kind.name == "director backend":
        await account.other("POST", f"{path}/origin")
        return "origin"
    if not (create := kind.writes.get(Action.CREATE)):
        values = sample(kind.writes[Action.UPDATE])
        record = (values["data"]["attributes"] | {"relationships": {}} if kind.json_api_type else values) | {"id": "r1"}
        account.customer.records[path]["r1"] = record
        return "r1"
    reply = await account.other("POST", path, sample(create))
    return reply.get("data", reply).get(kind.id_in_reply or kind.key)


async def batch_body(account, write, ids):
    kind, batch = write.kind, write.batch
    if kind.name == "KV item":
        return [{"key": key, "value": "AAE="} for key in (await seed(account, kind, ids), "new")]
    if kind.name == "Compute ACL entry":
        entries = [{"op": "create", "prefix": f"10.{n}.0.0/16", "action": "ALLOW"} for n in (1, 2)]
        await account.other("PATCH", kind.collection.format(*ids), {"entries": entries})
        changed = [entries[0] | {"op": "update", "action": "BLOCK"}, {"op": "delete", "prefix": "10.2.0.0/16"}]
        return {"entries": [*changed, entries[0] | {"prefix": "10.3.0.0/16"}]}
    if not kind.writes:  # the members of a group
        await account.other("POST", kind.collection.format(*ids), {batch.member: [{"id": "a"}]})
        return {batch.member: [{"id": "a"}, {"id": "b"}]}
    if batch.action is Action.CREATE:
        return {batch.member: [sample(kind.writes[Action.CREATE]) for _ in range(2)]}
    first, second = await seed(account, kind, ids), await seed(account, kind, ids)
    values = sample(kind.writes[Action.UPDATE])
    if batch.member == "operation_ids":
        return {batch.member: [first, second], "tag_ids": ["added"], "status": "IGNORED"} | (
            {"status": None} if batch.adds_to else {}
        )
    if kind.json_api_type:
        return {"data": [{"id": key, "attributes": values["data"]["attributes"]} for key in (first, second)]}
    made = {"op": "create"} | sample(kind.writes[Action.CREATE])
    return {batch.member: [{"op": "update", kind.key: first} | values, {"op": "delete", kind.key: second}, made]}


async def prepare(account, operation):
    """Seeds the account, and gives a request by this operation that changes it."""
    route, service = route_of(operation), account.service
    if operation.name in (*ACTIVATES, *DEACTIVATES):
        number = staged(account).number if route.endswith("{}") else service.active.number
        if operation.name in ACTIVATES:
            number = service.clone(number).number
            service.version(number).add("backend", name="second", address="second.example.com")
        return operation.verb, route.format(service.id, number, "staging")
    write = CATALOG.records.write(operation)
    kind, is_new_link = write.kind, operation.method == "createDirectorBackend"
    ids = await ids_in(account, route.removesuffix("/{}") if is_new_link else route) + ["origin"] * is_new_link
    path = route.format(*(quote(str(each), safe="") for each in ids))
    if write.batch:
        body = await batch_body(account, write, ids)
        return operation.verb, path, {k: v for k, v in body.items() if v} if isinstance(body, dict) else body
    maker = kind.writes.get(Action.CREATE) or kind.writes.get(Action.UPSERT)
    if not kind.key and maker and maker is not operation:
        await account.other(maker.verb, kind.path.format(*ids), sample(maker))
    if kind.name == "KV item" and operation.verb == "PUT":
        return "PUT", path, "second"
    return operation.verb, path, None if operation.verb == "DELETE" else sample(operation)


async def failures_among(fastly, operations):
    failures = {}
    async with FastlyClient(ApiSettings(url=fastly.url)) as client:
        for operation in operations:
            account = Account(fastly, client)
            try:
                request = await prepare(account, operation)
                before, call = account.live, raw(*request)
                planned = await account.edits_of(call)
                assert await moved(CATALOG, planned, account.read) == []
                assert await took_effect(CATALOG, call, planned, account.read) is not True
                await account.do(*request)
                assert await took_effect(CATALOG, call, planned, account.read) is not False
                if not all(edit.awaits_id for edit in planned):
                    assert await moved(CATALOG, planned, account.read) != []
                assert account.change.steps[0].operation == operation.name
                assert account.live != before, "the write changed nothing"
                assert await account.undo() == []
                assert account.live == before
            except AssertionError as error:
                failures[operation.name] = str(error)
    return failures


@pytest.mark.slow
async def test_every_live_write_is_undone_or_has_a_reason(fastly):
    live = [each for each in CATALOG.operations if each.effect is Effect.LIVE]
    reversible = [each for each in live if not each.no_undo]
    assert await failures_among(fastly, reversible) == {}
    assert len(reversible) >= 0.85 * len(live)


@pytest.mark.slow
async def test_every_edit_of_a_staged_version_is_undone_or_has_a_reason(fastly):
    edits = [each for each in CATALOG.operations if each.effect is Effect.DRAFT and not each.no_undo]
    edits = [each for each in edits if route_of(each).startswith(VERSIONED)]
    assert len(edits) > 130
    assert await failures_among(fastly, edits) == {}


def test_every_purge_and_irreversible_write_has_a_reason():
    final = [each for each in CATALOG.operations if each.effect in (Effect.PURGE, Effect.IRREVERSIBLE)]
    assert [each.name for each in final if not each.no_undo] == []
