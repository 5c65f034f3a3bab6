"""Credentials in integrations, URLs, header lines, events and printed configurations."""

import html
import json
import re

import pytest
import trustme

from fastlymcpd.broker.secrets import seal
from fastlymcpd.broker.secrets.config_text import seal_config_text
from fastlymcpd.broker.secrets.credential_fields import reply_rules
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.shield.fields import FIELD_WRAPPER, FieldCipher
from tests.support.fastly import Reply

SECRET = "hunter2-zq"
PEM = trustme.CA().private_key_pem.bytes().decode()
V1 = "/service/s/version/1"
ALERTS, INTEGRATIONS = "/ngwaf/v1/workspaces/w/alerts", "/notifications/integrations"
IN_V1 = {"service_id": "s", "version_id": 1, "name": "n"}


@pytest.fixture
def cipher(brokers):
    return FieldCipher.for_token(brokers.token.secret)


def hidden(text):
    return FIELD_WRAPPER.sub("#", text)


async def read(fastly, run, path, reply):
    fastly.script(Reply(200, reply))
    return await run.call("fastly.request", path=path)


def event(**old):
    return {"data": [{"attributes": {"metadata": {"old": old}}}]}


REPLIES = [
    (ALERTS, {"data": [{"config": {"key": SECRET}}, {"config": {"webhook": SECRET}}]}),
    (f"{ALERTS}/a/signing-key", {"signing_key": SECRET}),
    (f"{INTEGRATIONS}/i", {"config": dict.fromkeys(["apikey", "token", "url", "routingKey"], SECRET)}),
    (f"{INTEGRATIONS}/i/signingKey", {"signingKey": SECRET}),
    ("/dns/v1/tsig-keys/k", {"secret": SECRET}),
    (f"{V1}/backend", [{"ssl_client_cert": SECRET}]),
    (f"{V1}/logging/bigquery", [{"user": SECRET}]),
    (f"{V1}/logging/https", [{"url": f"https://me:a@{SECRET}@h/?a=1&dd-api-key={SECRET}"}]),
    (f"{V1}/logging/elasticsearch", [{"url": f"https://{SECRET}@h"}]),
    (f"{V1}/logging/elasticsearch", [{"url": f"me:{SECRET}@h:9200/logs"}, {"url": f"https://h/in;token={SECRET}"}]),
    (f"{V1}/logging/https", [{"url": f"https://hooks.slack.com/services/{SECRET}"}]),
    (f"{V1}/healthcheck", [{"headers": ["A: ]", f"authorization:Basic {SECRET}", f"Cookie: a={SECRET}"]}]),
    (f"{V1}/healthcheck", [{"path": f"/up?token={SECRET}"}]),
    ("/service/s/details", {"bigqueries": [{"user": SECRET}], "healthchecks": [{"headers": [f"X-Key: {SECRET}"]}]}),
    ("/events", event(url=f"https://collector.example/{SECRET}", user=SECRET, key=SECRET)),
    ("/events", {"description": f'Set "it" to https://e.collection.sumologic.com/receiver/v1/http/{SECRET}'}),
    ("/unknown", {"api_keys": ["a", SECRET], "password": [SECRET], "secret": {"name": "}", "value": SECRET}}),
    ("/unknown", dict.fromkeys(["private_key_pem", "secretValue", "token_b64", "db_pwd", "jwt"], SECRET)),
    ("/unknown", {"client_key": f"-----BEGIN EC PRIVATE KEY-----\n{SECRET}\n-----END EC PRIVATE KEY-----"}),
    ("/events", {"token": {"old": SECRET, "new": SECRET}, "changes": json.dumps({"a": "b", "password": SECRET})}),
    (f"{V1}/logging/https", [{"url": f"https://me:{SECRET}{mark}{SECRET}@h/"} for mark in "/?#"]),
    (f"{V1}/logging/https", [{"url": f"https://logs-01.loggly.com/inputs/{SECRET}/tag/cdn"}]),
    (f"{V1}/healthcheck", [{"headers": [f"X-Origin-Verify: {SECRET}", f"X-Probe-Pass: {SECRET}"]}]),
    ("/unknown", {"config": {"url": f"https://alerts.example/{SECRET}"}}),
    ("/unknown", {"clientSecret": SECRET, "API_KEY": SECRET, "to": f"https://x.webhook.office.com/{SECRET}"}),
    ("/service/s/diff/from/1/to/2", {"diff": f" sftps:\n+- password: {SECRET}\n"}),
    ("/service/s/vcl/diff/from/1/to/2", {"diff": f'+  .request = "GET / HTTP/1.1" "X-Auth: {SECRET}";\n'}),
    (f"{V1}/generated_vcl", {"content": f'  .password = "{SECRET}";\n'}),
    (f"{V1}/generated_vcl/content", {"content": f"<pre><i>.token</i> = <b>&quot;{SECRET}&quot;</b>;</pre>"}),
    (f"{V1}/validate", {"errors": [f'Syntax error at\n  .request = "Authorization: {SECRET}";']}),
]


