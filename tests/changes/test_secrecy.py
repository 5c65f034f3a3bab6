"""What a change's whole life leaves in the database's files, the audit trail and the metrics, on a real server."""

import base64
import hashlib
import json
import re

import pytest

from tests.support.fastly import random_text
from tests.support.server import Server
from tests.support.store import PostgresPlace, SqlitePlace


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.extended)])
async def place(request, tmp_path):
    if request.param == "sqlite":
        return SqlitePlace(tmp_path / "state")
    postgres = request.getfixturevalue("postgres")
    return PostgresPlace(postgres, await postgres.new_database(tmp_path))


def files_of(place):
    if isinstance(place, SqlitePlace):
        return sorted(place.files())
    return [path for path in place.cluster.data.rglob("*") if path.is_file()]


def spellings(secret):
    """As text, as hex, and in base64 at each of the three offsets."""
    encoded = [base64.b64encode(b" " * offset + secret.encode())[4:-4] for offset in range(3)]
    return [secret.encode(), secret.encode().hex().encode(), *encoded]


def found_in(data, canaries):
    return sorted(name for name, secret in canaries.items() if any(each in data for each in spellings(secret)))


async def test_no_secret_or_value_is_in_the_database_or_the_trail(fastly, place):
    token, shop = fastly.add_token(), fastly.add_service("shop")
    endpoint = shop.active.add_logging("s3", bucket_name="logs")
    flags = shop.active.add("dictionary", name="flags")["id"]
    canaries = {name: random_text(32) for name in ("earlier value", "planned value", "new value", "password")}
    canaries |= {"token": token.secret, "logging key": endpoint["secret_key"], "shaped": f"ghp_{random_text(36)}"}
    shop.items[flags] |= {"a": canaries["earlier value"], "b": canaries["shaped"]}
    item = f"service_id: '{shop.id}', dictionary_id: '{flags}', dictionary_item_key"

    config = "metrics.port = 0\n" + "".join(f"changes.{name} = {json.dumps(v)}\n" for name, v in place.settings.items())
    with Server(fastly, config=config, env=place.environ) as server:

        def apply(planned):
            applied = server.call(token, "apply", change=planned["change"], summary=planned["summary"]).data
            assert applied["status"] == "applied", applied

        read = server.execute(token, f"return (await dictionaryItemApi.getDictionaryItem({{{item}: 'b'}})).item_value")
        wrapper = read.data["result"]
        assert canaries["shaped"] not in wrapper
        planned_code = f"""const v = {{service_id: '{shop.id}'}};
            v.version_id = (await versionApi.cloneServiceVersion({{...v, version_id: 1}})).number;
            await loggingS3Api.updateLogAwsS3({{...v, logging_s3_name: 'logs', secret_key: '{canaries["password"]}'}});
            await versionApi.activateServiceVersion(v);
            await dictionaryItemApi.upsertDictionaryItem({{{item}: 'a', item_value: '{canaries["planned value"]}'}});
            await dictionaryItemApi.upsertDictionaryItem({{{item}: 'c', item_value: '{wrapper}'}});"""
        executed_code = f"""await dictionaryItemApi.upsertDictionaryItem({{{item}: 'd', item_value: '{wrapper}'}});
            await dictionaryItemApi.upsertDictionaryItem({{{item}: 'b', item_value: '{canaries["new value"]}'}});"""
        planned = server.call(token, "plan", code=planned_code).data
        apply(planned)
        executed = server.execute(token, executed_code).data
        assert shop.items[flags]["c"] == shop.items[flags]["d"] == canaries["shaped"]
        for change in (executed, planned):
            apply(server.call(token, "undo", change=change["change"]).data)
        assert shop.items[flags] == {"a": canaries["earlier value"], "b": canaries["shaped"]}

        # The search does find them where they are, and it does read the bytes that hold these changes.
        sent = b"".join(request.body + request.token.encode() for request in fastly.requests)
        assert found_in(sent + base64.b64encode(json.dumps(endpoint).encode()), canaries) == sorted(canaries)
        if isinstance(place, PostgresPlace):
            await place.sql("CHECKPOINT")
        else:
            assert "changes.db-wal" in [path.name for path in place.files()]
        stored = b"".join(path.read_bytes() for path in files_of(place))
        assert (planned["change"].encode() in stored, executed["change"].encode() in stored) == (True, True)
        assert found_in(stored, canaries) == []

        digests = {record["codeSha256"] for record in server.wait_for("execution", count=3)}
        assert {hashlib.sha256(code.encode()).hexdigest() for code in (planned_code, executed_code)} < digests
        server.wait_for("change", action="ended", count=4)
        metrics = server.metrics.request("GET").body.decode()
        counts = dict(re.findall(r'^fastlymcpd_changes_total\{status="(\w+)"\} ([1-9]\d*)', metrics, re.MULTILINE))
        assert counts == {"planned": "3", "running": "3", "applied": "4"}
        assert server.stop() == 0
        assert found_in(server.audit_path.read_bytes() + server.stderr.encode() + metrics.encode(), canaries) == []
        if isinstance(place, SqlitePlace):  # which has now moved its log into the main file
            assert found_in(b"".join(path.read_bytes() for path in place.files()), canaries) == []
