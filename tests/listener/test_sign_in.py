"""A server that holds the Fastly tokens, with a real OpenID provider and the official clients' own OAuth flows."""

import asyncio
import json
import secrets
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth, issuer_hash
from mcp.client.streamable_http import streamable_http_client

from fastlymcpd.app.browser_sign_in import REDIRECT_URI
from fastlymcpd.auth.keys import new_key
from tests.changes.approving import to_apply
from tests.support.grants import grant, named_keys, write_secret
from tests.support.oidc import Provider, bearer
from tests.support.server import COMMAND, Server, rpc, tool_call

GROUPS = {
    "alice": ["cdn"],
    "bob": ["cdn", "leads"],
    "carol": ["cdn", "contractors"],
    "dave": ["cdn"],
    "erin": ["sales", "leads"],
}
KEYS = {name: new_key() for name in ("ci", "release", "admin", "stale", "idle")}
WHICH_TOKEN = "return (await tokensApi.getTokenCurrent()).id"
POLICY = """
[policy]
approve = ["VersionApi.activateServiceVersion"]
[[policy.rules]]
groups = ["contractors"]
read_only = true
[[policy.rules]]
subjects = ["dave"]
keys = ["ci"]
deny = ["PurgeApi.purgeAll"]
[approval]
by = "another"
approvers = ["group:leads", "subject:dave", "key:release"]
"""


@pytest.fixture(scope="module")
def provider():
    with Provider(GROUPS) as provider:
        yield provider


@pytest.fixture(scope="module")
def held(api):
    tokens = SimpleNamespace(cdn=api.add_token(), ci=api.add_token(automation=True), stale=api.add_token())
    tokens.other_account = api.add_token(api.add_customer())
    tokens.stale.revoke()
    return tokens


@pytest.fixture(scope="module")
def server(api, provider, held, tmp_path_factory):
    directory = tmp_path_factory.mktemp("held")
    files = {name: write_secret(directory / name, token.secret) for name, token in vars(held).items()}
    # The config needs the port. Bound and not listening, this socket keeps it from others and lets the server have it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        config = f'[identity.oidc]\nissuer = "{provider.issuer}"\nresource = "http://127.0.0.1:{port}/mcp"\n'
        config += 'scopes = ["fastly"]\n' + named_keys(**KEYS)
        config += grant(subjects=["erin"], token_file=files["other_account"])
        config += grant(groups=["cdn", "sales"], token_file=files["cdn"])
        config += grant(keys=["ci", "release"], token_credential="ci")
        config += grant(keys=["admin"], token_file=files["cdn"], manage_access=True)
        config += grant(keys=["stale"], token_file=files["stale"])
        env = {"CREDENTIALS_DIRECTORY": str(directory), "STATE_DIRECTORY": str(directory / "state")}
        with Server(api, config=config + POLICY, port=port, env=env) as server:
            server.state = directory / "state"
            yield server
            assert server.stop() == 0
            assert server.records("internal_error") == []
            assert_nothing_leaked(api, server, [token.secret for token in vars(held).values()])


def assert_nothing_leaked(api, server, held_secrets):
    sent = repr([(request.target, list(request.headers.items()), request.body) for request in api.requests])
    kept = [server.audit_path, server.directory / "stderr", *filter(Path.is_file, server.state.rglob("*"))]
    written = "".join(path.read_text("latin-1") for path in kept)
    assert all(secret in sent and secret not in written for secret in held_secrets)
    for text in (sent, written):
        assert not any(secret in text for secret in ("eyJhbGciOi", *KEYS.values()))


@pytest.fixture(scope="module")
def headers(provider, server):
    """For each person and key."""
    people = {login: provider.sign_in(login, server.url) for login in GROUPS}
    return {name: bearer(token) for name, token in (people | KEYS).items()}


@pytest.fixture
def execute(server, headers):
    return lambda who, code: server.execute(None, code, headers=headers[who]).data


def refusal(server, headers, token=None):
    """The status, the audited category, the message and the challenge."""
    response = server.post(token, rpc("ping"), headers)
    (record,) = server.wait_for("request_rejected", requestId=response.headers["X-Request-Id"])
    return response.status, record["category"], response.json["error"]["message"], response.headers["WWW-Authenticate"]


def activate_a_copy(service):
    version = json.dumps({"service_id": service.id, "version_id": service.clone(1).number})
    return f"await versionApi.activateServiceVersion({version})"


