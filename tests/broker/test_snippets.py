"""The broker as a real snippet in a real child meets it."""

import base64

import pytest
import trustme

from tests.support.fastly import ALWAYS, Reply, Stall
from tests.support.token_shapes import make_token
from tests.support.tools import open_tools


async def test_one_page_gets_a_hint_and_paginate_gets_them_all(fastly, tools):
    names = [fastly.add_service().name for _ in range(45)]
    first = await tools.execute("return (await serviceApi.listServices()).length")
    assert first["result"] == 20
    assert "fastly.paginate" in first["hint"]
    whole = await tools.execute("""
        const names = [];
        for await (const service of fastly.paginate(serviceApi.listServices, {})) names.push(service.name);
        return names;
    """)
    assert whole == {"result": names}


@pytest.mark.parametrize("before", ["\\n", "\\t", "\\u003e", "\\u0001", "\\/", "\\u00e9", "%20", "\\x1b"])
async def test_a_token_after_an_escape_in_an_errors_body_is_still_encrypted(fastly, tools, before):
    token = make_token("fastly")
    fastly.script(Reply(400, f'{{"detail": "bad {before}{token}"}}'))
    body = (await tools.execute("return serviceApi.listServices().catch((error) => error.body)"))["result"]
    assert token not in body
    assert "{ENCRYPTED:" in body


async def test_an_errors_body_keeps_words_that_look_like_an_engines_cut(fastly, tools):
    body = 'expected backend<...>name, and ..."name":abcdef, "foo"... is not valid JSON'
    fastly.script(Reply(400, body))
    assert await tools.execute("return serviceApi.listServices().catch((error) => error.body)") == {"result": body}


async def test_writes_that_are_not_awaited_are_made_in_order_and_listed(fastly, tools, service, draft):
    fastly.script(Stall(0.01), times=ALWAYS)
    reply = await tools.execute(f"""
        ["a", "b", "a", "c"].forEach(name => backendApi.createBackend({{...{draft}, name}}).catch(() => {{}}));
        return "started";
    """)
    assert [write["status"] for write in reply["writes"]] == [200, 200, 409, 200]
    assert list(service.version(1).resources["backend"]) == ["origin", "a", "b", "c"]


async def test_a_sent_write_is_reported_although_its_snippet_was_killed(fastly, token, service, draft):
    fastly.script(Stall(2.5), "PUT")
    async with open_tools(fastly, token, sandbox={"timeout_seconds": 2}) as tools:
        reply = await tools.execute(f"await Promise.all([1, 2].map(() => versionApi.cloneServiceVersion({draft})))")
    assert "error" in reply
    assert [write["status"] for write in reply["writes"]] == [200, "not_sent"]
    assert len(service.versions) == 2


async def test_a_caught_error_has_what_it_takes_to_recover(fastly, tools):
    reply = await tools.execute(f"""
        try {{ await backendApi.createBackend({{service_id: "{fastly.add_service().id}", version_id: 1, name: "b"}}) }}
        catch (error) {{ return [error.status, JSON.parse(error.body).msg, error.rateLimit.remaining, error.hint] }}
    """)
    assert reply["result"][:3] == [422, "Version locked", 9999]
    assert "cloneServiceVersion" in reply["result"][3]


@pytest.mark.parametrize("seal", [True, False])
async def test_a_pem_key_is_copied_intact_and_only_with_sealing_off_can_it_be_read(fastly, token, service, draft, seal):
    pem = trustme.CA().private_key_pem.bytes().decode()
    service.version(1).add_logging("syslog", tls_client_key=pem)
    async with open_tools(fastly, token, secrets={"seal_fields": seal}) as tools:
        reply = await tools.execute(f"""
            const [{{tls_client_key: key}}] = await loggingSyslogApi.listLogSyslog({draft});
            await loggingSplunkApi.createLogSplunk({{...{draft}, name: "copy", tls_client_key: key}});
            await serviceApi.updateService({{service_id: "{service.id}", comment: key}});
            return [btoa(key).split(""), key.split("")];
        """)
    assert service.version(1).resources["logging/splunk"]["copy"]["tls_client_key"] == pem
    encoded, letters = map("".join, reply["result"])
    assert [text == pem for text in (base64.b64decode(encoded).decode(), letters, service.comment)] == [not seal] * 3


async def test_a_wrapper_from_one_execution_opens_in_the_next(fastly, tools, service, draft):
    password, store = service.version(1).add_logging("ftp")["password"], fastly.customer.add_secret_store()
    wrapper = (await tools.execute(f"return (await loggingFtpApi.listLogFtp({draft}))[0].password"))["result"]
    store_it = "await secretStoreItemApi.createSecret({{store_id: '{}', secret: {{name: 'ftp', secret: {}}}}})"
    encoded = await tools.execute(store_it.format(store.id, f"btoa('{wrapper}')"))
    assert [write["status"] for write in encoded["writes"]] == ["not_sent"]
    await tools.execute(store_it.format(store.id, f"'{wrapper}'"))
    assert store.values == {"ftp": password.encode()}


async def test_a_snippet_can_not_spell_out_its_callers_token(fastly, tools, token):
    fastly.script(Reply(200, {"echo": token}))
    reply = await tools.execute("return [...(await fastly.request({path: '/echo'})).echo]")
    assert "".join(reply["result"]) == "[the caller's API token]"


async def test_a_snippet_can_check_a_rotated_password_and_is_told_how(tools, service, draft):
    service.version(1).add_logging("sftp", password="rotated")
    read = f"const [endpoint] = await loggingSftpApi.listLogSftp({draft});"
    naive = await tools.execute(f"{read} return endpoint.password === 'rotated';")
    assert naive["result"] is False
    assert "fastly.secretEquals" in naive["hint"]
    asked = f"{read} return Promise.all(['rotated', 'old'].map((x) => fastly.secretEquals(endpoint.password, x)));"
    assert await tools.execute(asked) == {"result": [True, False]}
