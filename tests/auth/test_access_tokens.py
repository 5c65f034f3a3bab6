"""Access tokens and the provider's keys, in process. tests/listener/test_sign_in.py has the whole flow."""

import base64
import secrets
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from fastlymcpd.auth.access_tokens import AccessTokens
from fastlymcpd.auth.provider import MAX_DOCUMENT_BYTES, REFETCH_BURST, REFETCH_SECONDS, ProviderKeys
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.client import tls_context
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.identity import OidcSettings
from tests.support.certificates import Authority
from tests.support.fastly import ALWAYS, Reply, redirect
from tests.support.oidc import Provider

RESOURCE = "https://mcp.example.com/mcp"
DISCOVERY = "/.well-known/openid-configuration"
OTHER_KEY = rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def provider():
    with Provider({"alice": ["cdn"]}) as provider:
        yield provider


@pytest.fixture
async def checker():
    async with AsyncExitStack() as stack:

        async def make(issuer, ca_file=None, **settings):
            made = SimpleNamespace(now=0)
            made.keys = ProviderKeys(issuer, tls_context(ApiSettings(ca_file=ca_file)), 60, lambda: made.now)
            made.identify = AccessTokens(OidcSettings(issuer=issuer, resource=RESOURCE, **settings), made.keys).identify
            stack.push_async_callback(made.keys.close)
            await made.keys.refresh()
            return made

        yield make


async def refused(check, token):
    with pytest.raises(Refusal) as raised:
        await check.identify(token)
    return raised.value


def publish(site, keys, path=DISCOVERY):
    """The stand-in is only a web server here, for documents that a real provider would not serve."""
    site.script(Reply(200, {"issuer": site.url, "jwks_uri": f"{site.url}/keys"}), path=path, times=ALWAYS)
    site.script(Reply(200, {"keys": keys}), path="/keys", times=ALWAYS)