def open_link(provider, url, login):
    """For the Python SDK, whose link leads to its own loopback server, as does the provider's answer."""
    httpx2.get(provider.browse(httpx2.get(url, timeout=60).headers["Location"], login), timeout=60)


def test_the_challenge_leads_to_the_metadata_and_that_to_the_provider(server, provider):
    url = server.url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
    status, category, _, challenge = refusal(server, {})
    assert (status, category, challenge) == (
        401,
        "sign_in_required",
        f'Bearer resource_metadata="{url}", scope="fastly"',
    )
    for each in (url, url.removesuffix("/mcp")):
        found = httpx2.get(each).json()
        assert (found["resource"], found["authorization_servers"]) == (server.url, [provider.issuer])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_python_sdk_signs_in(server, provider, held, mode):
    async with asyncio.TaskGroup() as browser:

        async def open_url(url):
            browser.create_task(asyncio.to_thread(open_link, provider, url, "alice"))

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("test", open_url=open_url), timeout=60) as http,
            Client(streamable_http_client(server.url, http_client=http), mode=mode) as client,
        ):
            result = await client.call_tool("execute", {"code": WHICH_TOKEN})
    assert json.loads(result.content[0].text) == {"result": held.cdn.id}
    record = server.wait_for("mcp_request", tool="execute", era="legacy" if mode == "legacy" else "modern")[-1]
    assert (record["subject"], record["login"], record["clientName"]) == ("alice", "alice@example.com", "mcp")


@pytest.mark.parametrize("flavour", ["sdk", "modern"])
def test_the_npm_clients_sign_in(server, provider, held, flavour):
    command = ["node", Path(__file__).with_name("npm_sign_in.mjs"), flavour, server.url, WHICH_TOKEN]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        back = provider.browse(client.stdout.readline().strip(), "alice")
        assert json.loads(client.communicate(f"{back}\n")[0]) == {"result": held.cdn.id}


def test_audit_tells_apart_colleagues_who_share_a_token(server, execute):
    for who in ("bob", "dave"):
        execute(who, "await serviceApi.searchService({name: 'shop'}).catch(() => {})")
        server.wait_for("api_call", operation="ServiceApi.searchService", subject=who)
    command = [COMMAND, "audit", "--file", server.audit_path, "--user", "Dave@example.com"]
    rows = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [row.split()[1] for row in rows if "searchService" in row] == ["dave@example.com"]


def test_the_first_grant_that_names_a_caller_chooses_the_token(execute, held):
    chosen = [execute(who, WHICH_TOKEN)["result"] for who in ("alice", "erin", "ci")]
    assert chosen == [held.cdn.id, held.other_account.id, held.ci.id]


def test_a_token_for_another_server_or_from_another_provider_is_refused(server, provider):
    status, category, message, challenge = refusal(
        server, bearer(provider.sign_in("alice", "https://wiki.example.com"))
    )
    assert (status, category, server.url in message) == (401, "access_token_wrong_audience", True)
    assert 'error="invalid_token", resource_metadata=' in challenge
    with Provider(GROUPS) as other:
        status, category, message, _ = refusal(server, bearer(other.sign_in("alice", server.url)))
    assert (status, category, provider.issuer in message) == (401, "access_token_wrong_issuer", True)


@pytest.mark.parametrize(
    ("flaw", "status", "category", "reason"),
    [
        ({"exp": 1}, 401, "access_token_expired", "has expired"),
        ({"algorithm": "none"}, 401, "access_token_invalid", "is unsigned"),
        ({"scope": "other"}, 403, "insufficient_scope", "ask for: fastly"),
        ({"groups": []}, 403, "no_grant", "signed in as subject:alice, but no grant names you"),
        ({"groups": ["CDN", "ci"], "sub": "admin"}, 403, "no_grant", "any of your groups"),
    ],
)
def test_a_flawed_access_token_is_refused_with_the_reason(server, provider, flaw, status, category, reason):
    assert server.post(None, rpc("ping"), bearer(provider.sign("alice", server.url))).status == 200
    found = refusal(server, bearer(provider.sign("alice", server.url, **flaw)))
    assert (*found[:2], reason in found[2]) == (status, category, True)
    assert (found[3] is None) == (category == "no_grant")  # a challenge would make the client sign in for ever


