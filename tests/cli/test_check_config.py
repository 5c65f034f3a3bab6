"""check-config fails on what can't start, warns of what runs but not as meant, and shows what is in force."""

import logging
import os
import re
import tomllib
from pathlib import Path

import pytest

from fastlymcpd.app import config_check, unit
from fastlymcpd.auth.keys import key_hash, new_key
from fastlymcpd.cli import check_config
from fastlymcpd.cli.main import command_parser
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.load import load_config, load_settings
from fastlymcpd.config.settings import Settings
from tests.support.certificates import Authority
from tests.support.fastly import random_text

CHECKOUT = Path(__file__).parents[2]
RULE = "[[policy.rules]]\nread_only = true\n"


@pytest.fixture(autouse=True)
def units(tmp_path, monkeypatch):
    (tmp_path / "units/fastlymcpd.service.d").mkdir(parents=True)
    monkeypatch.setattr(unit, "UNIT_DIRECTORIES", (tmp_path / "units",))
    return tmp_path / "units"


@pytest.fixture
def check(tmp_path, capsys, caplog):
    """Gives what the command printed, and its warnings. Raises ConfigError where it would exit 78."""

    def run(text, *flags):
        (tmp_path / "config.toml").write_text(text)
        caplog.clear()
        args = command_parser("check-config").parse_args(["--config", str(tmp_path / "config.toml"), *flags])
        with caplog.at_level(logging.WARNING):
            assert check_config.run(args) == 0
        return capsys.readouterr().out, caplog.messages

    return run


@pytest.mark.parametrize(
    "text",
    [
        (CHECKOUT / "packaging/config.toml").read_text(),
        "audit.file = '/var/log/fastlymcpd/audit.jsonl'\nhttp.socket = '/run/fastlymcpd/mcp.sock'",
        "audit.file = '/dev/stdout'",
        "http.port = 0\nmetrics.port = 0",
        "http.host = '127.0.0.2'\nmetrics.port = 8231",
        "http.socket = '/run/fastlymcpd/mcp.sock'\nmetrics.port = 8231",
        f"{RULE}tokens = ['{random_text()}']\nservices = ['{random_text()}']\nsubjects = ['{random_text(32)}']",
    ],
    ids=range(7),
)
def test_a_sound_config_gets_no_warning(check, tmp_path, text):
    assert check(text) == (f"{tmp_path}/config.toml: ok\n", [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sandbox.node = '/no/such/node'", "config.toml: sandbox.node: /no/such/node was not found"),
        ("metrics.port = 8231", "config.toml: metrics.port: is 8231, and so is http.port"),
        ("http.allow_network = true\nhttp.port = 9\nmetrics.port = 9", "metrics.port: is 9"),
        ("http.host = 'localhost'\nmetrics.port = 8231", "metrics.port: is 8231"),
        ("audit.file = '/no/such/audit.jsonl'", "audit.file: the directory /no/such does not exist"),
        ("audit.file = '/var/log'", "audit.file: /var/log is a directory"),
        ("http.socket = '/no/such/mcp.sock'", "http.socket: the directory /no/such does not exist"),
    ],
)
def test_what_cannot_start_is_an_error(check, text, words):
    with pytest.raises(ConfigError, match=words):
        check(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("audit.file = '/var/log/audit.jsonl'", "audit.file: the packaged unit can't write"),
        ("audit.file = '/var/log/../audit.jsonl'", "audit.file: the packaged unit can't write"),
        ("sandbox.node = 'no-such-node'", "sandbox.node: no-such-node was not found"),
        (f"{RULE}tokens = ['TOKEN_ID']", "policy.rules[0].tokens[0]: is a placeholder"),
        (f"{RULE}users = ['a', '<user>']", "policy.rules[0].users[1]: is a placeholder"),
        (f"{RULE}keys = ['ci']", "policy.rules[0].keys[0]: is not a name in [identity.keys]"),
        ("[[identity.grants]]\nkeys = ['ci']\ntoken_credential = 'ci'", "identity.grants[0].keys[0]: is not a name"),
        ("approval.approvers = ['group:a', 'user:USER_ID']", "approval.approvers[1]: is a placeholder"),
        ("policy.services = ['your-service-id']", "policy.services[0]: is a placeholder"),
    ],
)
def test_what_may_run_is_a_warning(check, text, words):
    printed, warnings = check(text)
    assert printed.endswith("ok, but see the warnings\n")
    assert [words in each for each in warnings] == [True]


