import codecs
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.config.base import ConfigError, UsageError
from fastlymcpd.config.load import load_settings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override

CLEAN = '# Ours\n[http]\nport = 9000\nallow_hosts = ["mcp.example.com"]\n\n[policy]\nread_only = true\n'
KEYS = [f"{name}.{key}" for name, section in Settings() for key in type(section).model_fields]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "config.toml"

    def load(text="", environ=None, *flags):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path, environ or {}, flags)

    return load


def test_each_source_wins_over_the_one_before(load):
    upstream, ours, flag = (
        {"FASTLY_MCP_HTTP_PORT": "1"},
        {"FASTLYMCPD_HTTP_PORT": "2"},
        Override("http.port", "3", "--p"),
    )
    ports = [load(), load(CLEAN), load(CLEAN, upstream), load(CLEAN, upstream | ours), load(CLEAN, ours, flag)]
    assert [settings.http.port for settings in ports] == [8231, 9000, 1, 2, 3]
    assert ports[-1].http.allow_hosts == ["mcp.example.com"]


def test_variables_are_typed_by_their_setting(load):
    environ = {
        "FASTLYMCPD_POLICY_READ_ONLY": "Yes",
        "FASTLYMCPD_SANDBOX_TIMEOUT_SECONDS": "2.5",
        "FASTLYMCPD_ADMISSION_MAX_EXECUTIONS": "3",
        "FASTLYMCPD_HARDENING_REQUIRE": "seccomp, landlock",
        "FASTLYMCPD_SECRETS_TWEAK": "123",
        "FASTLYMCPD_PORT": "tcp://set-by-kubernetes",
    }
    settings = load("", environ)
    assert (settings.policy.read_only, settings.sandbox.timeout_seconds, settings.secrets.tweak) == (True, 2.5, "123")
    assert (settings.admission.max_executions, settings.hardening.require) == (3, ["seccomp", "landlock"])


def test_a_list_that_has_no_default_can_be_given_in_a_variable(load):
    policy = load("", {"FASTLYMCPD_POLICY_ALLOW": "PurgeApi.*, *.list*", "FASTLYMCPD_POLICY_SERVICES": "a"}).policy
    assert (policy.allow, policy.services) == (("PurgeApi.*", "*.list*"), ("a",))
    with pytest.raises(ConfigError, match="an empty list"):
        load("", {"FASTLYMCPD_POLICY_SERVICES": " , "})


