"""Certificates for tests of TLS."""

import ssl
import subprocess

import trustme


def plain_certificates(directory):
    """A CA from a bare `openssl req -x509`, a certificate for 127.0.0.1 from it, and that certificate's key."""
    ca, ca_key, certificate, key = (directory / name for name in ("ca.pem", "ca.key", "site.pem", "site.key"))
    request = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    leaf = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    for arguments in (
        ("-subj", "/CN=Example CA", "-out", ca, "-keyout", ca_key),
        ("-subj", "/CN=site", "-CA", ca, "-CAkey", ca_key, *leaf, "-out", certificate, "-keyout", key),
    ):
        subprocess.run([*request, *arguments], check=True, capture_output=True)
    return ca, certificate, key


class Authority(trustme.CA):
    """A CA that has certified 127.0.0.1, with the files in `directory`. `config` is an [http] table that uses them."""

    def __init__(self, directory):
        super().__init__()
        self.ca_file, self.cert_file, self.key_file = (directory / f"{name}.pem" for name in ("ca", "cert", "key"))
        self.config = f'[http]\ntls_cert_file = "{self.cert_file}"\ntls_key_file = "{self.key_file}"\n'
        self.cert_pem.write_to_path(self.ca_file)
        self.renew()

    def renew(self):
        issued = self.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(self.cert_file)
        issued.private_key_pem.write_to_path(self.key_file)
        self.key_file.chmod(0o600)

    def client(self, issuer=None):
        """A client's context that trusts this CA, with a certificate of its own if there is an `issuer`."""
        context = ssl.create_default_context(cafile=self.ca_file)
        if issuer:
            issuer.issue_cert("client.example.com").configure_cert(context)
        return context
