"""Runs a command on a host that denies some system calls, by a seccomp filter that only the command inherits."""

import errno
import os
import sys

from fastlymcpd.linux import libseccomp, prctl

SECCOMP_GET_ACTION_AVAIL = 2

# For each name: the error, the call, and conditions as (argument, comparison, value).
DENIALS = {
    "setrlimit": [(errno.EPERM, "setrlimit"), (errno.EPERM, "prlimit64", (2, "NE", 0))],
    "prlimit64": [(errno.ENOSYS, "setrlimit"), (errno.ENOSYS, "getrlimit"), (errno.ENOSYS, "prlimit64")],
    "core limit": [(errno.EACCES, "prlimit64", (1, "EQ", 4), (2, "NE", 0))],
    # As gVisor does: it accepts the limit, and mmap ignores it.
    "data limit has no effect": [(0, "prlimit64", (1, "EQ", 2), (2, "NE", 0))],
    "seccomp": [(errno.EPERM, "seccomp"), (errno.EPERM, "prctl", (0, "EQ", prctl.PR_SET_SECCOMP))],
    "landlock_add_rule": [(errno.EPERM, "landlock_add_rule")],
    "landlock_restrict_self": [(errno.EPERM, "landlock_restrict_self")],
    "dumpable": [(errno.EPERM, "prctl", (0, "EQ", prctl.PR_SET_DUMPABLE))],
    "capset": [(errno.EPERM, "capset")],
    "no_new_privs has no effect": [(0, "prctl", (0, "EQ", prctl.PR_SET_NO_NEW_PRIVS))],
    # gVisor's answers.
    "KILL_PROCESS": [(errno.EINVAL, "seccomp", (0, "EQ", SECCOMP_GET_ACTION_AVAIL))],
    "securebits": [(errno.EPERM, "prctl", (0, "EQ", prctl.PR_SET_SECUREBITS))],
}


def denying(*names):
    """The words to put before a command."""
    return [sys.executable, __file__, ",".join(names)]


def main(names, *command):
    lib = libseccomp.load()
    rules = lib.SyscallFilter(lib.ALLOW)
    rules.set_attr(lib.Attr.CTL_NNP, int(os.geteuid() != 0))  # where we can, leave that to the command
    for code, call, *conditions in (rule for name in names.split(",") for rule in DENIALS[name]):
        arguments = [lib.Arg(index, getattr(lib, comparison), value) for index, comparison, value in conditions]
        rules.add_rule(lib.ERRNO(code), call, *arguments)
    rules.load()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