def test_an_unknown_key_and_one_with_no_grant_are_refused(server, headers):
    assert refusal(server, bearer(new_key()))[:2] == (401, "named_key_rejected")
    assert refusal(server, headers["idle"])[:2] == (403, "no_grant")


def test_a_callers_own_fastly_token_is_refused_and_not_sent_to_fastly(api, server, token):
    assert refusal(server, {}, token)[:2] == (401, "fastly_token_refused")
    assert refusal(server, {"X-API-Key": token.secret})[:2] == (401, "fastly_token_refused")
    assert refusal(server, bearer(token.secret))[:2] == (401, "access_token_invalid")
    assert "as Authorization: Bearer" in refusal(server, {}, KEYS["ci"])[2]
    assert token.secret not in [request.headers.get("Fastly-Key") for request in api.requests]


def test_a_bad_held_token_is_reported_at_the_start_and_stops_only_its_callers(server, headers):
    assert "/stale: Fastly rejects it" in server.stderr.partition("listening on")[0]
    assert refusal(server, headers["stale"])[:2] == (503, "held_token_rejected")


def test_rules_name_subjects_groups_and_keys(api, execute):
    service = api.add_service("purged")
    purge = f"return (await purgeApi.purgeAll({{ service_id: '{service.id}' }})).status"
    assert [execute(who, purge)["result"] for who in ("alice", "release")] == ["ok", "ok"]
    for who, rule in {"carol": "rules[0].read_only", "dave": "rules[1].deny", "ci": "rules[1].deny"}.items():
        assert f"refused by policy.{rule}" in execute(who, purge)["error"]
    assert len(api.received("POST", f"/service/{service.id}/purge_all")) == 2


def test_a_held_token_makes_no_token_unless_its_grant_says_so(api, execute):
    code = (
        "return (await fastly.request({ method: 'POST', path: '/automation-tokens', body: { name: 'mine' } })).status"
    )
    assert "identity.grants.manage_access" in execute("alice", code)["error"]
    assert api.customer.issued_tokens == []
    assert "error" not in execute("admin", code)
    assert [token.name for token in api.customer.issued_tokens] == ["mine"]


def test_colleagues_who_share_a_token_cannot_open_each_others_wrappers(api, server, provider, execute):
    service = api.add_service("logged", versions=1)
    endpoint = (draft := service.clone(1)).add_logging("s3")
    place = json.dumps({"service_id": service.id, "version_id": draft.number, "logging_s3_name": endpoint["name"]})
    wrapper = execute("alice", f"return (await loggingS3Api.getLogAwsS3({place})).secret_key")["result"]
    put_back = f"await loggingS3Api.updateLogAwsS3({{ ...{place}, secret_key: '{wrapper}' }})"
    assert "error" in execute("bob", put_back)
    assert "error" not in server.execute(None, put_back, headers=bearer(provider.sign_in("alice", server.url))).data

    def reveal(caller):
        command = [COMMAND, "reveal", "--config", "/dev/null", "--caller", caller, wrapper]
        env = {"STATE_DIRECTORY": str(server.state)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False).stdout.strip()

    assert [reveal("subject:alice"), reveal("subject:bob")] == [endpoint["secret_key"], ""]


@pytest.mark.parametrize(
    ("author", "approver", "label"),
    [
        ("alice", "bob", "subject:bob (bob@example.com)"),
        ("bob", "dave", "subject:dave (dave@example.com)"),
        ("dave", "release", "key:release"),
    ],
)
def test_another_person_approves_and_the_change_names_both(api, server, headers, tmp_path, author, approver, label):
    service = api.add_service(f"of {author}", versions=1)
    code = activate_a_copy(service)
    planned = to_apply(server.call(None, "plan", code=code, headers=headers[author]).data)
    path = f"/changes/{planned['change']}"
    body = json.dumps({"digest": server.request("GET", path, headers=headers[author]).json["digest"]}).encode()
    # The author, a key that is no approver, and an approver whose grant is for another account.
    refused = [server.post(None, body, headers[who], path=f"{path}/approve").status for who in (author, "ci", "erin")]
    assert refused == [403, 404, 404]
    assert server.call(None, "apply", headers=headers[author], **planned).data["status"] == "awaiting_approval"

    file = write_secret(tmp_path / "token", headers[approver]["Authorization"].removeprefix("Bearer "))
    flags = ("--config", "/dev/null", "--server", server.url, "--token-file", file, "--yes")
    subprocess.run([COMMAND, "approve", planned["change"], *flags], capture_output=True, check=True)
    assert server.call(None, "apply", headers=headers[approver], **planned).is_error
    assert server.call(None, "apply", headers=headers[author], **planned).data["status"] == "applied"
    shown = server.call(None, "changes", change=planned["change"], headers=headers[author]).data
    assert (shown["plannedBy"], shown["approvedBy"]) == (f"subject:{author} ({author}@example.com)", label)
    assert service.active.number == 2


