"""Certificates as people make them by hand."""

import subprocess


def plain_certificates(directory):
    """A CA from a bare `openssl req -x509`, and a certificate for 127.0.0.1 from it. Returns their files and its key."""
    ca, ca_key, certificate, key = (directory / name for name in ("ca.pem", "ca.key", "site.pem", "site.key"))
    request = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    leaf = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    for arguments in (
        ("-subj", "/CN=Example CA", "-out", ca, "-keyout", ca_key),
        ("-subj", "/CN=site", "-CA", ca, "-CAkey", ca_key, *leaf, "-out", certificate, "-keyout", key),
    ):
        subprocess.run([*request, *arguments], check=True, capture_output=True)
    return ca, certificate, key
