"""One cgroup v2 directory. See the kernel's admin-guide/cgroup-v2."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True, slots=True)
class Cgroup:
    path: Path

    @staticmethod
    def of(pid: int) -> "Cgroup | None":
        """None on a host that has only cgroup v1."""
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                return Cgroup(CGROUP_ROOT / line.removeprefix("0::/"))
        return None

    def create(self, name: str) -> "Cgroup":
        (self.path / name).mkdir()
        return Cgroup(self.path / name)

    def children(self) -> list["Cgroup"]:
        return [Cgroup(path) for path in self.path.iterdir() if path.is_dir()]

    def has(self, file: str) -> bool:
        return (self.path / file).exists()

    def read(self, file: str) -> str:
        return (self.path / file).read_text().strip()

    def write(self, file: str, value: str) -> None:
        (self.path / file).write_text(value)

    def enter(self) -> None:
        self.write("cgroup.procs", "0")

    def oom_kills(self) -> int:
        return int(dict(line.split() for line in self.read("memory.events").splitlines())["oom_kill"])

    def memory_limit_bytes(self) -> int | None:
        """The tightest memory.max from here to the root."""
        lineage = (Cgroup(path) for path in (self.path, *self.path.parents) if path.is_relative_to(CGROUP_ROOT))
        limits = (cgroup.read("memory.max") for cgroup in lineage if cgroup.has("memory.max"))
        return min((int(limit) for limit in limits if limit != "max"), default=None)

    def destroy(self) -> bool:
        """Kills what is inside and removes the cgroup. False while something is still dying: try again."""
        with suppress(OSError):  # cgroup.kill came with Linux 5.14
            self.write("cgroup.kill", "1")
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()
