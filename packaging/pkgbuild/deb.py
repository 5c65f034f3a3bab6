"""The .deb."""

import gzip
import hashlib
from email.utils import format_datetime
from pathlib import Path

from pkgbuild import completion
from pkgbuild.common import DOC, PACKAGING, Release, files_in, fill, link_tree, put, run
from pkgbuild.stage import Tree

_SOURCES = PACKAGING / "debian"


def build(tree: Tree, work: Path, release: Release) -> Path:
    root = work / "root"
    link_tree(tree.root, root)
    put(root / "usr/share/zsh/vendor-completions/_fastlymcpd", completion.zsh())
    put(root / "usr/share/lintian/overrides/fastlymcpd", _SOURCES / "lintian-overrides")
    bundled = "\n".join(f"  {each.name} {each.version}: {each.licence}" for each in tree.components)
    licence = (PACKAGING.parent / "LICENSE").read_text()
    put(root / DOC / "copyright", fill(_SOURCES / "copyright", LICENSE=licence, BUNDLED=bundled))
    changelog = (
        f"fastlymcpd ({release}) unstable; urgency=medium\n\n  * {tree.change}\n\n"
        f" -- {release.maintainer}  {format_datetime(release.date)}\n"
    )
    put(root / DOC / "changelog.Debian.gz", gzip.compress(changelog.encode(), mtime=0))
    # Debian's name for it. The README links to the other.
    put(root / DOC / "changelog.gz", gzip.compress((root / DOC / "CHANGELOG.md").read_bytes(), mtime=0))

    files = [path.relative_to(root) for path in files_in(root)]
    conffiles = [path for path in files if path.is_relative_to("etc")]
    kib = sum((root / path).stat().st_size // 1024 + 1 for path in files)
    architecture = run("dpkg", "--print-architecture").strip()
    control = root / "DEBIAN"
    fields = {"VERSION": release, "ARCHITECTURE": architecture, "MAINTAINER": release.maintainer, "KIB": kib}
    put(control / "control", fill(_SOURCES / "control", **fields))
    put(control / "conffiles", "".join(f"/{path}\n" for path in conffiles))
    put(control / "md5sums", "".join(f"{_md5(root / path)}  {path}\n" for path in files if path not in conffiles))
    for script in ("postinst", "prerm", "postrm"):
        put(control / script, _SOURCES / script, 0o755)

    package = work / f"fastlymcpd_{release}_{architecture}.deb"
    # Every dpkg reads gzip, and unpacks it fast, which keeps an upgrade short.
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, package)
    return package


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
