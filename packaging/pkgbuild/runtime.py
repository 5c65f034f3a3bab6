"""The private runtime without the daemon. It takes minutes to make, so it is kept until its recipe changes."""

import hashlib
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

from pkgbuild import conda, elf, wheels
from pkgbuild.common import CACHE, RUNTIME, files_in, fresh_directory, link_tree, run
from pkgbuild.official_node import OfficialNode
from pkgbuild.sbom import Component

LICENCES = Path("usr/share/licenses/fastlymcpd")
_RECIPE_MODULES = ("common", "conda", "elf", "official_node", "runtime", "sbom", "wheels")


def add_runtime(tree: Path, node: OfficialNode | None) -> list[Component]:
    recipe = [conda.PINS, wheels.PINS, *(Path(__file__).with_stem(name) for name in _RECIPE_MODULES)]
    inputs = [wheels.requirements(), node and node.component, *(path.read_text() for path in recipe)]
    digest = hashlib.sha256(repr(inputs).encode())
    kept = CACHE / f"runtime-{digest.hexdigest()[:16]}"
    if not kept.exists():
        for stale in CACHE.glob("runtime-*"):
            shutil.rmtree(stale)
        with fresh_directory(CACHE / "making") as work:
            components = _make(work / "result/tree", work, node)
            (work / "result/components.json").write_text(json.dumps([asdict(each) for each in components]))
            (work / "result").rename(kept)
    link_tree(kept / "tree", tree)
    return [Component(**fields) for fields in json.loads((kept / "components.json").read_text())]


def site_packages(tree: Path) -> Path:
    return next((tree / RUNTIME).glob("lib/python3.*")) / "site-packages"


def byte_compile(tree: Path, directory: Path) -> None:
    # Checked by hash, so that they stay valid in an image whose times were not kept.
    options = ("-q", "-j0", "--invalidation-mode=checked-hash", "-s", tree, "-p", "/")
    run(tree / RUNTIME / "bin/python3", "-I", "-B", "-m", "compileall", *options, directory)


def _make(tree: Path, work: Path, node: OfficialNode | None) -> list[Component]:
    environment, runtime = work / "environment", tree / RUNTIME
    conda.create(environment)
    components = []
    if node:
        node.install(runtime, tree / LICENCES)
        components.append(node.component)
    components += conda.extract(environment, runtime, tree / LICENCES)
    components += wheels.install_dependencies(environment, site_packages(tree), work, tree / LICENCES)
    for path in (runtime / "lib").rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    for path in files_in(runtime / "lib"):
        if path.suffix in (".c", ".h", ".pyx", ".pxd", ".pxi", ".pyi"):
            path.unlink()
    for each in elf.elves_in(runtime):
        library_path = os.path.normpath(os.path.relpath(runtime / "lib", each.path.parent))
        # Python needs none of them itself, but ctypes looks along its path.
        needs_path = each.needed or each.path.parent.name == "bin"
        elf.tidy(each, f"$ORIGIN/{library_path}".removesuffix("/.") if needs_path else "")
    byte_compile(tree, runtime / "lib")
    return components
