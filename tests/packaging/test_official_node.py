"""What `make packages` makes of the Node that a builder supplies."""

import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from pkgbuild import sbom
from pkgbuild.common import DEFAULT_MAINTAINER, BuildError, Release, put
from pkgbuild.elf import Elf
from pkgbuild.official_node import OfficialNode

from tests.support.tracing import require


def compile_node(directory, *flags):
    put(directory / "LICENSE", "a licence")
    (directory / "bin").mkdir()
    argv = [require("gcc"), "-nostartfiles", "-o", directory / "bin/node", "-x", "c", "-", "-Wl,--no-as-needed", *flags]
    subprocess.run(argv, input="void _exit(int); void _start(void) { _exit(0); }", text=True, check=True)


def pack(directory):
    tarball = directory.with_suffix(".tar.gz")
    with tarfile.open(tarball, "w:gz", compresslevel=0) as archive:
        archive.add(directory, "node-linux")
    return tarball


def absent(path):
    return path


def not_an_archive(path):
    put(path, "<html>Not found</html>")
    return path


def cut_short(path):
    compile_node(path)
    tarball = pack(path)
    tarball.write_bytes(tarball.read_bytes()[:8000])
    return tarball


def source_release(path):
    put(path / "LICENSE", "a licence")
    return pack(path)


def link_in_archive(path):
    put(path / "LICENSE", "a licence")
    (path / "bin").mkdir()
    (path / "bin/node").symlink_to(shutil.which("node"))
    return pack(path)


def no_licence(path):
    put(path / "bin/node", "")
    return path


def for_macos(path):
    put(path / "LICENSE", "a licence")
    put(path / "bin/node", b"\xcf\xfa\xed\xfe", 0o755)
    return path


def for_arm(path):
    compile_node(path)
    program = bytearray((path / "bin/node").read_bytes())
    program[18] = 40  # e_machine: EM_ARM
    put(path / "bin/node", bytes(program), 0o755)
    return path


def linked_to_a_library(path):
    compile_node(path, "-l:libz.so.1")
    return path


def another_program(path):
    compile_node(path)
    return pack(path)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (absent, "No such file"),
        (not_an_archive, "not a tarball"),
        (cut_short, "damaged"),
        (source_release, "has no bin/node"),
        (link_in_archive, "has no bin/node"),
        (no_licence, "has no LICENSE"),
        (for_macos, "not a Linux program"),
        (for_arm, "Exec format error"),
        (linked_to_a_library, "needs libz.so.1"),
        (another_program, "does not behave as Node"),
    ],
)
def test_anything_else_is_refused_with_the_reason(tmp_path, make, words):
    source = make(tmp_path / "given")
    with pytest.raises(BuildError, match=f"(?s)^--node {source}: .*{words}.*Give a Linux release"):
        OfficialNode.load(source, tmp_path / "work")


@pytest.mark.extended
def test_a_tarball_and_its_directory_give_the_same_files_and_sbom(tmp_path):
    program = Path(shutil.which("node")).resolve()
    if any(not name.startswith(("libstdc++", "libgcc_s", "libatomic")) for name in Elf.read(program).needed):
        pytest.skip("this machine's Node is not an official build")
    given = tmp_path / "given"
    put(given / "bin/node", program, 0o755)
    put(given / "LICENSE", "a licence")
    node = OfficialNode.load(pack(given), tmp_path / "work")
    assert node.component == OfficialNode.load(given, tmp_path / "unused").component

    node.install(tmp_path / "runtime", tmp_path / "licences")
    assert (tmp_path / "licences/nodejs/LICENSE").read_text() == "a licence"
    versions = json.loads(
        subprocess.check_output([tmp_path / "runtime/bin/node", "-p", "JSON.stringify(process.versions)"])
    )
    (entry,) = json.loads(sbom.cyclonedx(Release.of_checkout(1, DEFAULT_MAINTAINER), [node.component], tmp_path))[
        "components"
    ]
    inner = {each["name"]: each["version"] for each in entry["components"]}
    assert (entry["version"], inner["v8"], inner["openssl"]) == (versions["node"], versions["v8"], versions["openssl"])
    assert "napi" not in inner
    assert entry["purl"].endswith(hashlib.sha256(program.read_bytes()).hexdigest())
