"""`python -m tests.support.ordinary_user PROGRAM ARGS...`, started as root, runs a program as nobody.

The checkout or its Python may lie below a directory that only root can enter, such as root's home. They are made
reachable inside a mount namespace of the program's own, so nothing on the host changes.
"""

import os
import pwd
import sys
from pathlib import Path

from fastlymcpd.linux import libc

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def closed_ancestor(path):
    return next((parent for parent in reversed((path, *path.parents)) if not parent.stat().st_mode & 0o001), None)


def expose(paths):
    hidden = {path: closed for path in paths if (closed := closed_ancestor(path))}
    if not hidden:
        return
    libc.call("unshare", CLONE_NEWNS)
    libc.call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)
    # A closed directory that is itself wanted is shown entry by entry.
    wanted = [entry for path, closed in hidden.items() for entry in (path.iterdir() if path == closed else [path])]
    handles = {path: (os.open(path, os.O_PATH), path.is_dir()) for path in wanted}
    for closed in set(hidden.values()):
        libc.call("mount", b"tmpfs", bytes(closed), b"tmpfs", 0, b"mode=755")
    for path, (handle, is_dir) in sorted(handles.items()):
        path.mkdir(parents=True, exist_ok=True) if is_dir else path.touch()
        libc.call("mount", f"/proc/self/fd/{handle}".encode(), bytes(path), None, MS_BIND | MS_REC, None)


def main():
    checkout = Path(__file__).resolve().parents[2]
    os.umask(0o022)
    expose({checkout, Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve()})
    os.chdir(checkout)
    nobody = pwd.getpwnam("nobody")
    os.setgroups([])
    os.setgid(nobody.pw_gid)
    os.setuid(nobody.pw_uid)
    path = os.pathsep.join(part for part in os.get_exec_path() if os.access(part, os.X_OK))
    os.execve(
        sys.argv[1], sys.argv[1:], os.environ | {"HOME": "/", "USER": "nobody", "LOGNAME": "nobody", "PATH": path}
    )


if __name__ == "__main__":
    main()
