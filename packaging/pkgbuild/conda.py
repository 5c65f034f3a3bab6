"""Takes CPython, Node and the libraries that they load out of a conda-forge environment."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from pkgbuild.common import PACKAGING, RUNTIME, BuildError, files_in, put, run
from pkgbuild.elf import Elf, elves_in
from pkgbuild.sbom import Component

PINS = PACKAGING / "runtime.txt"
_PROGRAMS = ("python3", "node")
# No ELF file of conda-forge's names these: ctypes loads the first, and python-prctl the second.
_LOADED_LATER = ("libseccomp.so.2", "libcap.so.2")
# Where conda-forge's label is not the licence in the package.
_LICENCES = {"icu": "Unicode-3.0"}
_LEFT_OUT = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "config-3*", "*.orig", "_sysconfigdata_*_conda_*", "LICENSE.txt", "*.rst"),
    *("test", "_test*", "_ctypes_test*", "xx*", "_xx*", "__phello__", "macholib", "ensurepip", "venv", "pydoc_data"),
    *("idlelib", "tkinter", "_tkinter*", "turtle*", "curses", "_curses*", "readline.*.so", "_uuid.*", "dbm"),
)


def create(environment: Path) -> None:
    """The paths that are compiled in, OpenSSL's among them, are those of the installed runtime."""
    channel = ("--override-channels", "--channel", "conda-forge")
    places = ("--prefix", environment, "--relocate-prefix", "/" / RUNTIME)
    run("micromamba", "create", "--quiet", "--yes", "--no-pyc", *channel, *places, *_pins(), "pip")


def extract(environment: Path, runtime: Path, licences: Path) -> list[Component]:
    """A program that the runtime has already is kept, and gets its libraries from the environment."""
    stdlib = (environment / "bin/python3").resolve().name
    shutil.copytree(environment / "lib" / stdlib, runtime / "lib" / stdlib, ignore=_LEFT_OUT)
    taken = [f"bin/{name}" for name in _PROGRAMS if not (runtime / "bin" / name).exists()]
    for program in taken:
        put(runtime / program, environment / program, 0o755)
    wanted = [*_LOADED_LATER, *(name for elf in elves_in(runtime) for name in elf.needed)]
    while wanted:
        if (library := f"lib/{wanted.pop()}") not in taken:
            taken.append(library)
            put(runtime / library, environment / library)
            wanted += Elf.read(runtime / library).needed
    # GCC's libraries and python-prctl are under the GPL and come without its text. readline, which is left out, has it.
    readline = json.loads(next(environment.glob("conda-meta/readline-*.json")).read_text())
    put(licences / "GPL-3.0", Path(readline["extracted_package_dir"], "info/licenses/COPYING"))
    return list(_components(environment, set(taken), licences))


def _pins() -> list[str]:
    return [line for line in PINS.read_text().splitlines() if line and not line.startswith("#")]


def _components(environment: Path, taken: set[str], licences: Path) -> Iterator[Component]:
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if taken.isdisjoint(package["files"]):
            continue
        name, version = package["name"], package["version"]
        if f"{name}={version}" not in _pins():
            raise BuildError(f"{name} would be shipped unpinned: add {name}={version} to {PINS}")
        declared = Path(package["extracted_package_dir"], "info/licenses")
        installed = [environment / file for file in package["files"] if file.startswith("share/licenses/")]
        for text in (*files_in(declared), *installed):
            put(licences / name / text.name, text)
        purl = f"pkg:conda/{name}@{version}?build={package['build']}&channel=conda-forge&subdir={package['subdir']}"
        yield Component(name, version, _LICENCES.get(name, package["license"]), purl)
