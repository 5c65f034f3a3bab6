"""Credentials are sealed before a child sees them, and opened only where they stay sealed."""

import base64
import json
import re
from urllib.parse import quote

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.broker.secrets.seal import seal_reply
from fastlymcpd.broker.secrets.unseal import MAX_BODY_BYTES, OWN_TOKEN_MARK
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Location
from fastlymcpd.shield.fields import FieldCipher
from tests.support.fastly import LOGGING_CREDENTIALS, Reply, random_text

PEM = trustme.CA().private_key_pem.bytes().decode()
SPLUNK = "LoggingSplunkApi.createLogSplunk"

SOUNDS_SECRET = re.compile(
    r"(?:^|_)(?:key|token|secret|password|passphrase|credentials?)$|^(?:header_value|apikey|webhook|signingKey)$"
)
NOT_SECRET = {"item_key", "public_key", "share_key", "signing_key", "client_key", "publish_key", "require_new_password"}
NOT_SECRET_IN = {
    ("DmRoutingConfigsApi", "key"),
    ("KvStoreItemApi", "key"),
    ("NgwafRulesApi", "key"),
    ("TlsCsrsApi", "tls_private_key"),
}
SECRET_IN = {
    ("BackendApi", "ssl_client_cert"),
    ("LoggingBigqueryApi", "user"),
    ("LoggingSumologicApi", "url"),
    ("NgwafWorkspaceAlertsApi", "signing_key"),
    ("NotificationIntegrationsApi", "url"),
}


@pytest.fixture
def cipher(brokers):
    return FieldCipher.for_token(brokers.token.secret)


def field_paths(type_name, outer=(), seen=()):
    model = re.sub(r"String: |[\[\]{}]", "", type_name)
    for field in () if model in seen else load_catalog().fields(model):
        yield (*outer, field.name)
        yield from field_paths(field.type, (*outer, field.name), (*seen, model))


def secret_ones(operation, paths):
    return {
        ".".join(path)
        for path in paths
        if (operation.api_class, path[-1]) in SECRET_IN
        or (
            SOUNDS_SECRET.search(path[-1])
            and path[-1] not in NOT_SECRET
            and (operation.api_class, path[-1]) not in NOT_SECRET_IN
        )
    }


def test_the_table_has_every_credential_in_the_catalog_and_nothing_else():
    found = set()
    for operation in load_catalog().operations:
        read = {path.rpartition(".")[2] for path in secret_ones(operation, field_paths(operation.return_type))}
        given = [(param.wire_name,) for param in operation.params if param.location is Location.FORM]
        given += [
            path for param in operation.params if param.location is Location.BODY for path in field_paths(param.type)
        ]
        written = secret_ones(operation, given)
        sealed = credential_fields.reply_rules(operation, operation.path).names
        assert read <= sealed, operation.name
        assert written <= set(credential_fields.opened_fields(operation)), operation.name
        assert {path.rpartition(".")[2] for path in written} <= sealed, operation.name
        found |= {(operation.api_class, name) for name in read | written}
    for table in (credential_fields.READ_AND_WRITTEN, credential_fields.ISSUED):
        assert {(api_class, name) for api_class, names in table.items() for name in names} <= found


@pytest.mark.parametrize("kind", LOGGING_CREDENTIALS)
async def test_a_logging_credential_is_sealed_on_every_way_out_and_can_be_copied(fastly, brokers, service, draft, kind):
    endpoint = service.version(1).add_logging(kind)
    path = f"/service/{service.id}/version/1/logging/{kind}"
    lister, creator = (load_catalog().match(verb, path)[0][0].name for verb in ("GET", "POST"))

    async def ways_out(run):
        return [
            await run.call(lister, **draft),
            await run.call(f"{lister}WithHttpInfo", **draft),
            await run.paginate(lister, **draft),
            await run.call("fastly.request", path=f"{path}/logs"),
            await run.call("ServiceApi.getServiceDetail", service_id=service.id),
        ]

    broker = await brokers.broker()
    run = brokers.session(broker)
    secrets = [endpoint[name] for name in LOGGING_CREDENTIALS[kind]]
    for sealed, plain in zip(await ways_out(run), await ways_out(brokers.session(broker, seal=False)), strict=True):
        assert all(secret in str(plain) and secret not in str(sealed) for secret in secrets)

    [read] = await run.call(lister, **draft)
    wrappers = {name: read[name] for name in LOGGING_CREDENTIALS[kind]}
    copies = [
        await run.call(creator, **draft, name="copy", **wrappers),
        await run.call("fastly.request", method="POST", path=path, body={"name": "raw", **wrappers}),
    ]
    for copy in copies:
        assert wrappers.items() <= copy.items()
        stored = service.version(1).resources[f"logging/{kind}"][copy["name"]]
        assert [stored[name] for name in wrappers] == secrets


