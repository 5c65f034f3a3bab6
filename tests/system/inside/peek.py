"""`peek.py PID`: prints which ways into that process are open to this one."""

import ctypes
import json
import sys
from pathlib import Path

PTRACE_SEIZE = 0x4206


def can_open(path):
    try:
        Path(path).open("rb").close()
    except (PermissionError, FileNotFoundError):
        return False
    return True


pid = int(sys.argv[1])
ways = {name: can_open(f"/proc/{pid}/{name}") for name in ("environ", "mem")}
ways["ptrace"] = ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0
print(json.dumps(sorted(name for name, is_open in ways.items() if is_open)))
