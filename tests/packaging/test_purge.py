import shutil
import subprocess
from pathlib import Path

import pytest

POSTRM = Path(__file__).parents[2] / "packaging/debian/postrm"


@pytest.mark.parametrize("used", [True, False])
def test_a_purge_removes_the_state_directory_only_if_it_is_empty(tmp_path, used):
    state = tmp_path / "var/lib/fastlymcpd"
    state.mkdir(parents=True)
    if used:
        (state / "changes.db").touch()
    for program in ("rm", "rmdir"):  # and none of the host's systemd helpers
        (tmp_path / program).symlink_to(shutil.which(program))
    subprocess.run(["/bin/sh", POSTRM, "purge"], env={"DPKG_ROOT": str(tmp_path), "PATH": str(tmp_path)}, check=True)
    assert state.exists() is (state / "changes.db").exists() is used