def public(key, algorithm):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ({"key": OTHER_KEY}, "matches none of the provider's keys"),
        ({"key": secrets.token_bytes(32), "algorithm": "HS256"}, "not signed with one of"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"exp": None}, "has no exp claim"),
        ({"exp": "soon"}, "malformed claim"),
        ({"exp": float("inf")}, "malformed claim"),
        ({"exp": [1]}, "malformed claim"),
        ({"aud": None}, "has no aud claim"),
        ({"aud": f"{RESOURCE}/more"}, "another audience"),
        ({"iss": None}, "another issuer"),
        ({"sub": None}, "no usable sub"),
        ({"sub": "alice\nroot"}, "no usable sub"),
        ({"cnf": {"jkt": "x"}}, "bound to a client's key"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, "too many groups"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_each_flaw_is_refused_with_its_reason(provider, checker, flaw, reason):
    check = await checker(provider.issuer)
    assert (await check.identify(provider.sign("alice", RESOURCE))).names == {"subject:alice", "group:cdn"}
    assert reason in str(await refused(check, provider.sign("alice", RESOURCE, **flaw)))


@pytest.mark.parametrize(
    "header", [b"", b"[]", b"\xff", b"[" * 5000, b'{"alg": []}', b'{"alg": "RS256", "kid": {}}'], ids=len
)
async def test_a_malformed_token_is_refused(provider, checker, header):
    token = base64.urlsafe_b64encode(header).decode().rstrip("=") + ".e30."
    assert (await refused(await checker(provider.issuer), token)).category is Category.ACCESS_TOKEN_INVALID


async def test_a_token_may_be_only_slightly_past_its_time(provider, checker):
    check, now = await checker(provider.issuer), time.time()
    assert (await check.identify(provider.sign("alice", RESOURCE, exp=now - 1, iat=now + 20))).subject == "alice"
    assert "expired" in str(await refused(check, provider.sign("alice", RESOURCE, exp=now - 31)))


@pytest.mark.parametrize(
    ("settings", "claims"),
    [
        ({"subject_claim": "uid", "scopes": ["x"]}, {"sub": "a@example.com", "uid": "alice", "scp": ["x", "y"]}),
        ({"audience": "app", "scopes": [f"{RESOURCE}/x"]}, {"aud": "app", "scp": "y x", "groups": "cdn"}),
        ({"groups_claim": "realm.roles"}, {"aud": ["account", RESOURCE], "groups": None, "realm": {"roles": ["cdn"]}}),
        ({"groups_claim": "https://example.com/groups"}, {"groups": None, "https://example.com/groups": ["cdn", 7]}),
    ],
)
async def test_claims_in_the_shapes_of_other_providers(provider, checker, settings, claims):
    check = await checker(provider.issuer, **settings)
    assert (await check.identify(provider.sign("alice", RESOURCE, **claims))).names == {"subject:alice", "group:cdn"}


async def test_an_outage_stops_no_cached_key_and_a_rotation_is_followed(checker):
    with Provider() as provider:
        check, old = await checker(provider.issuer), provider.sign_in("alice", RESOURCE)
        provider.stop()
        await check.keys.refresh()
        assert (await check.identify(old)).subject == "alice"
        assert (check.keys.finding.ok, "stay in use" in check.keys.finding.detail) == (False, True)
        provider.replace_key()
        assert (await refused(check, provider.sign("bob", RESOURCE))).category is Category.PROVIDER_UNAVAILABLE

        provider.start()
        assert (await check.identify(provider.sign_in("bob", RESOURCE))).subject == "bob"
        assert (await refused(check, old)).category is Category.ACCESS_TOKEN_INVALID
        assert check.keys.finding.ok


async def test_inherited_keys_serve_only_their_issuer_and_only_until_a_fetch_works(checker):
    with Provider() as provider:
        exported, old = (await checker(provider.issuer)).keys.exported, provider.sign("alice", RESOURCE)
        provider.stop()
        heir, stranger = await checker(provider.issuer), await checker(provider.issuer + "/other")
        assert (await refused(heir, old)).category is Category.PROVIDER_UNAVAILABLE
        heir.keys.inherit(exported)
        stranger.keys.inherit(exported)
        assert (await heir.identify(old)).subject == "alice"
        forged = provider.sign("alice", RESOURCE, iss=provider.issuer + "/other")
        assert (await refused(stranger, forged)).category is Category.PROVIDER_UNAVAILABLE

        provider.replace_key()
        provider.start()
        await heir.keys.refresh()
        assert (await refused(heir, old)).category is Category.ACCESS_TOKEN_INVALID


async def test_unknown_keys_cause_only_a_budget_of_fetches(fastly, provider, checker):
    publish(fastly, [public(OTHER_KEY, "RS256")])
    check = await checker(fastly.url)
    for fetches in (1 + REFETCH_BURST, 2 + REFETCH_BURST):
        for number in range(20):
            await refused(check, provider.sign("alice", RESOURCE, iss=fastly.url, key_id=str(number)))
        assert len(fastly.received("GET", "/keys")) == fetches
        check.now += REFETCH_SECONDS


async def test_a_private_ca_is_trusted_only_when_it_is_configured(checker, tmp_path):
    with Provider(tls=(authority := Authority(tmp_path))) as provider:
        token, untrusting = provider.sign("alice", RESOURCE), await checker(provider.issuer)
        assert "not trusted" in untrusting.keys.error
        assert (await refused(untrusting, token)).category is Category.PROVIDER_UNAVAILABLE
        assert (await (await checker(provider.issuer, authority.ca_file)).identify(token)).subject == "alice"


@pytest.mark.parametrize(
    ("algorithm", "key"),
    [
        ("PS256", OTHER_KEY),
        ("ES256", ec.generate_private_key(ec.SECP256R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate()),
    ],
    ids=["PS256", "ES256", "EdDSA"],
)
async def test_other_algorithms_among_unusable_keys_by_rfc_8414(fastly, provider, checker, algorithm, key):
    unusable = [
        7,
        {},
        {"kty": "RSA", "n": 1, "e": []},
        {"kty": "RSA", "n": "AA", "e": "AA"},
        {"kty": "EC", "x": "", "y": ""},
    ]
    publish(fastly, [*unusable, public(key, algorithm)], "/.well-known/oauth-authorization-server")
    token = provider.sign("alice", RESOURCE, iss=fastly.url, key=key, algorithm=algorithm, key_id="k")
    assert (await (await checker(fastly.url)).identify(token)).subject == "alice"


@pytest.mark.parametrize(
    ("path", "reply", "reason"),
    [
        (DISCOVERY, Reply(200, {"issuer": "https://login.example.com/"}), "must be exactly that"),
        (DISCOVERY, Reply(200, b"<html>"), "not a JSON object"),
        ("/keys", redirect("/elsewhere"), "answered HTTP 30"),
        ("/keys", Reply(200, b" " * (MAX_DOCUMENT_BYTES + 1)), "is over 1 MiB"),
        ("/keys", Reply(200, {"keys": [public(OTHER_KEY, "RS256") | {"use": "enc"}]}), "publishes no public key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_provider_that_answers_wrongly_is_explained(fastly, checker, path, reply, reason):
    fastly.script(reply, path=path)
    publish(fastly, [public(OTHER_KEY, "RS256")])
    keys = (await checker(fastly.url)).keys
    assert reason in keys.error
    await keys.refresh()
    assert keys.error is None
