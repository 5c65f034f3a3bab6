"""The fuzzers' properties, without atheris: they hold near the seeds, and they notice a broken parser."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.NAMES)
def test_most_seeds_get_past_the_parser(name):
    target = targets.load(name)
    assert sum(map(target.check, target.SEEDS)) > len(target.SEEDS) / 2


@pytest.mark.parametrize("name", targets.NAMES)
@settings(max_examples=300)
@given(chance=st.randoms(use_true_random=False), splices=st.integers(1, 3))
def test_the_properties_hold_for_spliced_seeds(name, chance, splices):
    target = targets.load(name)
    data = chance.choice(target.SEEDS)
    for _ in range(splices):
        data = targets.splice(data, target.WORDS, chance)
    target.check(data)


GET_SERVICE = b'ServiceApi\ngetService\n{"service_id": "%s"}'


@pytest.mark.parametrize(
    ("name", "part", "broken", "data"),
    [
        ("frames", "sandbox.protocol.check_json", len, b'{"kind":"result","bytes":1}\t1,"writes":[]'),
        ("shield", "shield.outbound.find_secrets", lambda *_: [], b"AKIA" + b"A" * 16),
        ("calls", "broker.request.paths.has_dot_segment", lambda _: False, GET_SERVICE % b".."),
        ("calls", "broker.request.paths.escape", str, GET_SERVICE % b"a/b"),
        ("addresses", "auth.address.reversed", iter, b"192.0.2.1, 192.0.2.2"),
        ("config", "config.api._is_loopback", lambda _: True, b'api.url = "http://192.0.2.1"'),
    ],
)
def test_a_broken_parser_is_noticed(name, part, broken, data, monkeypatch):
    check = targets.load(name).check
    check(data)
    monkeypatch.setattr(f"fastlymcpd.{part}", broken, raising=False)
    with pytest.raises(AssertionError):
        check(data)


@pytest.mark.slow
def test_atheris_runs_a_target():
    pytest.importorskip("atheris", reason="needs atheris, which make fuzz installs")
    command = [sys.executable, "-m", "tests.fuzz.engine", "addresses", "-runs=200", "-seed=1"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    assert int(re.search(r"DONE\s+cov: (\d+)", ended.stderr)[1]) > 10