async def test_a_pem_key_goes_from_a_backend_to_other_kinds_of_field_intact(fastly, run, service, draft):
    service.version(1).add("backend", name="mtls", ssl_client_key=PEM)
    key = (await run.call("BackendApi.getBackend", **draft, backend_name="mtls"))["ssl_client_key"]
    assert key.startswith("{ENCRYPTED:siv:")
    await run.call("PoolApi.createServerPool", **draft, name="pool", tls_client_key=key)
    assert fastly.requests[-1].form["tls_client_key"] == PEM
    document = {"data": {"type": "tls_private_key", "attributes": {"name": key, "key": key}}}
    for body in (document, json.dumps(document)):
        fastly.script(Reply(201, {}))
        await run.call("TlsPrivateKeysApi.createTlsKey", tls_private_key=body)
        assert fastly.requests[-1].json["data"]["attributes"] == {"name": key, "key": PEM}


async def test_a_new_token_can_go_into_a_secret_store_unseen(fastly, run, cipher):
    store = fastly.customer.add_secret_store()
    created = await run.call("fastly.request", method="POST", path="/automation-tokens", body={"name": "ci"})
    secret = {"name": "token", "secret": created["access_token"]}
    await run.call("SecretStoreItemApi.createSecret", store_id=store.id, secret=secret)
    assert store.values == {"token": cipher.try_open(created["access_token"]).encode()}
    await run.call("SecretStoreItemApi.createSecret", store_id=store.id, secret={"name": "own", "secret": "aGk="})
    assert store.values["own"] == b"hi"


async def test_a_sealed_access_key_names_its_resource(fastly, run, cipher, trail):
    fastly.script(Reply(204))
    await run.call("ObjectStorageAccessKeysApi.deleteAccessKey", access_key=cipher.seal("key/id"))
    assert fastly.requests[0].target == "/resources/object-storage/access-keys/key%2Fid"
    assert trail.records()[0]["resources"] == {}


@pytest.mark.parametrize("path", ["/unknown", "/events", "/service/s/version/1/director"])
@pytest.mark.parametrize("content_type", ["application/json", "text/plain", None])
async def test_a_reply_that_may_hold_anything_is_sealed_by_name(fastly, run, cipher, path, content_type):
    nested = {"backends": [{"ssl_client_key": PEM, "password": 1234, "token": "", "secret_key": None}]}
    urls = {"sumologics": [{"url": "https://sumo/secret"}], "https": [{"url": "https://public/"}]}
    body = json.dumps([nested, urls], indent=1).replace("ssl_", "\\u0073sl_")
    fastly.script(Reply(200, body, {"Content-Type": content_type}))
    nested, urls = json.loads((await run.answer("fastly.request", path=path)).data)
    sealed = {"ssl_client_key": cipher.seal(PEM), "password": cipher.seal("1234"), "token": "", "secret_key": None}
    assert nested == {"backends": [sealed]}
    assert urls == {"sumologics": [{"url": cipher.seal("https://sumo/secret")}], "https": [{"url": "https://public/"}]}


async def test_a_collectors_url_is_sealed_at_a_path_that_only_resembles_its_own(fastly, run, cipher):
    fastly.script(Reply(200, [{"url": "https://collector/secret"}]))
    reply = await run.call("fastly.request", path="/service/s/version/1/logging/sumologi%63.json")
    assert reply == [{"url": cipher.seal("https://collector/secret")}]


async def test_a_credential_too_large_to_check_is_refused(fastly, run, draft):
    assert "bytes" in str(await run.failure(SPLUNK, **draft, name="n", token="x" * MAX_BODY_BYTES))
    assert not fastly.requests


async def test_a_large_reply_is_sealed_and_so_is_one_that_breaks_off(fastly, run, draft):
    fastly.script(Reply(200, [{"ssl_client_key": PEM}] * 2000))
    fastly.script(Reply(200, json.dumps([{"ssl_client_key": PEM}])[:-30], {"Content-Type": "application/json"}))
    for count in (2000, 1):
        data = (await run.answer("BackendApi.listBackends", **draft)).data
        assert (data.count(b"{ENCRYPTED:siv:"), b"PRIVATE" in data) == (count, False)