def test_a_warning_about_a_credential_counts_too(check, tmp_path):
    authority = Authority(tmp_path)
    assert check(authority.config)[0].endswith(": ok\n")
    authority.key_file.chmod(0o644)
    assert check(authority.config)[0].endswith(": ok, but see the warnings\n")


def test_the_guides_own_config_is_warned_of(check):
    text = re.search(r"```toml\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    (warning,) = check(text)[1]
    assert "identity.allowed_customers[0]: is a placeholder" in warning


@pytest.mark.parametrize("name", ["tokens", "customers", "users"])
def test_a_secret_in_place_of_an_id_is_warned_of_and_never_shown(check, name):
    for secret in (random_text(32), new_key()):
        printed, (warning,) = check(f"{RULE}{name} = ['{secret}']", "--dump")
        assert f"policy.rules[0].{name}[0]: looks like a secret" in warning
        assert secret not in printed + warning


@pytest.mark.parametrize(
    "key",
    [
        *("api.token_file", "http.auth_token_file", "http.tls_key_file", "secrets.key_file"),
        *("changes.key_file", "changes.password_file", "token_file", "token_credential"),
    ],
)
def test_a_secret_in_place_of_its_file_is_refused_and_never_shown(check, key):
    grant = "" if "." in key else "[[identity.grants]]\ngroups = ['a']\n"
    text = random_text(30)
    for secret in (f"aZ{text}", text.encode().hex(), f"{text}+/a=", f"-----BEGIN KEY-----\n{text}\n"):
        with pytest.raises(ConfigError, match=rf"{key}: (looks like the secret itself|must)") as refusal:
            check(f"{grant}{key} = '''{secret}'''", "--dump")
        assert secret[-20:] not in str(refusal.value)


def test_a_file_may_have_a_name_like_a_secret(check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / (name := f"aZ{random_text(30)}")).write_text(random_text(32))
    grant = "[[identity.grants]]\ngroups = ['a']\ntoken_credential = 'fastly-token-for-the-cdn-team-2027'"
    assert load_settings(None, {"FASTLYMCPD_API_TOKEN_FILE": name}).api.token_file == tmp_path / name
    assert (
        check(f"identity.oidc = {{ issuer = 'https://a.example', resource = 'https://b.example/mcp' }}\n{grant}")[1]
        == []
    )


def test_the_operators_units_count(check, units):
    (units / "fastlymcpd.service.d/a.conf").write_text("[Service]\nReadWritePaths=/a \\\n -/var/log\nLogsDirectory=b\n")
    assert check("audit.file = '/var/log/audit.jsonl'")[1] == check("audit.file = '/var/log/b/audit.jsonl'")[1] == []
    (units / "fastlymcpd.service.requires").mkdir()
    (units / "fastlymcpd.service.requires/fastlymcpd.socket").symlink_to("anywhere")
    assert "so is http.port" in check("metrics.port = 8231")[1][0]


def test_the_writable_directories_are_the_units():
    text = (CHECKOUT / "systemd/fastlymcpd.service").read_text()
    paths = re.search("^ReadWritePaths=(.*)", text, re.MULTILINE)[1].replace("-/", "/").split()
    paths.append("/run/" + re.search("^RuntimeDirectory=(.*)", text, re.MULTILINE)[1])
    assert list(map(Path, paths)) == list(unit.WRITABLE)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_the_service_user_cannot_reach_is_warned_of(tmp_path, monkeypatch):
    def warnings():
        found = config_check.check(load_config(config, {}), is_service=True)
        return [each.removeprefix(f"{config}: ").replace(str(tmp_path), "") for each in found]

    # pytest keeps its directories private, so stand at this one as at the root.
    stat = Path.stat
    monkeypatch.setattr(
        Path, "stat", lambda path, **flags: stat(tmp_path if path in tmp_path.parents else path, **flags)
    )
    monkeypatch.setattr(unit, "WRITABLE", (tmp_path,))
    monkeypatch.setattr(unit, "HIDDEN", (tmp_path / "home",))
    tmp_path.chmod(0o755)
    text = f"supervisor.user = 'nobody'\naudit.file = '{tmp_path}/audit'\nchanges.key_file = '{tmp_path}/home/key'"
    (config := tmp_path / "config.toml").write_text(text)
    config.chmod(0o600)
    (tmp_path / "audit").touch(0o600)
    audit, key, unreadable = warnings()
    assert audit.startswith("audit.file: the service user nobody can't write /audit.")
    assert key.startswith("changes.key_file: the packaged unit hides")
    assert unreadable.endswith("every reload will fail. Run: chmod a+r /config.toml")
    config.chmod(0o644)
    os.chown(tmp_path / "audit", 65534, -1)
    assert warnings() == [key]

    (tmp_path / "conf.d").mkdir(0o711)
    for names in ((), ("a.toml", "b.toml")):
        for name in names:
            (tmp_path / "conf.d" / name).touch(0o644)
        for mode in (0o700, 0o711):
            (tmp_path / "conf.d").chmod(mode)
            assert [each.partition("Run: ")[2] for each in warnings()[1:]] == ["chmod a+rx /conf.d"]
    (tmp_path / "conf.d").chmod(0o755)
    assert warnings() == [key]


def test_the_dump_gives_each_settings_origin_and_reads_back_the_same(check, tmp_path, monkeypatch):
    (tmp_path / "conf.d").mkdir()
    (drop_in := tmp_path / "conf.d/10-a.toml").write_text(f"http.port = 2\n{RULE}tokens = ['b']")
    monkeypatch.setenv("FASTLYMCPD_HTTP_PATH", "/a")
    text = f'http.port = 1\nsupervisor.user = "a\\"\\\\\\n\\u001b\U0001f600"\n{RULE}tokens = ["a"]'
    printed, _ = check(text, "--dump", "--read-only")
    assert {
        f"http.port = 2  # {drop_in}",
        'http.path = "/a"  # FASTLYMCPD_HTTP_PATH',
        "policy.read_only = true  # --read-only",
        "sandbox.memory_mb = 512  # default",
        "# metrics.port is not set",
    } <= set(printed.splitlines())
    rules = re.findall(r'^  \{.* tokens = \["(.)"\] \},  # (.*)', printed, re.MULTILINE)
    assert rules == [("a", str(tmp_path / "config.toml")), ("b", str(drop_in))]
    assert "\x1b" not in printed
    in_force = load_settings(tmp_path / "config.toml", os.environ | {"FASTLYMCPD_POLICY_READ_ONLY": "1"})
    assert Settings.model_validate(tomllib.loads(printed)) == in_force


def test_the_dump_hides_secrets(check):
    digest = key_hash(new_key())
    grant = "[[identity.grants]]\nkeys = ['c.i']\ntoken_credential = 'ci'"
    printed, _ = check(f"secrets.tweak = 'private'\nidentity.keys.'c.i' = '{digest}'\n{grant}", "--dump")
    shown = tomllib.loads(printed)
    assert (shown["secrets"]["tweak"], shown["identity"]["keys"]) == ("(hidden)", {"c.i": "(hidden)"})