def test_the_operator_finds_and_blocks_one_of_those_who_share_a_token(server, provider, execute, held):
    def run(*arguments):
        return subprocess.check_output([COMMAND, *arguments], env={"STATE_DIRECTORY": str(server.state)})

    frank = bearer(provider.sign("frank", server.url, groups=["cdn"], email="frank@example.com"))
    assert server.execute(None, WHICH_TOKEN, headers=frank).data == {"result": held.cdn.id}
    server.wait_for("api_call", subject="frank")
    assert len(json.loads(run("audit", "--file", server.audit_path, "--user", "frank@example.com", "--json"))) == 1
    run("block", "subject:frank", "--config", "/dev/null", "--reason", "Left the company")
    assert b"Left the company" in server.post(None, tool_call("execute", code=WHICH_TOKEN), frank).body
    assert execute("alice", WHICH_TOKEN) == {"result": held.cdn.id}


@pytest.mark.parametrize("is_registered", [False, True])
def test_an_approver_signs_in_from_a_shell(api, server, provider, headers, is_registered):
    service = api.add_service(f"approved {is_registered}", versions=1)
    code = activate_a_copy(service)
    change = server.call(None, "plan", code=code, headers=headers["alice"]).data["change"]
    flags = ["--server", server.url.removesuffix("/mcp"), "--sign-in"]
    if is_registered:
        redirect_uri = REDIRECT_URI.format(issuer_hash=issuer_hash(provider.issuer))
        client = {"redirect_uris": [redirect_uri], "token_endpoint_auth_method": "none"}
        flags += [f"--client-id={httpx2.post(f'{provider.issuer}/reg', json=client).json()['client_id']}"]
    command = [COMMAND, "approve", change, "--config", "/dev/null", "--yes", "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as approving:
        if is_registered:
            assert redirect_uri in approving.stderr.readline()
        said = approving.stderr.readline()
        assert said.startswith("To sign in"), said
        open_link(provider, said.split()[-1], "bob")
        assert json.loads(approving.communicate()[0])["approvedBy"] == "subject:bob (bob@example.com)"


def test_keys_with_no_provider_beside_callers_who_bring_a_fastly_token(fastly, tmp_path):
    made = json.loads(subprocess.check_output([COMMAND, "new-key", "ci@build.example", "--json"]))
    held, own, limited, deployment = fastly.add_token(), fastly.add_token(), fastly.add_token(), secrets.token_hex(16)
    config = f"""
        http.auth_token_file = "{write_secret(tmp_path / "deployment", f"laptops: {deployment}")}"
        policy.rules = [{{ users = ["{limited.user_id}", "{held.user_id}"], deny = ["TokensApi.*"] }}]
        [identity]
        allow_fastly_tokens = true
        [identity.keys]
        {made["line"]}
    """ + grant(keys=[made["name"]], token_file=write_secret(tmp_path / "held", held.secret))
    with Server(fastly, config=config) as server:
        assert server.execute(None, WHICH_TOKEN, headers=bearer(made["key"])).data == {"result": held.id}
        assert server.execute(own, WHICH_TOKEN, headers=bearer(deployment)).data == {"result": own.id}
        assert server.wait_for("mcp_request", tokenId=own.id)[0]["deploymentTokenName"] == "laptops"
        assert "rules[0].deny" in server.execute(limited, WHICH_TOKEN, headers=bearer(deployment)).data["error"]
        assert refusal(server, {}, own)[:2] == (401, "deployment_token_rejected")
        for not_a_key in (deployment, own.secret):
            assert refusal(server, bearer(not_a_key))[:2] == (401, "named_key_rejected")
        assert server.request("GET", "/.well-known/oauth-protected-resource").status == 404
        command = [COMMAND, "reject", "chg_0", "--config", "/dev/null", "--server", server.url, "--sign-in"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, "Signing in failed" in done.stderr) == (1, True), done.stderr
