"""Reads and writes a process's files in /proc. See proc(5)."""

import ctypes
import os
import re
from pathlib import Path
from typing import Literal

_ARG_START, _ARG_END, _ENV_START, _ENV_END = 48, 49, 50, 51  # fields of /proc/PID/stat


def status(pid: int | Literal["self"]) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def soft_limits(pid: int) -> dict[str, int | None]:
    """By the kernel's names, such as "Max data size". None is unlimited. Empty where /proc has no such file."""
    try:
        text = Path(f"/proc/{pid}/limits").read_text()
    except FileNotFoundError:
        return {}
    rows = re.findall(r"^(Max [a-z ]+?) +(\d+|unlimited) ", text, re.MULTILINE)
    return {name: int(value) if value.isdigit() else None for name, value in rows}


def oom_score_adj(pid: int) -> int:
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


def set_oom_score_adj(pid: int, score: int) -> None:
    Path(f"/proc/{pid}/oom_score_adj").write_text(str(score))


def cores_are_piped() -> bool:
    try:
        return Path("/proc/sys/kernel/core_pattern").read_text().startswith("|")
    except OSError:
        return False


def wipe(secret: str) -> None:
    """Overwrites a value in this process's cmdline and environ, which show its memory as it was at the exec."""
    # The second field may hold spaces, so count from its closing bracket: what follows is the third.
    fields = dict(enumerate(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split(), start=3))
    value = re.compile(b"(?<=[=\0])" + re.escape(os.fsencode(secret)) + b"(?=\0)")
    for first, last in ((_ARG_START, _ARG_END), (_ENV_START, _ENV_END)):
        start, end = int(fields[first]), int(fields[last])
        for match in value.finditer(ctypes.string_at(start, end - start)):
            ctypes.memset(start + match.start(), ord("x"), len(match[0]))
