"""What a server with sign-in notices by itself, with no request to prompt it."""

from fastlymcpd.auth import sign_in
from fastlymcpd.auth.callers import RemoteCallers
from fastlymcpd.auth.token_cache import Identities
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.credentials import HeldToken
from fastlymcpd.config.settings import Settings
from tests.support.oidc import Provider
from tests.support.waiting import until


async def test_a_revoked_held_token_and_a_withdrawn_signing_key_are_noticed(fastly, monkeypatch):
    monkeypatch.setattr(sign_in, "RECHECK_SECONDS", 0.05)
    now, token = 0, fastly.add_token()
    with Provider() as provider:
        settings = Settings.model_validate(
            {
                "api": {"url": fastly.url, "realtime_url": fastly.url},
                "identity": {
                    "oidc": {"issuer": provider.issuer, "resource": "https://mcp.example.com/mcp"},
                    "grants": [{"subjects": ["alice"], "token_credential": "cdn"}],
                },
            }
        )
        identity, held = settings.identity, {settings.identity.grants[0].source: HeldToken(token.secret)}

        def clock():
            return now

        async with FastlyClient(settings.api) as client:
            remote = RemoteCallers(settings, Identities(identity, client, clock), clock, from_bearer=False)
            callers = sign_in.SignInCallers(identity, held, None, remote, client, clock, "")
            async with callers.running():
                withdrawn = provider.key_id
                assert [finding.ok for finding in callers.findings] == [True, True]
                assert withdrawn in callers.provider_keys

                token.revoke()
                now += identity.cache_seconds + 1
                provider.stop()
                provider.replace_key()
                provider.start()

                await until(lambda: provider.key_id in callers.provider_keys and not callers.findings[0].ok)
                assert withdrawn not in callers.provider_keys
                assert "revoked" in callers.findings[0].detail
