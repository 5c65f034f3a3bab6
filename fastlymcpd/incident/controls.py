"""The freezes and blocks that bind this host: one file for each record, under the state directory.

Nothing is locked, so a stuck process can't hold up a freeze. The service user owns the directory, so root does all its
reading and writing there as that user.
"""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fastlymcpd.incident.control import ID_PATTERN, LIFTED, SET, Act, Control, active_ids
from fastlymcpd.linux.files import write_atomically
from fastlymcpd.linux.fsuid import as_owner

DIRECTORY = "controls"
KEEP_LIFTED_SECONDS = 30 * 86400
_MAX_RECORD_BYTES = 64 * 1024
_RECORD_NAME = re.compile(rf"{ID_PATTERN}\.(?:{SET}|{LIFTED})")
_UNLISTED_ID = "0" * 16


class Controls:
    """A record that has been seen is remembered, so only a lift ends a control, and removing its file does not."""

    def __init__(self, state_directory: Path | None) -> None:
        self.records: dict[str, Control] = {}  # by name
        self.store_error = ""  # why the last exchange with a shared store failed
        self._state = state_directory
        self._directory = state_directory and str(state_directory / DIRECTORY)
        self._listing: list[str] | None = []  # None has the next call read the files again
        self._unreadable: list[Control] = []
        self._active: Sequence[Control] = ()

    def active(self) -> Sequence[Control]:
        """As of this moment, oldest first. Unless something has changed, it costs one listing of the directory."""
        if self._directory is None:
            return self._active
        try:
            listing = os.listdir(self._directory)  # noqa: PTH208 (it runs before every call)
        except FileNotFoundError:
            listing = []
        except OSError as error:
            # A server whose state directory is closed to it still serves.
            if os.path.lexists(self._directory):
                self._listing, self._unreadable = None, [_stand_in(_UNLISTED_ID, self._directory, error.strerror)]
                self._update()
                return self._active
            listing = []
        if listing != self._listing:
            self._load(listing)
        return self._active

    def remember(self, records: Iterable[Control]) -> None:
        """They bind this process even if they can't be saved."""
        self.records |= {record.name: record for record in records}
        self._listing = None
        self._update()

    def save(self, records: Sequence[Control]) -> None:
        """Makes them bind every process on this host. Safe on any thread. Raises OSError."""
        if not records:
            return
        if (state := self._state) is None:
            raise OSError(0, "there is no state directory")

        def write() -> None:
            for directory in (state, state / DIRECTORY):
                directory.mkdir(0o700, parents=True, exist_ok=True)
            for record in records:
                write_atomically(state / DIRECTORY / record.name, record.model_dump_json().encode() + b"\n")

        as_owner(state, write)

    def prune(self, shared: Iterable[Control]) -> None:
        """Removes the files of controls that were lifted long ago. The store must have these records."""
        old = [each for each in shared if each.lifted and each.lifted.at < time.time() - KEEP_LIFTED_SECONDS]
        if not (old and (state := self._state)):
            return

        def remove() -> None:
            for control in old:
                for name in (f"{control.id}.{SET}", control.name):
                    (state / DIRECTORY / name).unlink(missing_ok=True)

        with suppress(OSError):
            as_owner(state, remove)

    def _load(self, listing: list[str]) -> None:
        assert self._state
        directory = self._state / DIRECTORY
        new = [name for name in listing if name not in self.records and _RECORD_NAME.fullmatch(name)]
        problems: dict[str, str | None] = {}

        def read() -> None:
            for name in new:
                try:
                    self.records[name] = _read(directory / name)
                except FileNotFoundError:
                    pass  # pruned since the listing
                except (OSError, ValueError) as error:
                    problems[name] = error.strerror if isinstance(error, OSError) else "it is damaged"

        try:
            if new:
                as_owner(self._state, read)
        except OSError as error:
            problems = dict.fromkeys(new, error.strerror)
        # A record that can't be read may be a freeze, so it counts as one. A lift that can't be read lifts nothing.
        self._unreadable = [
            _stand_in(name.partition(".")[0], directory / name, why)
            for name, why in problems.items()
            if name.endswith(SET)
        ]
        self._listing = None if problems else listing
        self._update()

    def _update(self) -> None:
        records = {control.name: control for control in self._unreadable} | self.records
        found = (records[f"{control_id}.{SET}"] for control_id in active_ids(records))
        self._active = sorted(found, key=lambda control: (control.made.at, control.id))


def _read(path: Path) -> Control:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        control = Control.model_validate_json(os.read(descriptor, _MAX_RECORD_BYTES))
    finally:
        os.close(descriptor)
    if control.name != path.name:
        raise ValueError("the record is another's")
    return control


def _stand_in(control_id: str, path: str | Path, why: str | None) -> Control:
    reason = f"{str(path)[-500:]} can't be read: {why}"
    return Control(id=control_id, kind="freeze", made=Act(by="fastlymcpd", at=time.time(), reason=reason))