async def test_each_kind_of_credential_is_in_the_clear_only_with_sealing_off(fastly, brokers):
    broker = await brokers.broker()
    on, off = brokers.session(broker), brokers.session(broker, seal=False)
    for path, reply in REPLIES:
        assert await read(fastly, off, path, reply) == reply
        sealed = json.dumps(await read(fastly, on, path, reply))
        assert SECRET not in sealed, reply
        assert FIELD_WRAPPER.search(sealed), reply


async def test_harmless_values_stay_as_they_are(fastly, run):
    for path, reply in [
        ("/unknown", {"next_token": "a", "cursor": "b", "public_key": "c", "next": "https://h/?page_token=d"}),
        ("/unknown", {"input_tokens": 7, "tokens": [{"id": "a"}], "surrogate_keys": ["b"], "key": {"id": "c"}}),
        ("/unknown", {"note": json.dumps({"password": "", "name": "token"}), "at": "https://h:8443/a@b"}),
        ("/events", event(url="https://logs.example/v1/ingest", name="key")),
        (f"{V1}/healthcheck", [{"headers": ["Accept: a/b"], "path": "/up?deep=1"}]),
        (f"{V1}/logging/https", [{"url": "https://h/a@b?ddsource=fastly"}]),
        (ALERTS, {"config": {"site": "us1", "host": "https://jira.example"}}),
    ]:
        assert await read(fastly, run, path, reply) == reply


def test_a_reply_with_no_credential_is_not_parsed(monkeypatch):
    body = json.dumps([{"name": "n", "user": "u", "count": 1}] * 10).encode()
    monkeypatch.setattr(seal.json, "loads", None)
    assert seal.seal_reply(body, reply_rules(None, "/unknown"), FieldCipher.for_token("t")) is body


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (ALERTS, lambda value: {"config": {"key": value, "webhook": value}}),
        (INTEGRATIONS, lambda value: {"config": {"apikey": value, "url": value}}),
        (INTEGRATIONS, lambda value: {"Config": {"token": value}}),
        ("/dns/v1/tsig-keys", lambda value: {"secret": value}),
    ],
)
async def test_an_integrations_credential_can_be_copied(fastly, run, cipher, path, body):
    operation = load_catalog().match("POST", path)[0][0]
    options = {param.name: "w" for param in operation.params} | {operation.params[-1].name: body(cipher.seal(SECRET))}
    fastly.script(Reply(200, {}), times=2)
    await run.call(operation.name, **options)
    await run.call("fastly.request", method="POST", path=path, body=body(cipher.seal(SECRET)))
    assert [request.json for request in fastly.requests] == [body(SECRET)] * 2


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("logging/https", "url", f"https://me:p%40{SECRET}@h/in?a=1&api_key={SECRET}+/="),
        ("logging/https", "url", f"https://hooks.slack.com/services/{SECRET}"),
        ("logging/https", "url", f"https://me:a/{SECRET}@h/in"),
        ("healthcheck", "headers", ["Accept: a/b", f'Authorization: Token token="{SECRET}"']),
    ],
)
async def test_a_url_or_header_can_be_copied_and_arrives_intact(fastly, run, kind, name, value):
    path = f"{V1}/{kind}"
    [sealed] = await read(fastly, run, path, [{name: value}])
    fastly.script(Reply(200, {name: value}), times=2)
    replies = [
        await run.call(load_catalog().match("POST", path)[0][0].name, **IN_V1, **sealed),
        await run.call("fastly.request", method="POST", path=path, body=sealed),
    ]
    assert replies == [sealed] * 2
    for request in fastly.requests[1:]:
        assert (json.loads(request.form[name]) if name == "headers" else request.form[name]) == value


async def test_a_wrapper_is_not_opened_where_it_could_be_read_back(fastly, run, cipher):
    wrapper, https, check = cipher.seal(SECRET), "LoggingHttpsApi.createLogHttps", "HealthcheckApi.createHealthcheck"
    for method, options in [
        (https, {"url": wrapper}),
        (https, {"url": f"https://h/{wrapper}"}),
        (https, {"url": f"https://h/?page={wrapper}"}),
        (https, {"url": f"https://h/?token={wrapper}x"}),
        (https, {"url": f"https://h/\u00e9?token={wrapper}"}),
        (https, {"url": f"https://h/?token={cipher.seal('a&b=' + SECRET)}"}),
        (https, {"url": f"https://h/?token={wrapper[:-3]}"}),
        (check, {"headers": [f"Accept: {wrapper}"]}),
        (check, {"headers": [f"Authorization: {cipher.seal(PEM)}"]}),
        (check, {"path": f"Authorization: {wrapper}"}),
        ("LoggingGcsApi.createLogGcs", {"user": wrapper}),
    ]:
        assert "nothing was sent" in str(await run.failure(method, **IN_V1, **options)), options
    assert not fastly.requests
    fastly.script(Reply(200, {}))
    await run.call(check, **IN_V1, headers=[f"Authorization: Bearer {wrapper}"])
    assert json.loads(fastly.requests[0].form["headers"]) == [f"Authorization: Bearer {SECRET}"]


