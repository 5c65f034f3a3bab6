"""The service user, and the drop to it."""

import importlib
import logging
import os
import pwd
import resource
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType

from fastlymcpd.config.base import ConfigError
from fastlymcpd.linux import proc, rlimit
from fastlymcpd.linux.prctl import (
    PR_GET_SECUREBITS,
    PR_SET_SECUREBITS,
    drop_capabilities,
    has_no_new_privs,
    known_capabilities,
    set_dumpable,
)
from fastlymcpd.linux.prctl import prctl as call_prctl

# SECBIT_NOROOT, and the locks on it, on NO_SETUID_FIXUP and on KEEP_CAPS.
SECUREBITS = 0b10_1011
# With a piped core_pattern the kernel ignores a limit of 0. It dumps nothing, to a pipe or a file, at 1.
NO_CORE_BYTES = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class User:
    uid: int
    gid: int


def service_user(name: str) -> User:
    """Started as anyone but root, the service stays that user."""
    if os.geteuid() != 0:
        return User(os.geteuid(), os.getegid())
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise ConfigError(
            f'supervisor.user is "{name}", and there is no such user. Create it with: useradd --system {name}'
        ) from None
    if 0 in (entry.pw_uid, entry.pw_gid):
        raise ConfigError(f'supervisor.user is "{name}", whose uid or gid is 0. Name an unprivileged user.')
    return User(entry.pw_uid, entry.pw_gid)


def _python_prctl() -> ModuleType:
    """Imported late: it is an optional dependency, and `doctor` uses this package without it."""
    try:
        return importlib.import_module("prctl")
    except ImportError as error:
        raise ConfigError(f"supervise needs python-prctl ({error}). Install the extra [supervisor].") from error


def withhold_ptrace() -> None:
    """Keeps CAP_SYS_PTRACE, which overrides both Yama and being undumpable, from the programs that we start.

    Removing a capability from the inheritable set also removes it from the ambient set.
    """
    _python_prctl().cap_inheritable.sys_ptrace = False


def drop(user: User) -> None:
    """Becomes `user` for good, with no other group and no capability, or raises ConfigError."""
    prctl = _python_prctl()
    was_root = os.geteuid() == 0
    try:
        if was_root:
            # By number: the kernel may know capabilities that the library can't name.
            for capability in known_capabilities():
                prctl.capbset_drop(capability)
            _lock_securebits()
            os.setgroups([])
        _set_ids(user)
    except OSError as error:
        raise ConfigError(
            f"Root can't be dropped: {error}. Allow CAP_SETUID, CAP_SETGID and CAP_SETPCAP, "
            "or start as the service user."
        ) from error
    with suppress(OSError):  # capset may be denied to a user who has nothing to drop; verify_drop decides
        for capabilities in (prctl.cap_inheritable, prctl.cap_effective, prctl.cap_permitted):
            capabilities.limit()
    prctl.set_no_new_privs(1)
    # A change of uid resets this flag, so it comes last.
    set_dumpable(False)
    with suppress(OSError):  # where the kernel lacks this, as older gVisors do, init reaps the orphans
        prctl.set_child_subreaper(1)
    _forbid_core_dumps()
    verify_drop(user, was_root)


def _lock_securebits() -> None:
    """These repeat what no_new_privs and the empty bounding set ensure, so a kernel that lacks them is accepted."""
    try:
        call_prctl(PR_SET_SECUREBITS, SECUREBITS)
    except OSError as error:
        # With CAP_SETPCAP, which emptying the bounding set has just used, Linux refuses only over a locked bit.
        if _securebits():
            raise
        log.warning("securebits can't be set (%s), as under gVisor. Root is dropped without them.", error.strerror)


def _securebits() -> int:
    try:
        return call_prctl(PR_GET_SECUREBITS)
    except OSError:
        return 0


def _forbid_core_dumps() -> None:
    core_bytes = NO_CORE_BYTES if rlimit.hard_limit(resource.RLIMIT_CORE) else 0
    try:
        rlimit.set_limit(resource.RLIMIT_CORE, core_bytes, core_bytes)
    except OSError as error:
        log.warning("the limit on core dumps can't be set: %s. Let the daemon call prlimit64.", error.strerror)


def drop_for_trial(user: User) -> None:
    """Like `drop`, for `doctor`, which must work without python-prctl. It leaves the bounding set and securebits."""
    try:
        os.setgroups([])
        _set_ids(user)
    except OSError as error:
        raise ConfigError(f"Root can't be dropped: {error}. Run doctor as an ordinary user.") from error
    drop_capabilities()
    set_dumpable(False)
    verify_drop(user, was_root=False)


def _set_ids(user: User) -> None:
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)


def verify_drop(user: User, was_root: bool) -> None:
    """Checks the ids and capabilities in /proc, then checks that root can't be regained. Raises ConfigError."""
    expected = {"Uid": [user.uid] * 4, "Gid": [user.gid] * 4, "NoNewPrivs": [1]}
    expected |= {name: [0] for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")}
    if was_root:
        expected |= {"Groups": [], "CapBnd": [0]}
    # gVisor's /proc has no NoNewPrivs, and before it had ambient capabilities, no CapAmb. Those are a subset of CapPrm.
    found = {"NoNewPrivs": str(int(has_no_new_privs())), "CapAmb": "0"} | proc.status("self")
    for name, values in expected.items():
        if [int(word, 16 if name.startswith("Cap") else 10) for word in found[name].split()] != values:
            raise ConfigError(f"The drop of privileges failed: {name} is still {' '.join(found[name].split())}.")
    for regain in (os.setuid, os.seteuid):
        try:
            regain(0)
        except OSError:
            continue
        raise ConfigError("The drop of privileges failed: root could be regained.")
