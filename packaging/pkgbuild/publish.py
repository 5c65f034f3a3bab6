"""Checksums and signatures for the files that one build made."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from pkgbuild.common import BuildError, put, run

CHECKSUMS = "SHA256SUMS"


def check_key(key: str) -> None:
    """Before the build, which takes minutes."""
    try:
        run("gpg", "--list-secret-keys", "--", key)
    except BuildError as error:
        raise BuildError(f"--sign {key}: {error}") from None


def publish(packages: Sequence[Path], dist: Path, key: str | None) -> list[Path]:
    """Moves the packages to `dist`, and returns all that it put there."""
    if key:
        # apt checks a repository's signature and never a .deb's, so the signed checksums stand for that file.
        for rpm in (package for package in packages if package.suffix == ".rpm"):
            # Debian's rpm looks for gpg2, which Debian does not install.
            run("rpmsign", "--addsign", f"--define=__gpg {shutil.which('gpg')}", f"--define=_gpg_name {key}", rpm)
    signature = dist / f"{CHECKSUMS}.asc"
    signature.unlink(missing_ok=True)  # an earlier build's
    published = [package.replace(dist / package.name) for package in packages]
    put(dist / CHECKSUMS, "".join(f"{_sha256(path)}  {path.name}\n" for path in published))
    if not key:
        return [*published, dist / CHECKSUMS]
    run("gpg", "--local-user", key, "--armor", "--output", signature, "--detach-sign", dist / CHECKSUMS)
    return [*published, dist / CHECKSUMS, signature]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
