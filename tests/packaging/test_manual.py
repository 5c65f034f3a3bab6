"""The man pages and the shipped config, held to the parsers, the settings and the events."""

import dataclasses
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from pydantic.alias_generators import to_camel

from fastlymcpd.audit.events import Attribution, Event
from fastlymcpd.audit.journal import message_id
from fastlymcpd.auth.refusal import Category
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.cli.main import COMMANDS, bare_parser, command_parser
from fastlymcpd.config.hardening import Layer
from fastlymcpd.config.identity import GrantSettings, OidcSettings
from fastlymcpd.config.policy import RuleSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.listeners import INHERITED_VARIABLES
from tests.support.tracing import require

CHECKOUT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text() for path in sorted(CHECKOUT.glob("man/*.scd"))}
CONFIG = (CHECKOUT / "packaging/config.toml").read_text()
# Each table's settings, with their defaults as TOML has them; None where there is none.
DEFAULTS = {f"[{name}]": values for name, values in Settings().model_dump(mode="json").items()}
NESTED = {"[[policy.rules]]": RuleSettings, "[identity.oidc]": OidcSettings, "[[identity.grants]]": GrantSettings}
for title, model in NESTED.items():
    DEFAULTS[title] = dict.fromkeys(model.model_fields) | json.loads(model.model_construct().model_dump_json())


def sections(page, mark):
    return dict(re.findall(rf"^{mark} (.+?)\n(.*?)(?=^#|\Z)", PAGES[page], re.MULTILINE | re.DOTALL))


def terms(text):
    """The bold words of the lines that head an entry."""
    return {term for line in re.findall(r"^(\*.*)\n\t", text, re.MULTILINE) for term in re.findall(r"\*(.+?)\*", line)}


@pytest.mark.parametrize("page", ["fastlymcpd.8", "fastlymcpd.toml.5", "fastlymcpd-audit.7"])
def test_scdoc_renders_it(page):
    done = subprocess.run([require("scdoc")], input=PAGES[page], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_command_and_flag_has_an_entry_and_no_other_does():
    parsers = [bare_parser(), *map(command_parser, COMMANDS)]
    flags = {flag for parser in parsers for action in parser._actions for flag in action.option_strings}
    parts = sections("fastlymcpd.8", "#")
    described = terms("".join(text for title, text in parts.items() if title.endswith(("COMMANDS", "OPTIONS"))))
    assert described == flags | set(COMMANDS)


def test_every_variable_has_an_entry():
    source = "\n".join(path.read_text() for path in CHECKOUT.glob("fastlymcpd/**/*.py"))
    read = re.findall(r'environ(?:\.get\(|\.pop\(|\[)"([A-Z_]+)"', source)
    upstream = re.findall(r'"(FASTLY_[A-Z_]+)"', source)
    inherited = [name for name in INHERITED_VARIABLES if name.isupper() and name != "PATH"]
    described = re.findall(r"\*([A-Z_]+)\*", sections("fastlymcpd.8", "#")["ENVIRONMENT"])
    assert "FASTLYMCPD_CONFIG" in read
    assert {*read, *upstream, *inherited} - set(described) == set()


def test_every_setting_has_an_entry_with_its_default():
    described = {
        table: {
            name: tomllib.loads(f"value{default}")["value"] if default else None
            for name, default in re.findall(r"^\*(\w+)\*( = .*)?\n\t", text, re.MULTILINE)
        }
        for table, text in sections("fastlymcpd.toml.5", "#").items()
        if table.startswith("[")
    }
    assert described == DEFAULTS
    assert set(Layer) <= set(re.findall(r"\w+", sections("fastlymcpd.toml.5", "#")["[hardening]"]))


def test_every_event_has_an_entry_with_its_id_and_fields():
    parts = sections("fastlymcpd-audit.7", "##")
    described = {name: (re.findall(r"MESSAGE_ID=(\w+)", text), terms(text)) for name, text in parts.items()}
    assert described == {
        event.event: (
            [message_id(event.event)],
            {to_camel(field.name) for field in dataclasses.fields(event)} - {"attribution"},
        )
        for event in Event.__subclasses__()
        if event.__module__ == Event.__module__
    }


def test_the_fields_that_events_share_have_entries():
    shared = {"host", "instance", "seq", *(to_camel(field.name) for field in dataclasses.fields(Attribution))}
    assert shared <= terms(sections("fastlymcpd-audit.7", "#")["DESCRIPTION"])


def test_every_reason_to_refuse_a_request_has_an_entry_with_its_status():
    text = sections("fastlymcpd-audit.7", "#")["REFUSED REQUESTS"]
    described = dict(re.findall(r"\*(\w+)\*(?=[^(\n]*\((\d{3})\))", text))
    assert described == {each.value: str(each.status) for each in Category if each is not Category.PROBE}


def uncommented(*, examples):
    lines = [line for line in CONFIG.splitlines() if examples or not line.endswith("# example")]
    return tomllib.loads("\n".join(re.sub(r"^#(?=[a-z\[])", "", line) for line in lines))


def test_the_shipped_config_changes_nothing_even_uncommented():
    assert Settings.model_validate(tomllib.loads(CONFIG)) == Settings()
    assert Settings.model_validate(uncommented(examples=False)) == Settings()


def test_the_shipped_config_shows_every_setting_and_every_default():
    tables = uncommented(examples=True)
    shown = {f"[{name}]": set(table) for name, table in tables.items()}
    shown["[[policy.rules]]"] = set(tables["policy"]["rules"][0])
    shown["[identity.oidc]"] = set(tables["identity"]["oidc"])
    shown["[[identity.grants]]"] = set().union(*tables["identity"]["grants"])
    assert shown == {table: set(values) for table, values in DEFAULTS.items()}
    for name, table in uncommented(examples=False).items():
        with_defaults = {key for key, value in DEFAULTS[f"[{name}]"].items() if value is not None}
        assert set(table) == with_defaults - {"rules", "keys", "grants"}


def test_the_examples_are_valid():
    in_the_page = tomllib.loads(PAGES["fastlymcpd.toml.5"].split("```")[1])
    for tables in (uncommented(examples=True), in_the_page):
        policy = Policy(Settings.model_validate(tables).policy, load_catalog())
        assert policy.needs_identity == ("rules" in tables["policy"])
