import pytest
from pydantic import ValidationError

from fastlymcpd.config.settings import Settings


@pytest.mark.parametrize(
    ("table", "key", "value", "advice"),
    [
        *(("http", "path", path, "plain path") for path in ("mcp", "/a/../mcp", "/mcp?x", "/a//b", "/%41", "")),
        ("http", "path", "/healthz", "health check"),
        *(("http", "allow_hosts", [host], "name or an address") for host in ("*", "https://a.example", "a:99999", "")),
        *(
            ("http", "allow_origins", [o], "scheme and a host")
            for o in ("*", "a.example", "https://*.a", "https://a/b")
        ),
        *(("http", "trusted_proxies", [proxy], "IP address") for proxy in ("proxy.example", "10.0.0.0/33", "")),
        ("http", "socket_mode", "rw", "octal"),
        ("identity", "allowed_customers", ["a b"], "customer id"),
        ("identity", "cache_seconds", 61, "60"),
    ],
)
def test_a_bad_setting_is_explained(table, key, value, advice):
    with pytest.raises(ValidationError, match=advice):
        Settings.model_validate({table: {key: value}})


def test_origins_are_spelled_as_browsers_send_them():
    given = ["HTTPS://App.Example:443/", "http://a.example:80", "http://a.example:8080", "vscode-file://vscode-app"]
    origins = Settings.model_validate({"http": {"allow_origins": given}}).http.allow_origins
    assert origins == ["https://app.example", "http://a.example", "http://a.example:8080", "vscode-file://vscode-app"]
