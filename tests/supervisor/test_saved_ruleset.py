"""The host's firewall is saved and loaded with the real nft, on a private network."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fastlymcpd.config.supervisor import SupervisorSettings
from fastlymcpd.linux.nftables import Nftables
from fastlymcpd.supervisor.root import firewall, saved_ruleset
from fastlymcpd.supervisor.root.saved_ruleset import SavedCopy, SavedRuleset
from tests.support.knock import knock
from tests.support.namespaces import private_network
from tests.support.supervised import Supervised
from tests.support.tracing import require
from tests.support.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]
UID, STAND_IN = 64001, "127.0.0.77"
SETTINGS = SupervisorSettings(blocked_addresses=[STAND_IN])
COPY = "table inet fastlymcpd { # progname python3\n\tflags owner\n}\n"
# Runs the command with its first argument in place of /etc/nftables.conf.
WITH_FILE = """
import sys
from fastlymcpd.__main__ import main
from fastlymcpd.supervisor.root import saved_ruleset
saved_ruleset.FILES = (sys.argv[1],)
del sys.argv[:2]
sys.exit(main())
"""


def shell(command):
    require("nft")
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False)  # noqa: S602


def survives_a_restart(file):
    """Does what nftables.service does."""
    shell(f"nft flush ruleset; nft -f {file}")
    return "table inet host" in shell("nft list tables").stdout


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_ruleset, "FILES", (str(tmp_path / "nftables.conf"),))
    return tmp_path / "nftables.conf"


@pytest.fixture
def owner():
    """Holds our table, between two of the host's."""
    with private_network():
        if lacking := firewall.check_host_support():
            pytest.skip(lacking.reason)
        shell("nft add table inet host")
        context = Nftables()
        context.run(firewall.ruleset(SETTINGS, UID))
        shell("nft add table inet later")
        with closing(context):
            yield context


def test_a_saved_copy_costs_the_host_its_firewall_until_the_printed_fix_is_run(owner, file):
    shell(f"nft list ruleset > {file}")
    assert not survives_a_restart(file)
    ruleset = SavedRuleset()
    (copy,) = ruleset.copies()
    assert shell(copy.warning(firewall.TABLE).partition("Remove the copy: ")[2]).returncode == 0
    assert file.read_text() == "table inet host {\n}\ntable inet later {\n}\n"
    assert (ruleset.copies(), survives_a_restart(file)) == ([], True)


@pytest.mark.parametrize("page", ["docs/deployment.md", "man/fastlymcpd.8.scd"])
def test_the_manuals_way_to_save_is_safe(owner, file, page):
    command = re.search(r"nft list ruleset \| .* > (?=/etc/nftables.conf)", (CHECKOUT / page).read_text())[0]
    shell(f"{command}{file}")
    assert (SavedRuleset().copies(), survives_a_restart(file)) == ([], True)


def test_after_a_start_the_saved_file_loads_and_the_block_holds(owner, file):
    shell(f"nft list ruleset > {file}")
    owner.run(f"delete table {firewall.TABLE}")
    protection = firewall.load(SETTINGS, UID, saved=SavedRuleset().copies())
    assert firewall.table_in_use([protection]) == "inet fastlymcpd_2"
    assert survives_a_restart(file)
    assert re.findall(r"fastlymcpd\w*", shell("nft list tables").stdout) == ["fastlymcpd_2"]
    assert (firewall.read_back(UID), knock(UID, STAND_IN, 80)) == (protection, [])


def test_includes_are_followed_and_mentions_are_not_copies(file, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/saved.nft").write_bytes(b"# caf\xe9\r\n" + COPY.replace("\n", "\r\n").encode())
    (tmp_path / "d/other.nft").write_text(f'# {COPY}table inet fastlymcpd_mine {{\n}}\ninclude "{file}"\n')
    (tmp_path / "unused.nft").write_text(COPY)
    file.write_text(f'include "{tmp_path}/d/*.nft"\ninclude "{tmp_path}/absent"\n#include "{tmp_path}/unused.nft"\n')
    assert SavedRuleset().copies() == [SavedCopy(tmp_path / "d/saved.nft", firewall.TABLE)]


def test_the_start_the_running_service_and_doctor_warn(fastly):
    service = Supervised(fastly)
    (file := service.directory / "nftables.conf").write_text(COPY)
    file.chmod(0o644)
    through = (sys.executable, "-c", WITH_FILE, str(file))
    service._arguments[2:2] = through
    with service:
        assert f"{file} has a saved copy of the service's table inet fastlymcpd. The service takes" in service.stderr
        assert "no firewall" not in service.stderr
        shell(f"nft list ruleset > {file}")
        wait_until(lambda: any(f"{file} can't be loaded" in each for each in service.notifications))
        origins = ["--api-url", fastly.url, "--realtime-url", fastly.url]
        report = service.command("doctor", "--json", "--config", service.config_path, *origins, through=through)
        (warning,) = json.loads(report.stdout)["warnings"]
        assert "no firewall. Remove the copy: sed -i '/^table inet fastlymcpd_2 {" in warning
        assert service.stderr.count(warning) == 1
