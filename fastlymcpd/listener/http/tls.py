"""TLS for the listener, from PEM text, since only root can read the key's file."""

import logging
import os
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.base import KIB, ConfigError
from fastlymcpd.config.tls import TlsFiles
from fastlymcpd.linux import libc

log = logging.getLogger(__name__)

# Each connection gets a buffer of this size as it is accepted. At asyncio's 256 KiB, silent clients could take 1 GiB.
SSLProtocol.max_size = 32 * KIB


def server_context(files: TlsFiles) -> ssl.SSLContext:
    """Raises ConfigError."""
    _check_key(files.key)
    own, *_ = _certificates(files.certificate, "tls_cert_file")
    if own.not_valid_after_utc < datetime.now(UTC):
        log.warning("the certificate in http.tls_cert_file expired on %s", own.not_valid_after_utc.date())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    try:
        # The ssl module loads only files, so it gets files that are never on a disk.
        with _in_memory(files.certificate) as certificate, _in_memory(files.key) as key:
            context.load_cert_chain(certificate, key)
        if files.client_ca is not None:
            _certificates(files.client_ca, "tls_client_ca_file")
            with _in_memory(files.client_ca) as client_ca:
                context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise ConfigError(
            f"http.tls_cert_file and http.tls_key_file can't be used: {error.reason}. The key must be that of the "
            "first certificate in the file."
        ) from None
    return context


def handshake_refusal(error: ssl.SSLError) -> Refusal:
    """For the audit trail only. The client can't be answered."""
    if isinstance(error, ssl.SSLCertVerificationError) or error.reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE":
        return Refusal(Category.CLIENT_CERTIFICATE, "The client's certificate is missing or not trusted.")
    return Refusal(Category.TLS_HANDSHAKE, "The TLS handshake failed.")


def _check_key(text: str) -> None:
    """OpenSSL would ask for a passphrase on the terminal, and says only "PEM lib" of any other mistake."""
    try:
        load_pem_private_key(text.encode(), password=None, unsafe_skip_rsa_key_validation=True)
    except TypeError:
        raise ConfigError("http.tls_key_file has a passphrase. `openssl pkey` writes the key without one.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError("http.tls_key_file must hold a private key in PEM form.") from None


def _certificates(text: str, setting: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        raise ConfigError(f"http.{setting} must hold certificates in PEM form.") from None


@contextmanager
def _in_memory(text: str) -> Iterator[Path]:
    with os.fdopen(libc.memfd_create("tls"), "wb", buffering=0) as file:
        file.write(text.encode())
        yield Path(f"/proc/self/fd/{file.fileno()}")
