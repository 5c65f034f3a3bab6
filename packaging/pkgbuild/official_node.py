"""An official build of Node, which the builder may supply in place of conda-forge's."""

import asyncio
import hashlib
import json
import lzma
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from fastlymcpd.config.base import ConfigError
from fastlymcpd.sandbox.node import find_node
from pkgbuild.common import OLDEST_GLIBC, BuildError, put, run
from pkgbuild.elf import Elf, is_elf
from pkgbuild.sbom import Component

_PROGRAM, _LICENCE = "bin/node", "LICENSE"
_GCC_LIBRARIES = {"libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1"}
_NOT_LIBRARIES = {"node", "modules", "napi", "unicode", "cldr", "tz"}  # the other entries of process.versions are


@dataclass(frozen=True, slots=True)
class OfficialNode:
    directory: Path
    component: Component

    @classmethod
    def load(cls, source: Path, work: Path) -> Self:
        """`source` is a release's tarball, or the directory that it unpacks to."""
        try:
            directory = source if source.is_dir() else _unpack(source, work)
            return cls(directory, _inspect(directory))
        except BuildError as error:
            raise BuildError(
                f"--node {source}: {error}\nGive a Linux release from nodejs.org for this machine's architecture: "
                f"the tarball, or the directory that holds its {_PROGRAM} and {_LICENCE}."
            ) from None

    def install(self, runtime: Path, licences: Path) -> None:
        put(runtime / _PROGRAM, self.directory / _PROGRAM, 0o755)
        put(licences / self.component.name / _LICENCE, self.directory / _LICENCE)


def _unpack(tarball: Path, directory: Path) -> Path:
    """Writes only the two files that are needed, so no name in the archive chooses a path."""
    try:
        with tarfile.open(tarball, "r|*") as archive:
            for member in archive:
                name = "/".join(PurePosixPath(member.name).parts[1:])
                if name in (_PROGRAM, _LICENCE) and member.isfile() and (content := archive.extractfile(member)):
                    put(directory / name, content.read(), 0o755)
    except OSError as error:
        raise BuildError(f"it can't be read: {error.strerror or error}") from None
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise BuildError(f"it is not a tarball, or is damaged: {error}") from None
    return directory


def _inspect(directory: Path) -> Component:
    program = directory.absolute() / _PROGRAM
    for name in (_PROGRAM, _LICENCE):
        if not (directory / name).is_file():
            raise BuildError(f"it has no {name}")
    if not is_elf(program):
        raise BuildError(f"its {_PROGRAM} is not a Linux program")
    elf = Elf.read(program)
    if foreign := sorted(set(elf.needed) - _GCC_LIBRARIES):
        raise BuildError(f"its {_PROGRAM} needs {foreign[0]}, which no official build does")
    if elf.glibc > OLDEST_GLIBC:
        raise BuildError(f"its {_PROGRAM} needs a newer glibc than {'.'.join(map(str, OLDEST_GLIBC))}")
    try:
        version = asyncio.run(find_node(str(program))).version
    except ConfigError as error:
        raise BuildError(str(error).removeprefix("sandbox.node: ").partition(". Install Node")[0]) from None
    versions = json.loads(run(program, "--print", "JSON.stringify(process.versions)"))
    linked = {name: each for name, each in versions.items() if each and name not in _NOT_LIBRARIES}
    checksum = hashlib.sha256(program.read_bytes()).hexdigest()
    return Component("nodejs", version, "MIT", f"pkg:generic/nodejs@{version}?checksum=sha256:{checksum}", linked)