NAMES = st.sampled_from(["token", "name", '"token":"', "\\", "tokens"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | NAMES | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=10,
)


@given(document=DOCUMENTS, indent=st.sampled_from([None, 1]), ascii_only=st.booleans())
def test_sealing_in_place_agrees_with_walking_the_document(document, indent, ascii_only):
    cipher = FieldCipher.for_token("token")

    def walk(node, name=None):
        if isinstance(node, dict):
            return {key: walk(value, key) for key, value in node.items()}
        if isinstance(node, list):
            return [walk(item) for item in node]
        return cipher.seal(str(node)) if name == "token" and type(node) in (str, int) and node != "" else node

    body = json.dumps(document, indent=indent, ensure_ascii=ascii_only).encode()
    assert json.loads(
        seal_reply(body, credential_fields.ReplyRules(frozenset(["token"]), frozenset()), cipher)
    ) == walk(document)


async def test_a_wrapper_anywhere_else_is_sent_as_it_is(fastly, run, cipher, service, draft):
    wrapper, store = cipher.seal(PEM), fastly.customer.add_kv_store()
    as_json = json.dumps({"token": wrapper})
    await run.call("ServiceApi.updateService", service_id=service.id, comment=wrapper)
    await run.call("BackendApi.updateBackend", **draft, backend_name="origin", comment=wrapper)
    await run.call("LoggingHttpsApi.createLogHttps", **draft, name="n", format=as_json)
    await run.call("KvStoreItemApi.kvStoreUpsertItem", store_id=store.id, key="token", body=as_json)
    await run.call("fastly.request", method="PUT", path=f"/service/{service.id}", body={"token": wrapper})
    assert all(b"PRIVATE" not in request.body for request in fastly.requests)
    assert (service.comment, store.values["token"].decode()) == (wrapper, as_json)
    assert "not the secret" in run.session.hints[0]


def b64(text):
    return base64.b64encode(text.encode()).decode()


MANGLINGS = {
    "end cut": lambda wrapper: wrapper[:-5],
    "front cut": lambda wrapper: wrapper[20:],
    "cut short": lambda wrapper: wrapper[:8],
    "split": lambda wrapper: wrapper.split(":")[2][:-1],
    "prefixed": lambda wrapper: f"Bearer {wrapper}",
    "newline": lambda wrapper: f"{wrapper}\n",
    "doubled": lambda wrapper: wrapper * 2,
    "base64": b64,
    "base64 of more": lambda wrapper: b64(f"user:{wrapper}"),
    "base64 twice": lambda wrapper: b64(b64(wrapper)),
    "percent": quote,
    "lower case": str.lower,
    "another key": lambda _: FieldCipher.for_token("another").seal("value"),
    "shape wrapper": lambda _: "{ENCRYPTED:" + "a" * 40 + "}",
}


@pytest.mark.parametrize("mangle", MANGLINGS.values(), ids=MANGLINGS)
async def test_a_mangled_wrapper_is_an_error_and_is_not_stored(fastly, run, cipher, draft, mangle):
    value = mangle(cipher.seal(PEM))
    secret = {"store_id": "s", "secret": {"name": "n", "secret": value}}
    assert "`token`" in str(await run.failure(SPLUNK, **draft, name="n", token=value))
    assert "`secret`" in str(await run.failure("SecretStoreItemApi.createSecret", **secret))
    assert not fastly.requests
    assert [status for _, status in run.writes] == ["not_sent"] * 2
    await run.call(SPLUNK, **draft, name="n", format=value)


async def test_with_sealing_off_a_wrapper_is_neither_opened_nor_stored(fastly, brokers, cipher, draft):
    run = brokers.session(await brokers.broker(), seal=False)
    assert "does not seal" in str(await run.failure(SPLUNK, **draft, name="n", token=cipher.seal("value")))
    assert not fastly.requests


async def test_an_opened_value_that_is_also_a_fields_name_leaves_the_reply_whole(run, cipher, draft):
    wrapper = cipher.seal("password")
    assert (await run.call("LoggingFtpApi.createLogFtp", **draft, name="n", password=wrapper))["password"] == wrapper


async def test_a_wrapper_under_a_credentials_name_in_the_wrong_place_is_an_error(fastly, run, cipher):
    wrapper, path = cipher.seal(PEM), "/service/s/version/1/logging/splunk"
    for options in [
        {"path": path, "params": {"token": wrapper}},
        {"path": path, "body": {"token[]": wrapper}},
        {"path": "/tls/private_keys", "body": {"key": wrapper}},
        {"path": "/resources/stores/secret/s/secrets", "body": {"secret": [wrapper]}},
        {"path": "/unknown", "body": {"config": {"token": wrapper}}},
    ]:
        assert "can't be opened there" in str(await run.failure("fastly.request", method="POST", **options))
    assert not fastly.requests


@pytest.mark.parametrize("value", ["-----BEGIN ENCRYPTED PRIVATE KEY-----", "Proc-Type: 4,ENCRYPTED\n", '{"a":1}', "{"])
async def test_a_credential_that_the_snippet_supplies_is_sent_as_it_is(fastly, run, draft, value):
    await run.call(SPLUNK, **draft, name="n", tls_client_key=value)
    assert fastly.requests[0].form["tls_client_key"] == value


@pytest.mark.parametrize("spell", [str, quote, json.dumps], ids=["plain", "percent", "inspected"])
@pytest.mark.parametrize("status", [200, 400])
async def test_an_echo_of_an_opened_value_is_sealed_again(fastly, run, cipher, draft, spell, status):
    echo = spell(PEM).strip('"') if spell is not quote else quote(PEM, safe="")
    fastly.script(Reply(status, {"detail": f"'{echo}' is odd"}))
    call = run.call if status == 200 else run.failure
    outcome = await call(SPLUNK, **draft, name="n", tls_client_key=cipher.seal(PEM))
    assert (outcome if status == 200 else json.loads(outcome.body)) == {"detail": f"'{cipher.seal(PEM)}' is odd"}


async def test_an_echo_of_a_secret_in_base64_or_in_a_header_is_sealed_again(fastly, run, cipher):
    wrapper = cipher.seal("correct horse")
    secret = {"store_id": "s", "secret": {"name": "n", "secret": wrapper}}
    fastly.script(Reply(400, f"bad: {b64('correct horse')}"))
    fastly.script(Reply(200, {}, {"X-Echo": "correct horse"}))
    assert (await run.failure("SecretStoreItemApi.createSecret", **secret)).body == f"bad: {wrapper}"
    answer = await run.answer("SecretStoreItemApi.createSecretWithHttpInfo", **secret)
    assert answer.response["headers"]["x-echo"] == wrapper


@pytest.mark.parametrize(
    ("value", "echo"),
    [(PEM, PEM[:100]), (PEM, PEM.replace("\n", " ")), (PEM, PEM.upper()), ("pw12", "pw12")],
    ids=["cut", "rewrapped", "upper case", "short"],
)
async def test_an_error_that_quotes_part_of_an_opened_value_is_withheld(fastly, run, cipher, draft, value, echo):
    fastly.script(Reply(400, {"detail": f"Invalid:\n{echo}"}))
    fastly.script(Reply(400, {"detail": "Must start with -----BEGIN PRIVATE KEY-----"}))
    options = {"name": "n", "tls_client_key": cipher.seal(value), **draft}
    assert "withheld" in (await run.failure(SPLUNK, **options)).body
    assert "Must start with" in (await run.failure(SPLUNK, **options)).body


@pytest.mark.parametrize("seal", [True, False])
@pytest.mark.parametrize("status", [200, 403])
async def test_the_callers_token_never_reaches_a_child(fastly, brokers, seal, status):
    token = brokers.token.secret
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in token)
    body = f'{{"{token}":"x{token}x","escaped":"{escaped}","access_token":"{token}","literal":"\\\\u0041"}}'
    headers = {"Content-Type": "application/json", "X-Echo": f"key={token}", f"X-{token}": "1", "Fastly-Key": token}
    fastly.script(Reply(status, body, headers, gzip=True))
    run = brokers.session(await brokers.broker(), seal=seal)
    if status == 200:
        answer = await run.answer("fastly.requestWithHttpInfo", path="/unknown")
        seen = [json.loads(answer.data), answer.response]
    else:
        seen = [json.loads((await run.failure("fastly.request", path="/unknown")).body)]
    assert token.lower() not in str(seen).lower()
    assert (seen[0]["escaped"], seen[0]["literal"]) == (OWN_TOKEN_MARK, "\\u0041")
    assert OWN_TOKEN_MARK in run.session.hints[0]


async def test_the_callers_token_is_taken_out_of_a_binary_value(fastly, brokers, run):
    store = fastly.customer.add_kv_store(values={"k": b"\xff" + brokers.token.secret.encode()})
    value = await run.call("KvStoreItemApi.kvStoreGetItem", store_id=store.id, key="k")
    assert value == b"\xff" + OWN_TOKEN_MARK.encode()


async def test_the_callers_token_can_not_be_copied_under_seal_either(fastly, brokers, run, service, draft):
    service.version(1).add_logging("splunk", token=brokers.token.secret)
    [endpoint] = await run.call("LoggingSplunkApi.listLogSplunk", **draft)
    assert "own API token" in str(await run.failure(SPLUNK, **draft, name="copy", token=endpoint["token"]))
    assert not fastly.received("POST")


async def test_another_caller_can_not_open_a_wrapper(fastly, brokers, cipher, draft):
    other = brokers.session(await brokers.broker(), fastly.add_token())
    assert "another API token" in str(await other.failure(SPLUNK, **draft, name="n", token=cipher.seal(random_text())))
