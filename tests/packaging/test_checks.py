"""The build's checks find what they are for, in real ELF files."""

import subprocess

import pytest
from pkgbuild import checks, licences
from pkgbuild.common import BuildError, Release
from pkgbuild.elf import Elf
from pkgbuild.sbom import Component

from tests.support.tracing import require


def compile_library(path, source="int f(void) { return 1; }", *flags):
    argv = [require("gcc"), "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-Wl,--no-as-needed", *flags]
    subprocess.run(argv, input=source, text=True, check=True)


@pytest.mark.parametrize(
    ("rpath", "faults"),
    [
        ("$ORIGIN", []),
        ("$ORIGIN:/usr/lib", ["user.so has the stray RPATH '/usr/lib'"]),
        ("$ORIGIN:$ORIGIN/absent", ["user.so has the stray RPATH '$ORIGIN/absent'"]),
        ("$ORIGIN/..", ["user.so has the stray RPATH '$ORIGIN/..'", "user.so would take libused.so from the host"]),
    ],
)
def test_a_library_must_be_found_inside_the_tree(tmp_path, rpath, faults):
    compile_library(tmp_path / "libused.so")
    compile_library(tmp_path / "user.so", "", f"-L{tmp_path}", "-lused", f"-Wl,-rpath,{rpath}")
    assert list(checks.faults(tmp_path, [])) == faults


def test_a_newer_glibc_is_found(tmp_path):
    compile_library(tmp_path / "new.so", "int gettid(void); int f(void) { return gettid(); }")
    if Elf.read(tmp_path / "new.so").glibc < (2, 30):
        pytest.skip("this host's glibc has no gettid")
    assert list(checks.faults(tmp_path, [])) == ["new.so needs glibc 2.30"]


def test_a_build_path_is_found(tmp_path):
    (tmp_path / "module.pyc").write_bytes(b"\0" + bytes(tmp_path / "module.py"))
    assert list(checks.faults(tmp_path, [tmp_path])) == [f"module.pyc holds the path {tmp_path}"]


@pytest.mark.parametrize("name", ["Edge Ops <edge+ops@example.com>", "Équipe O'Neil & Co. <ops@example.com>"])
def test_a_maintainer_is_kept_as_given(name):
    assert Release.of_checkout(1, name).maintainer == name


@pytest.mark.parametrize(
    "name", ["", "Ops", "ops@example.com", "Ops\nDepends: x <a@example.com>", "%(id) <a@example.com>"]
)
def test_a_maintainer_that_a_control_file_or_spec_would_misread_is_refused(name):
    with pytest.raises(BuildError, match="is not of the form"):
        Release.of_checkout(1, name)


def test_a_component_without_its_licence_text_fails_the_build(tmp_path):
    with pytest.raises(BuildError, match="left-pad would be shipped without the text of its licence, MIT"):
        licences.complete(tmp_path, [Component("left-pad", "1", "MIT", "pkg:pypi/left-pad@1")], tmp_path, None)
