import os
import tempfile
from pathlib import Path

import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.supervisor.root.ownership import require_root_only

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to own files")
OTHER = 64001


@pytest.fixture
def top():
    """Holds etc/config.toml, and link.toml, which reaches it through a link in links/."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for directory in ("etc", "links"):
            (top / directory).mkdir(0o755)
        (top / "etc/config.toml").touch(0o644)
        (top / "links/hop").symlink_to("../etc/config.toml")
        (top / "link.toml").symlink_to(top / "links/hop")
        yield top


@pytest.mark.parametrize("culprit", ["etc/config.toml", "etc", "links", "."])
@pytest.mark.parametrize("loosen", [0o775, 0o757, "owner"])
def test_anything_on_the_way_that_others_can_write_is_named(top, culprit, loosen):
    require_root_only(top / "link.toml")
    if loosen == "owner":
        os.chown(top / culprit, OTHER, 0)
    else:
        (top / culprit).chmod(loosen)
    with pytest.raises(ConfigError, match=r"Run: ch(mod|own)") as refusal:
        require_root_only(top / "link.toml")
    assert Path(str(refusal.value).split()[-1]).resolve() == top / culprit


def test_a_sticky_directory_protects_only_roots_entries(top):
    (top / "links").chmod(0o1777)
    require_root_only(top / "link.toml")
    os.chown(top / "links/hop", OTHER, 0, follow_symlinks=False)
    with pytest.raises(ConfigError, match="links/hop"):
        require_root_only(top / "link.toml")


def test_a_file_that_anyone_could_create_is_refused(top):
    (top / "links").chmod(0o1777)
    with pytest.raises(ConfigError, match=r"absent\.toml"):
        require_root_only(top / "links/absent.toml")


def test_a_loop_of_links_is_refused(top):
    (top / "loop").symlink_to("loop")
    with pytest.raises(ConfigError, match="symbolic links"):
        require_root_only(top / "loop")
