"""Installs the daemon and its Python dependencies into the runtime."""

import platform
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from zipfile import ZipFile

from pkgbuild.common import CHECKOUT, OLDEST_GLIBC, PACKAGING, BuildError, Release, put, run
from pkgbuild.sbom import Component

PINS = PACKAGING / "constraints.txt"
_PIP = ("-I", "-m", "pip", "--quiet", "--disable-pip-version-check")
_SOURCE_ONLY = ("python-prctl", "sdnotify")
_WHEEL_SOURCES = ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE")
# For those whose metadata names no licence in SPDX's terms.
_LICENCES = {"aiosignal": "Apache-2.0", "python-prctl": "GPL-3.0-or-later", "sdnotify": "MIT"}


def requirements() -> list[str]:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    return [*project["dependencies"], *extras["supervisor"], *extras["postgres"]]


def install_dependencies(environment: Path, site: Path, work: Path, licences: Path) -> list[Component]:
    python, built, machine = environment / "bin/python3", work / "wheels", platform.machine()
    compiler = {
        "CC": "gcc",
        "CFLAGS": "-O2 -fPIC -fstack-protector-strong -D_FORTIFY_SOURCE=2",
        "LDSHARED": "gcc -shared -Wl,-z,relro,-z,now",
        "CPATH": str(environment / "include"),
        "LIBRARY_PATH": str(environment / "lib"),
        "TMPDIR": str(work),
        # This Python looks for its CA store where it will be installed.
        "SSL_CERT_DIR": "/etc/ssl/certs",
    }
    from_source = ("wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", built, *_SOURCE_ONLY)
    run(python, *_PIP, *from_source, "--constraint", PINS, env=compiler)
    tags = ["linux", "manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, OLDEST_GLIBC[1] + 1))]
    choice = ["--only-binary=:all:", f"--find-links={built}", *(f"--platform={tag}_{machine}" for tag in tags)]
    target = ("--no-compile", "--target", site, "--constraint", PINS)
    run(python, *_PIP, "install", *choice, *target, *requirements(), env=compiler)
    shutil.rmtree(site / "bin")
    return sorted(_components(site, licences), key=lambda component: component.name)


def install_daemon(site: Path, work: Path, release: Release) -> None:
    # From a copy, because building a wheel rewrites the generated catalog.
    source = work / "source"
    for name in _WHEEL_SOURCES:
        put(source / name, CHECKOUT / name)
    shutil.copytree(
        CHECKOUT / "fastlymcpd", source / "fastlymcpd", ignore=shutil.ignore_patterns("__pycache__", "generated")
    )
    module = source / "fastlymcpd/__init__.py"
    put(module, module.read_text().replace('PACKAGE_RELEASE = ""', f'PACKAGE_RELEASE = "{release.number}"'))
    run(sys.executable, *_PIP, "wheel", "--no-deps", "--wheel-dir", source, source, env={"TMPDIR": str(work)})
    with ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)


def _components(site: Path, licences: Path) -> Iterator[Component]:
    for distribution in distributions(path=[str(site)]):
        name, version = re.sub(r"[-_.]+", "-", distribution.name).lower(), distribution.version
        if f"{name}=={version}" not in PINS.read_text().splitlines():
            raise BuildError(f"{name} would be shipped unpinned: add {name}=={version} to {PINS}")
        for file in distribution.files or ():
            if file.parts[0].endswith(".dist-info") and re.search("LICEN[CS]E|COPYING|NOTICE", str(file), re.I):
                put(licences / name / Path(*(part for part in file.parts[1:] if part != "licenses")), site / file)
        yield Component(name, version, _licence(name, distribution), f"pkg:pypi/{name}@{version}")


def _licence(name: str, distribution: Distribution) -> str:
    for expression in distribution.metadata.get_all("License-Expression") or ():
        return str(expression)
    for text in distribution.metadata.get_all("License") or ():
        if re.fullmatch(r"[\w.-]+", text):
            return str(text)
    if name not in _LICENCES:
        raise BuildError(f"{name} states no SPDX licence: read its licence, and add it to _LICENCES in {__file__}")
    return _LICENCES[name]
