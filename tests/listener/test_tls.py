"""TLS in the listener, with real handshakes."""

import socket
import ssl
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from http.client import HTTPException

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.listener.http.tls import server_context
from tests.support.certificates import Authority
from tests.support.server import Endpoint, Server, rpc, tool_call
from tests.support.waiting import wait_until

CLOSED = (OSError, HTTPException)
MAX_CONNECTIONS = 8


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def server(api, authority):
    config = f'{authority.config}tls_client_ca_file = "{authority.ca_file}"\nmax_connections = {MAX_CONNECTIONS}\n'
    with Server(api, config=f"{config}header_seconds = 3600", tls=authority.client(authority)) as server:
        yield server
        # A handshake that never ends must not hold up a second signal.
        with socket.create_connection(("127.0.0.1", server.port)):
            assert server.request("GET", "/healthz").status == 200
            server.process.terminate()
            wait_until(lambda: "draining" in server.stderr)
            server.stop()
        assert server.records("internal_error") == []
        assert "error: " not in server.stderr


def test_it_serves_json_and_streams_over_tls(server, token):
    assert server.url.startswith("https://127.0.0.1:")
    assert server.execute(token, "return 'x'.repeat(90_000)").data["result"] == "x" * 90_000
    streamed = server.post(token, tool_call("execute", code="return 1", meta={"progressToken": 1}))
    assert (streamed.headers.get_content_type(), "result" in streamed.json) == ("text/event-stream", True)


def test_a_client_needs_a_certificate_from_the_configured_ca_and_still_a_token(server, authority, token):
    for count, issuer in enumerate((None, trustme.CA()), 1):
        with pytest.raises(CLOSED):
            Endpoint(server.url, authority.client(issuer)).post(token, rpc("ping"))
        rejected = server.wait_for("request_rejected", category="client_certificate_rejected", count=count)
        assert rejected[-1]["sourceIp"] == "127.0.0.1"
    assert [server.post(each, rpc("ping")).status for each in (token, None)] == [200, 401]


def test_without_a_client_ca_no_certificate_is_asked_for(authority):
    settings = HttpSettings(tls_cert_file=authority.cert_file, tls_key_file=authority.key_file)
    assert server_context(read_tls_files(settings)).verify_mode == ssl.CERT_NONE


def test_plain_http_is_not_served_and_is_audited(server, token):
    with pytest.raises(CLOSED):
        Endpoint(server.url.replace("https:", "http:")).post(token, rpc("ping"))
    server.wait_for("request_rejected", category="tls_handshake_failed")
    assert server.records("mcp_request", tokenId=token.id) == []


def test_a_malformed_request_is_answered(server):
    with closing(server.connect()) as connection:
        connection.sock.sendall(b"GET / HTTP/1.1\r\n" + b"X: %b\r\n" % (b"y" * 8000) * 12)
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 431")


def test_stalled_handshakes_do_not_keep_others_out(server, token):
    with ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        stalled = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(3 * MAX_CONNECTIONS)]
        assert server.post(token, rpc("ping")).status == 200
        assert stalled[0].recv(1) == b""


def load(directory, certificate, key, client_ca=None):
    files = {"tls_cert_file": certificate, "tls_key_file": key, "tls_client_ca_file": client_ca}
    for name, content in files.items():
        (directory / name).write_bytes(content or b"")
    named = {name: directory / name for name, content in files.items() if content is not None}
    return server_context(read_tls_files(HttpSettings(**named)))


@pytest.mark.parametrize(
    "save",
    [
        lambda pem: pem.replace(b"\n", b"\r\n"),
        lambda pem: b"\xef\xbb\xbf" + pem.rstrip(),
        lambda pem: pem.decode().encode("utf-16"),
        lambda pem: "Bag Attributes\n    friendlyName: café\n".encode() + pem,
    ],
    ids=["CRLF", "BOM", "UTF-16", "exported"],
)
def test_files_load_however_they_were_saved(authority, tmp_path, save):
    files = (authority.cert_file, authority.key_file, authority.ca_file)
    assert load(tmp_path, *(save(file.read_bytes()) for file in files)).cert_store_stats()["x509_ca"] == 1


def test_each_mistake_in_the_files_is_named(authority, tmp_path):
    certificate, key = authority.cert_file.read_bytes(), authority.key_file.read_bytes()
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    )
    load(tmp_path, key + certificate, key + certificate)
    for files, message in (
        ((certificate, locked), "tls_key_file has a passphrase"),
        ((key, certificate), "tls_key_file must hold a private key"),
        ((b"", key), "tls_cert_file must hold certificates"),
        ((certificate, key, b""), "tls_client_ca_file must hold certificates"),
        ((certificate, trustme.CA().private_key_pem.bytes()), "KEY_VALUES_MISMATCH"),
    ):
        with pytest.raises(ConfigError, match=message):
            load(tmp_path, *files)


@pytest.mark.parametrize("name", ["tls_cert_file", "tls_key_file", "tls_client_ca_file"])
def test_half_of_the_settings_is_an_error_and_not_plain_http(name):
    with pytest.raises(ValueError, match="TLS needs both"):
        HttpSettings(**{name: "/a"})


def test_an_expired_certificate_and_a_readable_key_are_warned_of(tmp_path, caplog):
    pem = (
        trustme.CA().issue_cert("a", not_after=datetime(2020, 1, 2, tzinfo=UTC)).private_key_and_cert_chain_pem.bytes()
    )
    (tmp_path / "tls_key_file").touch()
    (tmp_path / "tls_key_file").chmod(0o644)
    load(tmp_path, pem, pem)
    assert "expired on 2020-01-02" in caplog.text
    assert "every user can read the TLS key" in caplog.text
