"""A file or a variable gives a ConfigError, or settings that survive the handover to a listener and that it can use."""

import os
from ipaddress import ip_address
from pathlib import Path

from yarl import URL

from fastlymcpd.auth.address import Proxies
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.load import load_settings
from fastlymcpd.config.settings import Settings

_KEYS = [f"{name}.{key}" for name, section in Settings() for key in type(section).model_fields]

SEEDS = [
    b'[api]\nurl = "http://127.0.0.1:1"\nrealtime_url = "https://[::1]:8/"\nca_file = "~/ca"\nmax_calls = 5',
    b'[http]\nallow_hosts = ["a.example:1", "::1"]\nallow_origins = ["https://a.example:443"]\npath = "/a/b"',
    b'[http]\ntrusted_proxies = ["10.0.0.0/8", "::ffff:10.0.0.0/104"]\nsocket_mode = "0660"\nidle_seconds = 1.5',
    b'[policy]\nallow = ["ServiceApi.*"]\n[[policy.rules]]\ntokens = ["t"]\ndeny = ["*.delete*"]\nservices = ["s"]',
    b'supervisor.blocked_addresses = ["192.0.2.0/24"]\nhardening.require = ["seccomp"]\nresults.directory = "off"',
    b'audit = { sink = "file", file = "/a" }\nsecrets.tweak = "t"\nidentity.allowed_customers = ["c"]',
    *(f"FASTLYMCPD_{key.replace('.', '_').upper()}=1".encode() for key in _KEYS),
    b"FASTLYMCPD_API_URL=http://localhost:1",
    b"FASTLYMCPD_HTTP_TRUSTED_PROXIES=10.0.0.0/8,::1",
]
WORDS = [key.partition(".")[2].encode() for key in _KEYS]
WORDS += [b"true", b"nan", b"1e999", b"9" * 400, b"1979-05-27", b"\\u0000", b"\\n", b"[[", b"{}", b"~", b"%", b"\xff"]
WORDS += [b"0x" + b"f" * 4000, b"[::1]", b"..", b"\\\\", b" ", "é".encode()]

_FILE = os.memfd_create("config.toml")


def check(data):
    """The input is a variable if it starts as one does, and otherwise the file."""
    environ = {}
    if data.startswith(b"FASTLY"):
        name, _, value = os.fsdecode(data.replace(b"\0", b"")).partition("=")
        environ, data = {name: value}, b""
    os.ftruncate(_FILE, 0)
    os.pwrite(_FILE, data, 0)
    try:
        settings = load_settings(Path(f"/proc/self/fd/{_FILE}"), environ)
        Policy(settings.policy, load_catalog())
    except ConfigError as error:
        assert str(error)
        return False
    assert Settings.model_validate_json(settings.model_dump_json(exclude_unset=True)) == settings
    Proxies(settings.http.trusted_proxies)
    for url in map(URL, (settings.api.url, settings.api.realtime_url)):
        assert url.scheme == "https" or url.host == "localhost" or ip_address(url.host).is_loopback
    return True
