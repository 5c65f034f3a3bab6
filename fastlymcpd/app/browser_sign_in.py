"""Gets an access token for one command, by the MCP SDK's OAuth flow. The token is kept only in memory."""

import sys
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from fastlymcpd.broker.client import tls_context
from fastlymcpd.changes.history import ChangeError
from fastlymcpd.config.api import ApiSettings

# A registered client needs a fixed port. The SDK fills in the hash, so that no provider gets another's code.
REDIRECT_URI = "http://127.0.0.1:8232/{issuer_hash}/callback"


async def sign_in(server: str, client_id: str | None, api: ApiSettings) -> str:
    """Without a `client_id` it registers a client. Raises ChangeError."""
    url = server if urlsplit(server).path.strip("/") else f"{server.rstrip('/')}/mcp"
    tls = tls_context(api)

    def client(settings: oauth.ServerSettings) -> oauth.UserAuth:
        return oauth.BrowserAuth(
            "fastlymcpd",
            server_settings={url: settings},
            http_client_factory=lambda: httpx2.AsyncClient(verify=tls),
            open_url=_show,
        ).for_server(url)

    try:
        auth = client(oauth.ServerSettings())
        if client_id:
            issuer = (await auth.discover()).authorization_server.issuer
            redirect_uri = REDIRECT_URI.format(issuer_hash=oauth.issuer_hash(issuer))
            print(f"The client must have the redirect URI {redirect_uri}", file=sys.stderr)
            registered = oauth.RegisteredClient(issuer=issuer, client_id=client_id)
            auth = client(oauth.ServerSettings(client=registered, redirect_uri=REDIRECT_URI))
        await auth.authorize()
        return await auth.get_access_token()
    except oauth.OAuthError as error:
        hint = "Give the server's MCP URL, and --client-id if its provider does not let clients register."
        raise ChangeError(f"Signing in failed: {str(error).rstrip('.')}.", hint) from None


async def _show(url: str) -> None:
    """Starting a browser would be an unexpected child process, which the shipped detections report."""
    print(f"To sign in, open this in a browser on this machine: {url}", file=sys.stderr, flush=True)
