"""The HTTP client, against real servers: the stand-in with and without TLS, and a CONNECT proxy."""

import asyncio
import base64
import contextlib
import gzip
import ssl
import tracemalloc

import aiohttp
import pytest
import trustme

from fastlymcpd.broker.client import FastlyClient, ResponseTooLarge, TransportError
from fastlymcpd.broker.request.call import Request
from fastlymcpd.catalog.model import Origin
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.base import ConfigError
from tests.support.certificates import plain_certificates
from tests.support.fastly import ALWAYS, Reply, Reset, Stall, StandIn, redirect

TOKEN = "a-test-token"


def client_for(server, **settings):
    return FastlyClient(ApiSettings(url=server.url, realtime_url=server.url, **settings))


async def send(client, verb="GET", target="/x", token=TOKEN, **limits):
    request = Request(verb, Origin.API, target, {}, None)
    return await client.send(request, token, **{"timeout_seconds": 60, "max_bytes": 1_000_000} | limits)


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in ("https_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
async def client(fastly):
    async with client_for(fastly) as client:
        yield client


@pytest.fixture
def secure(tmp_path):
    """A stand-in whose certificate comes from the private CA in `.ca_file`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with StandIn(ssl=context) as server:
        server.ca_file = tmp_path / "ca.pem"
        authority.cert_pem.write_to_path(server.ca_file)
        server.script(Reply(200, "ok"), times=ALWAYS)
        yield server


class Proxy:
    """Tunnels to loopback, and keeps the head of each request and all that passes."""

    def __init__(self):
        self.heads, self.passed, self.status = [], b"", 200

    async def serve(self, reader, writer):
        with contextlib.closing(writer):
            self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(f"HTTP/1.1 {self.status} Status\r\n\r\n".encode())
            if self.status == 200:
                back, out = await asyncio.open_connection("127.0.0.1", int(head.split()[1].rpartition(":")[2]))
                await asyncio.gather(self._pipe(reader, out), self._pipe(back, writer))

    async def _pipe(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                self.passed += data
                writer.write(data)


@pytest.fixture
async def proxy(monkeypatch):
    proxy = Proxy()
    with contextlib.closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0)) as server:
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://ops:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield proxy


@pytest.mark.parametrize("target", ["/purge//k", "/a/../b/./c", "/item/%2Fa%7e%41", "/p?a=%20+b&c=%5B%5D&d"])
async def test_a_target_is_sent_exactly_as_encoded(fastly, client, target):
    await send(client, target=target)
    assert [(request.target, request.token) for request in fastly.requests] == [(target, TOKEN)]


async def test_callers_share_a_connection_but_no_cookie(fastly):
    fastly.script(Reply(200, {}, {"Set-Cookie": "session=1"}), times=ALWAYS)
    url = fastly.url.replace("127.0.0.1", "localhost")  # no jar keeps the cookies of an address
    async with FastlyClient(ApiSettings(url=url, realtime_url=url)) as client:
        for token in ("first", "second", "third"):
            await send(client, token=token)
    assert len({request.client_port for request in fastly.requests}) == 1
    assert [request.headers.get("Cookie") for request in fastly.requests] == [None] * 3


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_no_redirect_is_followed(fastly, client, status):
    fastly.script(redirect(f"{fastly.url}/elsewhere", status))
    assert (await send(client)).status == status
    assert len(fastly.requests) == 1


@pytest.mark.parametrize("verb", ["GET", "PUT", "DELETE"])
async def test_aiohttp_alone_resends_on_a_dropped_connection_and_this_client_does_not(fastly, client, verb):
    async with aiohttp.ClientSession() as plain:
        await (await plain.get(f"{fastly.url}/warm")).read()
        fastly.script(Reset(), path="/plain")
        await (await plain.request(verb, f"{fastly.url}/plain")).read()
    assert len(fastly.received(path="/plain")) == 2

    await send(client, target="/warm")
    fastly.script(Reset(), path="/ours")
    with pytest.raises(TransportError):
        await send(client, verb, "/ours")
    [ours] = fastly.received(path="/ours")
    assert ours.client_port == fastly.received(path="/warm")[-1].client_port


async def test_on_sent_tells_a_request_that_left_from_one_that_did_not(fastly, client):
    sent = []
    fastly.script(Reset())
    with pytest.raises(TransportError, match="dropped"):
        await send(client, "POST", on_sent=lambda: sent.append("reset"))
    fastly.stop()
    with pytest.raises(TransportError, match="no connection"):
        await send(client, "POST", on_sent=lambda: sent.append("refused"))
    assert sent == ["reset"]


async def test_a_stalled_request_times_out(fastly, client):
    fastly.script(Stall())
    with pytest.raises(TransportError, match="in time"):
        await send(client, timeout_seconds=0.05)


@pytest.mark.parametrize("compressed", [False, True])
async def test_the_cap_is_exact(fastly, client, compressed):
    fastly.script(Reply(200, b"x" * 5000, gzip=compressed), times=2)
    assert len((await send(client, max_bytes=5000)).body) == 5000
    with pytest.raises(ResponseTooLarge):
        await send(client, max_bytes=4999)


async def test_a_compression_bomb_is_not_inflated(fastly, client):
    bomb = gzip.compress(bytes(64 * 2**20))
    fastly.script(Reply(200, bomb, {"Content-Encoding": "gzip"}))
    tracemalloc.start()
    try:
        with pytest.raises(ResponseTooLarge):
            await send(client)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(bomb) < 1_000_000
    assert peak < 8 * 2**20


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
async def test_a_body_that_does_not_decode_is_a_transport_error(fastly, client, encoding):
    fastly.script(Reply(200, b"not compressed", {"Content-Encoding": encoding}))
    with pytest.raises(TransportError):
        await send(client)


async def test_a_token_can_not_add_a_header(fastly, client):
    with pytest.raises(TransportError, match="token"):
        await send(client, token="a\r\nX-Other: b")
    assert not fastly.requests


async def test_a_private_ca_is_trusted_only_when_it_is_configured(secure):
    async with client_for(secure) as client:
        with pytest.raises(TransportError, match=r"unable to get local issuer certificate .*api\.ca_file") as raised:
            await send(client)
    assert not raised.value.transient
    assert not secure.requests
    async with client_for(secure, ca_file=secure.ca_file) as client:
        assert (await send(client)).body == b"ok"


@pytest.mark.parametrize("trusted_by", ["api.ca_file", "the host"])
async def test_a_ca_from_plain_openssl_is_trusted_with_the_defaults_of_python_3_13(tmp_path, monkeypatch, trusted_by):
    ca_file, certificate, key = plain_certificates(tmp_path)
    ordinary = ssl.create_default_context

    def strict(*args, **options):
        context = ordinary(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    serving = ordinary(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(certificate, key)
    monkeypatch.setattr(ssl, "create_default_context", strict)
    if trusted_by == "the host":
        monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    with StandIn(ssl=serving) as server:
        server.script(Reply(200, "ok"))
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection("127.0.0.1", int(server.url.rpartition(":")[2]), ssl=strict(cafile=ca_file))
        async with client_for(server, ca_file=ca_file if trusted_by == "api.ca_file" else None) as client:
            assert (await send(client)).body == b"ok"


async def test_a_tls_failure_gives_openssls_reason(fastly, tmp_path):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("other.example.com").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandIn(ssl=serving) as misnamed:
        for url, reason in ((misnamed.url, "IP address mismatch.*1'$"), (fastly.url, "TLS failed: [A-Z_]+$")):
            settings = ApiSettings(url=url.replace("http:", "https:"), ca_file=tmp_path / "ca.pem")
            async with FastlyClient(settings) as client:
                with pytest.raises(TransportError, match=reason):
                    await send(client)


async def test_upstreams_variable_names_a_private_ca_too(secure, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(secure.ca_file))
    async with client_for(secure) as client:
        assert (await send(client)).body == b"ok"


async def test_the_hosts_store_still_counts_beside_a_private_ca(secure, tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.ca_file))
    async with client_for(secure, ca_file=tmp_path / "other.pem") as client:
        assert (await send(client)).body == b"ok"


@pytest.mark.parametrize("name", ["missing.pem", "junk.pem"])
def test_an_unusable_ca_file_is_a_config_error(fastly, tmp_path, name):
    (tmp_path / "junk.pem").write_text("junk")
    with pytest.raises(ConfigError, match=r"api\.ca_file"):
        client_for(fastly, ca_file=tmp_path / name)


async def test_https_goes_through_the_proxy_which_never_sees_the_token(secure, proxy):
    async with client_for(secure, ca_file=secure.ca_file) as client:
        assert [(await send(client)).body for _ in range(2)] == [b"ok"] * 2
    [head] = proxy.heads
    assert head.startswith(f"CONNECT {secure.url.removeprefix('https://')} ")
    assert base64.b64encode(b"ops:hunter2").decode() in head
    assert proxy.passed
    assert TOKEN.encode() not in head.encode() + proxy.passed
    assert "Proxy-Authorization" not in secure.requests[0].headers


async def test_a_proxy_that_refuses_is_reported_without_its_password(secure, proxy):
    proxy.status = 407
    async with client_for(secure, ca_file=secure.ca_file) as client:
        with pytest.raises(TransportError, match=r"^the proxy answered 407$"):
            await send(client, "POST", on_sent=pytest.fail)


@pytest.mark.parametrize("no_proxy", ["*", "example.com, 127.0.0.1"])
async def test_no_proxy_is_honoured(secure, proxy, monkeypatch, no_proxy):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    async with client_for(secure, ca_file=secure.ca_file) as client:
        assert (await send(client)).body == b"ok"
    assert not proxy.heads


async def test_plain_http_is_never_proxied_and_netrc_is_never_read(fastly, proxy, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    async with client_for(fastly) as client:
        await send(client)
    assert not proxy.heads
    assert "Authorization" not in fastly.requests[0].headers


@pytest.mark.parametrize("url", ["socks5://ops:hunter2@127.0.0.1:1", "http://ops:hunter2@127.0.0.1:port", "http://"])
def test_an_unusable_proxy_is_a_config_error(secure, monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(ConfigError, match="HTTPS_PROXY") as raised:
        client_for(secure)
    assert "hunter2" not in str(raised.value)
