"""Whether the kernel keeps a user's processes from tracing one another."""

from pathlib import Path

from fastlymcpd.config.hardening import Layer, Protection


def check() -> Protection:
    scope = ptrace_scope()
    if scope is None:
        reason = "there is no kernel.yama.ptrace_scope to read"
        return Protection(Layer.YAMA, False, reason, "Boot a kernel that has Yama, and don't set ProcSubset=pid.")
    reason = f"kernel.yama.ptrace_scope is {scope}"
    if scope == 0:
        fix = "Put kernel.yama.ptrace_scope = 1 in /etc/sysctl.d/60-ptrace.conf and run sysctl --system."
        return Protection(Layer.YAMA, False, reason, fix)
    return Protection(Layer.YAMA, True, reason)


def ptrace_scope() -> int | None:
    """None where the kernel has no Yama."""
    try:
        return int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
    except OSError:
        return None
