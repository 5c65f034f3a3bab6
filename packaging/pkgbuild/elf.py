"""Reads and tidies ELF files, through binutils and patchelf."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pkgbuild.common import files_in, run

GLIBC_LIBRARY = re.compile(r"lib(c|m|dl|rt|util|pthread|resolv)\.so\.\d|ld-linux.*")


@dataclass(frozen=True, slots=True)
class Elf:
    path: Path
    needed: tuple[str, ...]  # but for glibc's own
    search_path: tuple[str, ...]
    glibc: tuple[int, ...]  # the newest symbol version that it asks for

    @classmethod
    def read(cls, path: Path) -> Self:
        text = run("readelf", "--wide", "--dynamic", "--version-info", path)
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", text)
        search_path = ":".join(re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", text))
        # Packed relocations have a version of their own, which came with 2.36.
        versions = re.findall(r"Name: GLIBC_([\d.]+)", text.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36"))
        return cls(
            path,
            tuple(name for name in needed if not GLIBC_LIBRARY.fullmatch(name)),
            tuple(search_path.split(":")) if search_path else (),
            max((tuple(map(int, version.split("."))) for version in versions), default=()),
        )

    def directory(self, entry: str) -> Path:
        """Where an entry of its search path leads."""
        return Path(entry.replace("$ORIGIN", str(self.path.parent))).resolve()


def elves_in(directory: Path) -> list[Elf]:
    return [Elf.read(path) for path in files_in(directory) if is_elf(path)]


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def tidy(elf: Elf, search_path: str) -> None:
    run("strip", "--strip-unneeded", "--remove-section=.comment", elf.path)
    if ":".join(elf.search_path) != search_path:
        # RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH.
        change = ("--force-rpath", "--set-rpath", search_path) if search_path else ("--remove-rpath",)
        run("patchelf", *change, elf.path)
