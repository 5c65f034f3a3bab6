"""npm's oidc-provider as a process, and a person's browser for it.

with Provider({"alice": ["cdn"]}) as provider:      # people's groups; any other login has none
    provider.sign_in("alice", resource)             # an access token, by the authorization code flow
    provider.sign("alice", resource, exp=1)         # one that it would never issue, under its own key
"""

import base64
import hashlib
import json
import re
import secrets
import subprocess
import time
from pathlib import Path

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CALLBACK = "http://127.0.0.1/callback"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Provider:
    """`tls` is an Authority from certificates.py."""

    def __init__(self, groups=None, tls=None):
        self._groups, self._port = groups or {}, 0
        self._tls = tls and {"cert": tls.cert_file.read_text(), "key": tls.key_file.read_text()}
        self.replace_key()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def replace_key(self):
        """It takes effect at the next start."""
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), secrets.token_hex(4)

    def start(self):
        """A second start is on the same port."""
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key, as_dict=True) | {"kid": self.key_id}
        del key["key_ops"]
        command = ["node", Path(__file__).with_name("oidc_provider.mjs")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        settings = {"port": self._port, "keys": [key], "groups": self._groups, "tls": self._tls}
        print(json.dumps(settings), file=self._process.stdin, flush=True)
        self.issuer = next(line for line in self._process.stdout if line.startswith("http")).strip()
        self._port = httpx2.URL(self.issuer).port
        return self

    def stop(self):
        if self._process.returncode is None:
            self._process.communicate()

    def sign(self, login, resource, *, key=None, algorithm="RS256", key_id=None, **claims):
        """A claim set to None is left out."""
        usual = {"iss": self.issuer, "aud": resource, "sub": login, "exp": int(time.time()) + 3600, "scope": "fastly"}
        claims = usual | {"groups": self._groups.get(login, [])} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
        signer = None if algorithm == "none" else key or self.key
        return jwt.PyJWS().encode(payload, signer, algorithm, {"kid": key_id or self.key_id})

    def sign_in(self, login, resource):
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        client = {"client_id": "tests", "redirect_uri": CALLBACK, "resource": resource}
        asked = {"response_type": "code", "scope": "fastly", "code_challenge_method": "S256"}
        back = self.browse(
            httpx2.URL(f"{self.issuer}/auth", params=client | asked | {"code_challenge": challenge}), login
        )
        form = client | {"grant_type": "authorization_code", "code": back.params["code"], "code_verifier": verifier}
        return httpx2.post(f"{self.issuer}/token", data=form, timeout=60).json()["access_token"]

    def browse(self, url, login):
        """Logs in and consents. Gives the URL with which the provider sends the browser back to the client."""
        with httpx2.Client(timeout=60) as browser:
            response = browser.get(url)
            while True:
                if not response.is_redirect:
                    prompt = re.search(r'name="prompt" value="(\w+)"', response.text)
                    assert prompt, response.text
                    response = browser.post(response.url, data={"prompt": prompt[1], "login": login, "password": "-"})
                elif str(following := response.next_request.url).startswith(f"{self.issuer}/"):
                    response = browser.get(following)
                else:
                    return following
