"""Compute packages, and the manual's own snippets."""

import asyncio
import csv
import hashlib
import io
import json
import os
import re
import tarfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fastlymcpd.broker.files.directory import InputDirectory
from tests.support.plans import apply, plan, writes

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[3] / "docs/data.md").read_text()
SNIPPETS = dict(re.findall(r"```js\n// (.*?)\n(.*?)```", MANUAL, re.DOTALL))


def upload(service_id="S"):
    options = f"service_id: '{service_id}', version_id: 2, _package: fastly.file('pkg/app.tar.gz')"
    return f"return await packageApi.putPackage({{{options}}})"


@pytest.fixture
def package(folder):
    (path := folder / "pkg/app.tar.gz").parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for name, data in (("app/fastly.toml", b'name = "app"'), ("app/bin/main.wasm", os.urandom(600_000))):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


async def test_the_manuals_import_takes_5000_rows_in_batches(local, fastly, folder, shop):
    sample = re.search(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[1]
    expected = {"/old": "/new", "/sale,2025": 'https://shop.example.com/search?q="sale",all'}
    more = {"/p/1": "/one"} | {f"/página/{n},a": f'https://example.com/{n}?q="é",b' for n in range(4997)}
    with (folder / "redirects.csv").open("w", encoding="utf-8-sig", newline="") as file:
        file.write(sample.replace("\n", "\r\n"))
        csv.writer(file).writerows(more.items())
    planned = await plan(local, SNIPPETS["redirects.js"], inputs={"service": "shop"})
    assert (planned["result"], writes(fastly)) == (5000, [])
    assert planned["summary"] in MANUAL
    assert (await apply(local, planned))["status"] == "applied"
    assert [len(request.json["items"]) for request in fastly.received("PATCH")] == [1000] * 5
    assert shop.items[shop.dictionary] == expected | more


async def test_the_manuals_package_goes_live_as_go_fastly_sends_it(local, fastly, package, shop):
    data = package.read_bytes()
    planned = await plan(local, SNIPPETS["deploy.js"], inputs={"service": "shop"})
    assert "upload package 'pkg/app.tar.gz'" in planned["summary"]
    assert planned["files"] == [
        {"name": "pkg/app.tar.gz", "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    ]
    assert len((await local.parts.changes.store.get(planned["change"])).model_dump_json()) < 20_000
    assert (await apply(local, planned))["status"] == "applied"
    [stored] = shop.active.resources["package"].values()
    assert (shop.active.number, stored["metadata"]["hashsum"]) == (3, hashlib.sha512(data).hexdigest())

    [request] = fastly.received("PUT", "*/version/3/package")
    boundary = re.fullmatch(r"multipart/form-data; boundary=(\w{1,70})", request.headers["Content-Type"])[1]
    part = 'Content-Disposition: form-data; name="package"; filename="package.tar.gz"'
    part += "\r\nContent-Type: application/octet-stream"
    assert request.body == f"--{boundary}\r\n{part}\r\n\r\n".encode() + data + f"\r\n--{boundary}--\r\n".encode()
    assert (request.headers["Accept"], request.headers["Content-Length"]) == (
        "application/json",
        str(len(request.body)),
    )
    assert not {"Transfer-Encoding", "Expect"} & set(request.headers)


async def test_the_manuals_key_is_sent_and_not_shown(local, fastly, folder, kv):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "www.key").write_bytes(pem := ec.generate_private_key(ec.SECP256R1()).private_bytes(*form))
    (folder / "geo.db").write_bytes(database := os.urandom(100_000))
    planned = await plan(local, SNIPPETS["secrets.js"], inputs={"store_id": kv.id})
    shown = json.dumps([planned, await apply(local, planned)])
    assert fastly.received("POST", "/tls/private_keys")[0].json["data"]["attributes"]["key"] == pem.decode()
    assert kv.values["geo.db"] == database
    assert "[contents of input file geo.db]" in shown
    assert pem.decode().split("\n")[2] not in shown


async def test_search_and_inspect_offer_the_upload(local, package, shop):
    example = (await local.use("inspect", method="putPackage"))["example"]
    assert example == (await local.use("search", query="upload a wasm package"))["matches"][0]["usage"]
    code = (
        example.replace("...", shop.id).replace("version_id: 1", "version_id: 2").replace("package.tar", "pkg/app.tar")
    )
    assert (await local.execute(code))["result"]["metadata"]["name"] == "app"
    assert "csv(" in (await local.use("inspect", method="fastly.file"))["description"]


async def test_the_expect_option_does_not_hold_up_an_upload(local, fastly, package, shop):
    done = await local.execute(upload(shop.id).replace("_package", "expect: '100-continue', package"))
    assert done["result"]["metadata"]["size"] == package.stat().st_size
    assert "Expect" not in fastly.received("PUT")[0].headers


async def test_a_package_must_be_a_file_within_the_limit(local, fastly, package, shop):
    for value in ("'pkg/app.tar.gz'", "new Uint8Array(3)", "undefined"):
        code = upload(shop.id).replace("fastly.file('pkg/app.tar.gz')", value)
        assert "must be a file" in (await local.execute(code))["error"]
    os.truncate(package, 100_000_001)
    assert "the limit for this use is 100,000,000" in (await local.execute(upload(shop.id)))["error"]
    assert writes(fastly) == []


async def test_a_plan_does_not_show_the_earlier_package_as_the_new_one(local, package, shop):
    read = f"return await packageApi.getPackage({{service_id: '{shop.id}', version_id: 2}})"
    await local.execute(upload(shop.id))
    assert (await local.use("plan", code=read))["result"]["metadata"]["name"] == "app"
    failed = await local.use("plan", code=f"{upload(shop.id).removeprefix('return')}; {read}")
    assert ("only Fastly can say" in failed["error"], "change" in failed) == (True, False)


async def test_a_package_that_is_swapped_after_its_check_never_arrives(local, fastly, package, shop, monkeypatch):
    planned = await plan(local, upload(shop.id))
    is_unchanged = InputDirectory.is_unchanged

    def check_then_swap(directory, pin):
        verdict = is_unchanged(directory, pin)
        package.write_bytes(bytes(pin["size"]))
        return verdict

    monkeypatch.setattr(InputDirectory, "is_unchanged", check_then_swap)
    stopped = await apply(local, planned)
    assert stopped["status"] == "interrupted"
    assert "was not sent" in stopped["problems"][0]
    assert ((await apply(local, planned))["status"], writes(fastly)) == ("stale", [])


async def test_100_mb_are_streamed_for_longer_than_a_write_may_be_silent(open_local, package):
    os.truncate(package, 100_000_000)

    async def receive(request):
        part, digest = await (await request.multipart()).next(), hashlib.sha256()
        while chunk := await part.read_chunk(2**18):
            digest.update(chunk)
            await asyncio.sleep(0.008)
        return web.json_response({"words": list(digest.digest())})

    app = web.Application(client_max_size=2**30)
    app.router.add_put("/service/S/version/2/package", receive)
    async with TestServer(app) as server:
        sink = SimpleNamespace(url=str(server.make_url("")))
        async with open_local(sink, api={"write_timeout_seconds": 2}, sandbox={"timeout_seconds": 100}) as tools:
            tracemalloc.start()
            try:
                answer = await tools.execute(upload())
                _, peak = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
    with package.open("rb") as file:
        assert answer["result"]["words"] == list(hashlib.file_digest(file, "sha256").digest())
    assert peak < 20_000_000
