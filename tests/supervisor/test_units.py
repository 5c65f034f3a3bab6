import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.server import COMMAND

UNITS = Path(__file__).parents[2] / "systemd"
pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


def test_the_units_verify_without_a_word(tmp_path):
    units = [tmp_path / name for name in ("fastlymcpd.service", "fastlymcpd.socket")]
    for unit in units:
        unit.write_text((UNITS / unit.name).read_text().replace("/usr/bin/fastlymcpd", COMMAND))
    verdict = analyze("verify", "--man=no", "--recursive-errors=no", *units)
    assert (verdict.returncode, verdict.stderr) == (0, "")


def test_the_exposure_is_3_or_less():
    verdict = analyze("security", "--offline=true", "--threshold=30", UNITS / "fastlymcpd.service")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
