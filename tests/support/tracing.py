"""Every program that a process of the test's own starts, and its descendants, as strace sees them."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

_STRING = re.compile(r'"((?:\\x[0-9a-f]{2})*)"')
_EXEC = re.compile(r'execve(?:at)?\(.*?(".*?"), \[(.*?)\], \[(.*?)\].*\) += 0')
_FORK = re.compile(r"(?:clone3?|v?fork)\(.*\) += (\d+)")


@dataclass(frozen=True)
class Program:
    path: str
    argv: list[str]
    environment: list[str]
    parent: "Program | None"


def require(program):
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


class Trace:
    """Start a command with `prefix` in front of it; it keeps its pid."""

    def __init__(self, directory):
        if os.geteuid() != 0:
            pytest.skip("the server is not dumpable, so only root's strace can read its arguments")
        self._stem = Path(directory, "trace")
        calls = "trace=execve,execveat,clone,clone3,fork,vfork"
        whole = ["-v", "-xx", "-s", "131072"]
        self.prefix = [require("strace"), "-D", "-ff", "--seccomp-bpf", "-e", calls, *whole, "-o", str(self._stem)]

    def programs(self, pid):
        """Call it once that process has ended."""
        return list(self._follow(pid, None, None))

    def _follow(self, pid, parent, current):
        log = self._stem.with_suffix(f".{pid}")
        wait_until(lambda: log.exists() and "+++ " in log.read_text())
        for line in log.read_text().splitlines():
            if found := _EXEC.match(line):
                (path,), argv, environment = map(_strings, found.groups())
                yield (current := Program(path, argv, environment, parent))
            elif found := _FORK.match(line):
                yield from self._follow(int(found[1]), parent if "CLONE_THREAD" in line else current, current)


def _strings(text):
    return [os.fsdecode(bytes.fromhex(each.replace("\\x", ""))) for each in _STRING.findall(text)]
