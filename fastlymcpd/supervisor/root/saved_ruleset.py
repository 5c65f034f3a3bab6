"""Finds copies of our nftables table in the host's saved ruleset.

`nft list ruleset > /etc/nftables.conf` saves every table, and nothing lets one opt out. Only its owner may write to
ours, so the whole file fails to load while a table of that name is ours. By then `systemctl restart nftables` has
already flushed the host's firewall.
"""

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TABLE = "inet fastlymcpd"
TABLE_NAMES = rf"{TABLE}(?:_[0-9]+)?"
# Debian's, SUSE's and Arch's; Fedora's and RHEL's; Alpine's; Gentoo's.
FILES = ("/etc/nftables.conf", "/etc/sysconfig/nftables.conf", "/etc/nftables.nft", "/var/lib/nftables/rules-save")
_INCLUDE_DIRECTORY = "/etc"  # where nft looks for a relative path
_MAX_FILES = 1000
_STATEMENT = re.compile(rf'\s*(?:table ({TABLE_NAMES}) \{{|include\s+"([^"\0]+)")')


@dataclass(frozen=True, slots=True)
class SavedCopy:
    file: Path
    table: str

    def warning(self, table_in_use: str | None) -> str:
        if self.table == table_in_use:
            harm = (
                "That file can't be loaded while the service holds the table, "
                "so restarting nftables would leave this host with no firewall."
            )
        else:
            harm = "The service takes another name for its table, so that the file still loads."
        remove = shlex.join(["sed", "-i", f"/^table {self.table} {{/,/^}}/d", str(self.file)])
        return f"{self.file} has a saved copy of the service's table {self.table}. {harm} Remove the copy: {remove}"


class SavedRuleset:
    """Reads a file again only when it has changed, so it is cheap to ask often."""

    def __init__(self) -> None:
        self._statements: dict[Path, tuple[tuple[int, int], list[tuple[str | None, str | None]]]] = {}

    def copies(self) -> list[SavedCopy]:
        """In the files that this user may read, and in those that they include."""
        found, waiting, seen = [], list(FILES), set[Path]()
        while waiting and len(seen) < _MAX_FILES:
            if (file := Path(os.path.realpath(waiting.pop(0)))) in seen:
                continue
            seen.add(file)
            for table, include in self._read(file):
                if table:
                    found.append(SavedCopy(file, table))
                elif include:
                    waiting += sorted(glob.glob(str(Path(_INCLUDE_DIRECTORY, include))))  # noqa: PTH207 - absolute
        return list(dict.fromkeys(found))

    def _read(self, file: Path) -> list[tuple[str | None, str | None]]:
        with suppress(OSError):
            if file.is_file():
                status = file.stat()
                version = status.st_ino, status.st_ctime_ns
                if file not in self._statements or self._statements[file][0] != version:
                    self._statements[file] = version, list(_statements(file))
                return self._statements[file][1]
        return []


def _statements(file: Path) -> Iterator[tuple[str | None, str | None]]:
    with file.open(encoding="utf-8", errors="surrogateescape") as lines:
        yield from ((found[1], found[2]) for line in lines if (found := _STATEMENT.match(line)))


def unsaved_name(copies: Sequence[SavedCopy]) -> str:
    """A name for our table that leaves the saved ruleset loadable. A copy that nft loads goes when nft exits."""
    taken = {copy.table for copy in copies}
    names = itertools.chain([TABLE], (f"{TABLE}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)
