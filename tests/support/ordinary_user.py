"""`python -m tests.support.ordinary_user PROGRAM ARGS...`, started as root, runs a program as nobody.

The checkout or its Python may lie below a directory that only root can enter, such as root's home. They are made
reachable inside a mount namespace of the program's own, so nothing on the host changes.
"""

import os
import pwd
import sys
from pathlib import Path

from tests.support.namespaces import expose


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
