"""The tree that both packages are made from."""

import gzip
from dataclasses import dataclass
from pathlib import Path

from pkgbuild import checks, completion, licences, runtime, sbom, wheels
from pkgbuild.common import CACHE, CHECKOUT, DOC, PACKAGING, RUNTIME, BuildError, Release, put, run
from pkgbuild.official_node import OfficialNode
from pkgbuild.snapshot import add_snapshot

# From the checkout, to the installed system.
_FILES = {
    "packaging/config.toml": "etc/fastlymcpd/config.toml",
    "packaging/logrotate.conf": "etc/logrotate.d/fastlymcpd",
    "systemd/fastlymcpd.sysusers": "usr/lib/sysusers.d/fastlymcpd.conf",
    "systemd/fastlymcpd.tmpfiles": "usr/lib/tmpfiles.d/fastlymcpd.conf",
    "LICENSE": runtime.LICENCES / "LICENSE",
}
_DIRECTORIES = {
    "systemd/*.service": "usr/lib/systemd/system",
    "systemd/*.socket": "usr/lib/systemd/system",
    "systemd/*.catalog": "usr/lib/systemd/catalog",
    "packaging/detections/*.yml": "usr/share/fastlymcpd/detections",
    "packaging/monitoring/*": "usr/share/fastlymcpd/monitoring",
    "packaging/proxy/*": DOC / "examples",
    "README.md": DOC,
    "CHANGELOG.md": DOC,
    "SECURITY.md": DOC,
    "docs/*.md": DOC / "docs",
}


@dataclass(frozen=True, slots=True)
class Tree:
    root: Path
    components: list[sbom.Component]

    @property
    def change(self) -> str:
        """The changelog's one line."""
        versions = {component.name: component.version for component in self.components}
        return f"Built with CPython {versions['python']}, Node {versions['nodejs']} and OpenSSL {versions['openssl']}."


def stage(work: Path, release: Release, node: OfficialNode | None) -> Tree:
    root = work / "tree"
    components = runtime.add_runtime(root, node)
    site = runtime.site_packages(root)
    wheels.install_daemon(site, work, release)
    runtime.byte_compile(root, site / "fastlymcpd")
    add_snapshot(root / RUNTIME, site)
    licences.complete(root / runtime.LICENCES, components, site, release)
    put(root / "usr/bin/fastlymcpd", PACKAGING / "launcher", 0o755)
    put(root / "usr/lib/fastlymcpd/before-restart", PACKAGING / "before-restart", 0o755)
    # OpenSSL looks here. On Debian and SUSE the directory has hashed names; the .rpm adds Fedora's bundle.
    (root / RUNTIME / "ssl").mkdir()
    (root / RUNTIME / "ssl/certs").symlink_to("/etc/ssl/certs")

    for source, destination in _FILES.items():
        put(root / destination, CHECKOUT / source)
    for pattern, directory in _DIRECTORIES.items():
        for path in CHECKOUT.glob(pattern):
            put(root / directory / path.name, path)
    (root / "etc/fastlymcpd/conf.d").mkdir()
    (root / "etc/fastlymcpd/credentials").mkdir()
    for page in CHECKOUT.glob("man/*.scd"):
        roff = run("scdoc", stdin=page.read_bytes(), env={"SOURCE_DATE_EPOCH": f"{release.date.timestamp():.0f}"})
        put(root / f"usr/share/man/man{page.stem[-1]}/{page.stem}.gz", gzip.compress(roff.encode(), mtime=0))
    put(root / "usr/share/bash-completion/completions/fastlymcpd", completion.bash())
    put(root / "usr/share/fastlymcpd/sbom.cdx.json", sbom.cyclonedx(release, components, site))

    # All that is built is built under the cache.
    if faults := list(checks.faults(root, [CACHE])):
        raise BuildError("\n".join(faults))
    return Tree(root, components)
