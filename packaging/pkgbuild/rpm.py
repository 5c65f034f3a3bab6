"""The .rpm."""

from pathlib import Path

from pkgbuild import completion
from pkgbuild.common import PACKAGING, RUNTIME, Release, fill, link_tree, put, run
from pkgbuild.stage import Tree

_CA_BUNDLE = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


def build(tree: Tree, work: Path, release: Release) -> Path:
    root = work / "root"
    link_tree(tree.root, root)
    put(root / "usr/share/zsh/site-functions/_fastlymcpd", completion.zsh())
    (root / RUNTIME / "ssl/cert.pem").symlink_to(_CA_BUNDLE)
    licences = sorted({f"({each.licence})" if " OR " in each.licence else each.licence for each in tree.components})
    spec = fill(
        PACKAGING / "rpm/fastlymcpd.spec",
        VERSION=release.version,
        RELEASE=release.number,
        LICENSE=" AND ".join(licences),
        MAINTAINER=release.maintainer,
        BUNDLED="\n".join(f"Provides: bundled({each.name}) = {each.version}" for each in tree.components),
        DATE=f"{release.date:%a %b %d %Y}",
        CHANGE=tree.change,
    )
    put(work / "fastlymcpd.spec", spec)
    macros = {"_topdir": work, "_tmppath": work, "_dbpath": work / "db", "staged": root}
    run("rpmbuild", "-bb", *(f"--define={name} {value}" for name, value in macros.items()), work / "fastlymcpd.spec")
    return next(work.glob("RPMS/*/*.rpm"))
