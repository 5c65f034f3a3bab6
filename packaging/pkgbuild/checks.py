"""What must hold for a staged tree, or for an unpacked package."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pkgbuild.common import OLDEST_GLIBC, files_in
from pkgbuild.elf import Elf, elves_in


def faults(tree: Path, build_paths: Iterable[Path]) -> Iterator[str]:
    for elf in elves_in(tree):
        yield from (f"{elf.path.relative_to(tree)} {fault}" for fault in _elf_faults(elf, tree.resolve()))
    needles = [bytes(path) for path in build_paths]
    for path in files_in(tree):
        content = path.read_bytes()
        yield from (f"{path.relative_to(tree)} holds the path {each.decode()}" for each in needles if each in content)


def _elf_faults(elf: Elf, tree: Path) -> Iterator[str]:
    if elf.glibc > OLDEST_GLIBC:
        yield f"needs glibc {'.'.join(map(str, elf.glibc))}"
    for entry in elf.search_path:
        directory = elf.directory(entry)
        if not (entry.startswith("$ORIGIN") and directory.is_relative_to(tree) and directory.is_dir()):
            yield f"has the stray RPATH {entry!r}"
    for library in elf.needed:
        if not any((elf.directory(entry) / library).exists() for entry in elf.search_path):
            yield f"would take {library} from the host"
