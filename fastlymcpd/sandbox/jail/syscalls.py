"""The system calls that a child may make. Any other kills it, which is audited as a violation."""

import errno
import fcntl
import os
import secrets
import signal

from fastlymcpd.linux import libseccomp, prctl
from fastlymcpd.sandbox.jail.jail import OWN_PID, Filter

CLONE_THREAD = 0x10000
_KILL_PROCESS_API = 3  # the level at which libseccomp has found that the kernel has that action
_SIGNALS = range(1, 65)
_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument

_ALLOWED = {
    "open descriptors": "read readv pread64 write writev lseek close dup dup2 dup3 fstat",
    "file metadata": "access faccessat faccessat2 stat lstat newfstatat statx readlink readlinkat getcwd",
    "memory": "brk mmap mremap munmap mprotect madvise membarrier pkey_alloc pkey_free pkey_mprotect",
    "threads": "futex rseq set_robust_list set_tid_address arch_prctl sched_yield exit exit_group",
    "the event loop": "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2 pipe2 poll ppoll",
    "its own signals": "rt_sigprocmask rt_sigreturn sigaltstack restart_syscall",
    "time": "clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time",
    "process information": "getpid getppid gettid getuid geteuid getgid getegid capget getrusage getrlimit",
    "system information": "getrandom uname sysinfo getcpu sched_getaffinity sched_getparam sched_getscheduler",
}

# Node and its libraries try these, and carry on without them.
_REFUSED = {
    errno.ENOSYS: "clone3 io_uring_setup",  # only on ENOSYS does glibc fall back to clone, which we can filter
    errno.ENOTTY: "ioctl",
    errno.EPERM: "getpriority setpriority sched_setaffinity sched_setscheduler getdents64 statfs fstatfs mlock mlock2"
    " mincore mseal get_mempolicy",
}

_FCNTL_COMMANDS = (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD_CLOEXEC)
_PRCTL_OPTIONS = (prctl.PR_SET_NAME, prctl.PR_GET_NAME, prctl.PR_SET_VMA, prctl.PR_CAPBSET_READ)
_OPEN_FOR_CHANGE = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC


def can_kill_process() -> bool:
    """gVisor, and Linux before 4.14, would kill only the calling thread. There the filter raises SIGSYS instead."""
    return bool(libseccomp.load().get_api() >= _KILL_PROCESS_API)


def compile_filter() -> Filter:
    """Raises OSError where libseccomp is missing."""
    lib = libseccomp.load()
    violation = lib.KILL_PROCESS if can_kill_process() else lib.TRAP
    rules = lib.SyscallFilter(violation)
    rules.set_attr(lib.Attr.ACT_BADARCH, violation)

    def add(action: int, name: str, *conditions: object) -> None:
        # A negative number is a call that this architecture, or this libseccomp, does not have.
        if lib.resolve_syscall(lib.Arch.NATIVE, name) >= 0:
            rules.add_rule(action, name, *conditions)

    def allow_if(name: str, argument: int, mask: int, value: int) -> None:
        add(lib.ALLOW, name, lib.Arg(argument, lib.MASKED_EQ, mask, value))

    for name in " ".join(_ALLOWED.values()).split():
        add(lib.ALLOW, name)
    for code, names in _REFUSED.items():
        for name in names.split():
            add(lib.ERRNO(code), name)
    for command in _FCNTL_COMMANDS:  # not F_SETOWN, which signals other processes
        allow_if("fcntl", 1, _INT, command)
    for option in _PRCTL_OPTIONS:  # not PR_SET_PDEATHSIG, which would let it outlive us
        allow_if("prctl", 0, _INT, option)
    allow_if("open", 1, _OPEN_FOR_CHANGE, os.O_RDONLY)
    allow_if("openat", 2, _OPEN_FOR_CHANGE, os.O_RDONLY)
    allow_if("clone", 0, CLONE_THREAD, CLONE_THREAD)
    allow_if("prlimit64", 0, _INT, 0)
    allow_if("tgkill", 0, _INT, OWN_PID)  # abort()
    if violation == lib.KILL_PROCESS:
        add(lib.ALLOW, "rt_sigaction")
    else:
        # SIGSYS must stay fatal. Node resets every signal as it starts, and aborts on an error, so we feign success.
        for number in _SIGNALS:
            if number != signal.SIGSYS:
                allow_if("rt_sigaction", 0, _INT, number)
        sigsys = lib.Arg(0, lib.MASKED_EQ, _INT, signal.SIGSYS)
        add(lib.ALLOW, "rt_sigaction", sigsys, lib.Arg(1, lib.EQ, 0))
        add(lib.ERRNO(0), "rt_sigaction", sigsys, lib.Arg(1, lib.NE, 0))

    # The filter is in place before the exec of Node, so it must allow that one. execve has no fourth argument; we
    # demand a random one, which the exec itself wipes from the process.
    exec_key = secrets.randbits(64)
    add(lib.ALLOW, "execve", lib.Arg(3, lib.EQ, exec_key))
    return Filter(libseccomp.export(rules).hex(), lib.resolve_syscall(lib.Arch.NATIVE, "execve"), exec_key)