def test_origins_from_the_variable_and_the_flag_add_up(load):
    flag = Override("http.allow_origins", ["https://c.example"], "--http-allow-origin")
    settings = load("", {"FASTLY_MCP_HTTP_ALLOW_ORIGIN": "https://a.example,https://b.example"}, flag)
    assert len(settings.http.allow_origins) == 3


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", " \t\n").encode(),
        CLEAN.strip().encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN) != load()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[http]\nprot = 1", "http.prot: unknown key; the nearest valid one is http.port"),
        ("[htpp]\nport = 1", "htpp: unknown key; the nearest valid one is http"),
        ("read_only = true", "the nearest valid one is policy.read_only"),
        ("http-port = 1", "the nearest valid one is http.port"),
        ("[http]\nread-only = true", "the nearest valid one is policy.read_only"),
        ("[[policy.rules]]\ntokens = ['a']\ndney = []", "policy.rules[0].dney: unknown key; the nearest valid one is"),
        ("[policy]\nread_only = 'no'", "policy.read_only: must be true or false"),
        ("[http]\nport = 70000", "http.port: must be less than or equal to 65535"),
        ("[http]\nport = true", "http.port: must be a whole number"),
        ("[hardening]\nrequire = ['secomp']", "hardening.require[0]: must be 'vm_context', "),
        ("[api]\nurl = 'http://api.example.com'", "loopback only"),
        ("[api]\nurl = 'https://api.example.com/v1'", "no user, path or query"),
        *(
            (f"[api]\nurl = '{url}'", "api.url: must")
            for url in ("http://x[::1]", "http://[::1]x", "https://a b", "https://a\\b", "https://a..b", "https://%")
        ),
        ('[sandbox]\nnode = "a\\u0000"', "sandbox.node: must be UTF-8 text"),
        ("[api]\nmax_calls = 0x" + "f" * 20, "api.max_calls: must be at most"),
        ("[http]\nidle_seconds = 1e300", "http.idle_seconds: must be at most"),
        ("[api]\ntoken_file = ''", "api.token_file: must be a path"),
        ("[policy]\ndeny = '*.delete*'", "policy.deny: must be a list"),
        ("http = 1", "http: must be a table"),
        ("[http]\nport = ", "line 2"),
        ("[http]\nhost = \u201ca\u201d\n", "straight quotes"),
        (b"\n# caf\xe9", "not UTF-8 at line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(load, text, words):
    with pytest.raises(ConfigError, match=r"config\.toml") as mistake:
        load(text)
    assert words in str(mistake.value)


def test_a_mistake_is_blamed_on_its_source_and_never_quoted(load):
    with pytest.raises(ConfigError) as mistakes:
        load("[api]\ntoken = 'private'", {"FASTLYMCPD_HTTP_PORT": "private", "FASTLYMCPD_HTTP_PROT": "1"})
    lines = str(mistakes.value).splitlines()
    assert len(lines) == 3
    assert "FASTLYMCPD_HTTP_PORT: http.port: must be a whole number" in lines
    assert "private" not in str(mistakes.value)
    with pytest.raises(UsageError, match="--http-port"):
        load("", {}, Override("http.port", "80a", "--http-port"))


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        load_settings(None, {"FASTLYMCPD_CONFIG": str(tmp_path / "absent.toml")})


toml_values = st.sampled_from(
    ["1", "-1", "1e999", "nan", "true", "''", "'~nobody-at-all/x'", "[]", "[[]]", "['/']", "{}"]
)


@given(st.dictionaries(st.sampled_from(KEYS), toml_values | st.text().map(repr), max_size=3), st.binary(max_size=3))
def test_any_file_gives_settings_that_survive_a_handover_or_a_config_error(load, values, junk):
    text = "".join(f"{key} = {value}\n" for key, value in values.items()).encode()
    for content in (text, text + junk):
        with suppress(ConfigError):
            settings = load(content)
            assert Settings.model_validate_json(settings.model_dump_json(exclude_unset=True)) == settings


@given(st.sampled_from(KEYS), st.text() | st.from_regex(r"-?[0-9.]{1,30}", fullmatch=True))
def test_any_variable_gives_settings_or_an_error_that_names_it(load, key, value):
    variable = "FASTLYMCPD_" + key.replace(".", "_").upper()
    try:
        load("", {variable: value})
    except ConfigError as error:
        assert variable in str(error)


@pytest.mark.parametrize("key", ["READ_ONLY", "DENY"])
def test_a_policy_variable_without_its_section_is_not_ignored(key):
    with pytest.raises(ConfigError, match=f"use FASTLYMCPD_POLICY_{key}"):
        load_settings(None, {f"FASTLYMCPD_{key}": "1"})


@pytest.mark.parametrize("key", KEYS)
def test_no_setting_takes_a_byte_that_is_not_utf8(load, key):
    variable = "FASTLYMCPD_" + key.replace(".", "_").upper()
    with pytest.raises(ConfigError, match=variable):
        load("", {variable: "a\udcff"})


def service_variables(service):
    """What Kubernetes gives a pod for a service with a named TCP port and a UDP port."""
    name = service.upper().replace("-", "_")
    variables = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80", "SERVICE_PORT_WEB_UI": "80"}
    variables["PORT"] = "tcp://10.0.0.1:80"
    for port, protocol in (("80", "tcp"), ("53", "udp")):
        parts = {"": f"{protocol}://10.0.0.1:{port}", "_PROTO": protocol, "_PORT": port, "_ADDR": "10.0.0.1"}
        variables |= {f"PORT_{port}_{protocol.upper()}{suffix}": value for suffix, value in parts.items()}
    return {f"{name}_{suffix}": value for suffix, value in variables.items()}


def test_kubernetes_service_variables_change_nothing(load):
    services = ["fastlymcpd", "fastly-mcp-http", "fastlymcpd-api-canary"]
    services += [f"fastlymcpd-{section}" for section in Settings.model_fields]
    for service in services:
        assert load(CLEAN, service_variables(service)) == load(CLEAN)
    assert load("", service_variables("fastlymcpd-metrics") | {"FASTLYMCPD_METRICS_PORT": "9"}).metrics.port == 9
