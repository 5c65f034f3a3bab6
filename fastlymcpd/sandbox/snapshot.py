"""A startup snapshot of Node with the runner in it. The packages build one, and keep it beside their Node."""

import hashlib
import subprocess
from collections.abc import Sequence
from pathlib import Path


class SnapshotError(Exception):
    pass


class Snapshot:
    """The snapshot of one build of Node and one runner. Its name depends on both, so no other pair finds it."""

    def __init__(self, programs: Sequence[Path], version: str, runner: Path) -> None:
        """`programs` is Node's executable, and then its libnode if it has one. `runner` is main.js."""
        self._node = programs[0]
        self._runner = runner
        scripts = sorted(runner.parent.rglob("*.js"))
        self._sources = [*programs, *scripts]
        self._stamps = _stamps(self._sources)
        sizes = [program.stat().st_size for program in programs]
        identity = repr([version, sizes, [(script.name, script.read_bytes()) for script in scripts]])
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self.path = self._node.with_name(f"{self._node.name}-{digest}.snapshot")

    def add_to(self, command: list[str]) -> list[str]:
        """Call it for each child, since an upgrade replaces Node and the runner while the listener serves."""
        if not self.path.exists() or _stamps(self._sources) != self._stamps:
            return command
        *start, script = command
        return [*start, f"--snapshot-blob={self.path}", script]

    def build(self) -> None:
        # Node stores its arguments in the snapshot, so none of them names a directory.
        argv = ["node", "--snapshot-blob=/dev/stdout", "--build-snapshot-config=snapshot.json"]
        done = subprocess.run(
            argv, executable=self._node, cwd=self._runner.parent, env={}, capture_output=True, check=False
        )
        if done.returncode:
            raise SnapshotError(f"{self._node} could not build a snapshot: {done.stderr.decode(errors='replace')}")
        self.path.write_bytes(done.stdout)


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int, int]] | None:
    try:
        return [(found.st_ino, found.st_size, found.st_mtime_ns) for found in map(Path.stat, paths)]
    except OSError:
        return None