async def test_guesses_that_are_stored_in_bulk_do_not_get_the_credentials_wrapper(fastly, run, cipher):
    line = f"Authorization: {SECRET}"
    checks = await read(fastly, run, f"{V1}/healthcheck", [{"headers": [line]}, {"headers": [line, line]}])
    wrappers = FIELD_WRAPPER.findall(json.dumps(checks) + seal_config_text(f'.token = "{SECRET}";\n' * 2, cipher))
    assert len({*wrappers, cipher.seal(SECRET)}) == 6


DIFF = """\
 backends:
 - name: origin
   ssl_client_key: |
     «first»
-    «old»
+    «new»
   ssl_client_cert:
   share_key: shared
 healthchecks:
 - headers:
   - 'Accept: a/b'
+  - 'Authorization: Basic «a long value»
+    «that is folded'»
 https:
 - url: https://«me»:«p»@h/in?a=1&sig=«s»
-  header_value: «'it''s <b>'»
+  header_value: «"two words"»
   user: visible
 sumologics:
 - url: «https://collector/abc»
 vcls:
 - content: |
     password: not a field
       set req.http.X-Api-Key = "«k»";
"""


def as_html(diff):
    def item(line):
        kind, tag = {"-": ("del", "del"), "+": ("ins", "ins"), " ": ("unchanged", "span")}[line[0]]
        text = html.escape(line[1:]).replace("two ", "<strong>two </strong>")
        return f'    <li class="{kind}"><{tag}>{text}</{tag}></li>\n'

    return f'<div class="diff">\n  <ul>\n{"".join(map(item, diff.splitlines()))}  </ul>\n</div>\n'


@pytest.mark.parametrize("render", [str, as_html])
def test_a_diff_loses_its_credentials_and_nothing_else(render):
    cipher = FieldCipher.for_token("t")
    sealed = seal_config_text(render(re.sub("[«»]", "", DIFF)), cipher)
    assert hidden(sealed).replace("<strong></strong>", "") == render(re.sub("«.*?»", "#", DIFF))
    assert {"it's <b>", "two words"} <= set(map(cipher.try_open, FIELD_WRAPPER.findall(sealed)))


def test_a_private_key_in_vcl_is_sealed_line_by_line():
    sealed = seal_config_text(f'  .ssl_client_key = {{"{PEM}"}};\n  .port = "443";\n', FieldCipher.for_token("t"))
    assert hidden(sealed) == '  .ssl_client_key = {"' + "#\n" * PEM.count("\n") + '"};\n  .port = "443";\n'


async def test_a_whole_value_from_a_diff_can_be_copied_but_not_a_line_of_one_nor_into_vcl(fastly, run, cipher):
    diff = seal_config_text(f"-  password: {SECRET}\n-  secret_key: |\n-    line\n", cipher)
    whole, line = FIELD_WRAPPER.findall(diff)
    assert "some lines" in str(await run.failure("LoggingSftpApi.createLogSftp", **IN_V1, secret_key=line))
    assert "can't be opened" in str(await run.failure("VclApi.createCustomVcl", **IN_V1, content=f"# {whole}"))
    fastly.script(Reply(200, {}))
    await run.call("LoggingSftpApi.createLogSftp", **IN_V1, password=whole)
    assert [request.form["password"] for request in fastly.requests] == [SECRET]


async def test_a_url_is_opened_in_a_json_body_too(fastly, run, cipher):
    fastly.script(Reply(200, {}))
    body = {"config": {"baseurl": f"https://me:{cipher.seal(SECRET)}@jira.example"}}
    await run.call("NotificationIntegrationsApi.createIntegration", integration=body)
    assert fastly.requests[0].json == {"config": {"baseurl": f"https://me:{SECRET}@jira.example"}}


async def test_an_update_that_resets_a_field_still_opens_the_url(fastly, run, cipher):
    fastly.script(Reply(200, {}))
    url = f"https://h/?api_key={cipher.seal(SECRET)}"
    await run.call("LoggingHttpsApi.updateLogHttps", **IN_V1, logging_https_name="n", url=url, placement=None)
    assert fastly.requests[0].json["url"] == f"https://h/?api_key={SECRET}"
