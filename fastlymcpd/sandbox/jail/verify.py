"""Checks on a trial child which of the planned layers are in effect."""

import os
import resource
from dataclasses import dataclass

from fastlymcpd.config.base import MIB
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import prctl, proc
from fastlymcpd.linux.cgroup import Cgroup
from fastlymcpd.sandbox.jail.jail import Jail
from fastlymcpd.sandbox.jail.layers import OOM_SCORE_ADJ, Plan
from fastlymcpd.sandbox.jail.syscalls import can_kill_process
from fastlymcpd.sandbox.protocol import ReadyFrame

_YOUNG_HEAP_MB = 200  # V8 reports its young generation on top of --max-old-space-size
_LIMIT_NAMES = {
    resource.RLIMIT_DATA: "Max data size",
    resource.RLIMIT_CPU: "Max cpu time",
    resource.RLIMIT_NOFILE: "Max open files",
    resource.RLIMIT_FSIZE: "Max file size",
    resource.RLIMIT_CORE: "Max core file size",
}
_FIXES = {
    Layer.VM_CONTEXT: "Use a Node release that fastlymcpd is tested with: 20, 24 or 26.",
    Layer.PERMISSION_MODEL: "Use a Node that has --permission or --experimental-permission.",
    Layer.SECCOMP: "Install libseccomp (apt install libseccomp2, or dnf install libseccomp), and allow filters.",
    Layer.LANDLOCK: "Use Linux 5.13 or newer with landlock in its lsm= list; a container must allow its calls.",
    Layer.HEAP_CAP: "Use a Node that honours --max-old-space-size.",
    Layer.PRLIMIT: "Let the daemon call prlimit64, on a kernel that enforces it; or else limit the container's memory.",
    Layer.OOM_SCORE_ADJ: "Mount /proc writable.",
    Layer.NO_CAPABILITIES: "Run as an ordinary user.",
    Layer.UNDUMPABLE: "Let the daemon call prctl(PR_SET_DUMPABLE).",
    Layer.CGROUP: "Run `fastlymcpd supervise` with a delegated cgroup v2 tree that has memory, pids and cpu.",
}


@dataclass(frozen=True, slots=True)
class Trial:
    pid: int
    ready: ReadyFrame
    denied: dict[str, bool]  # from probes/kernel.cjs
    spawner_is_dumpable: bool


def read_back(planned: Plan, trial: Trial, settings: SandboxSettings) -> list[Protection]:
    jail, ready = planned.jail, trial.ready
    status, score = proc.status(trial.pid), proc.oom_score_adj(trial.pid)
    # gVisor does not show it. The spawner has read its own back before any fork, and a child can't clear it.
    no_new_privs = status.get("NoNewPrivs", "1")
    heap_mb = ready.heap_limit_bytes // MIB
    findings = {
        Layer.VM_CONTEXT: _denial_finding(ready.vm_context, "code from strings"),
        Layer.PERMISSION_MODEL: _denial_finding(ready.permission_model, "a file outside the runner"),
        Layer.SECCOMP: _seccomp_finding(jail, trial),
        Layer.LANDLOCK: _denial_finding(bool(jail.landlock) and trial.denied["landlock"], "its own /proc entry"),
        Layer.HEAP_CAP: (0 < heap_mb <= settings.heap_mb + _YOUNG_HEAP_MB, f"V8's heap limit is {heap_mb} MiB"),
        Layer.PRLIMIT: _rlimit_finding(planned, trial),
        Layer.OOM_SCORE_ADJ: (score == OOM_SCORE_ADJ, f"a child's oom_score_adj is {score}"),
        Layer.NO_CAPABILITIES: (
            int(status["CapPrm"], 16) == 0 and no_new_privs == "1",
            f"a child has CapPrm {status['CapPrm']} and NoNewPrivs {no_new_privs}",
        ),
        Layer.UNDUMPABLE: (
            not (prctl.is_dumpable() or trial.spawner_is_dumpable),
            f"dumpable: listener {int(prctl.is_dumpable())}, spawner {int(trial.spawner_is_dumpable)}",
        ),
    }
    if jail.cgroup:
        findings[Layer.CGROUP] = _cgroup_finding(jail, trial.pid)
    return [
        Protection(layer, on, planned.unavailable.get(layer, reason), "" if on else _FIXES[layer])
        for layer, (on, reason) in findings.items()
    ]


def _denial_finding(refused: bool, what: str) -> tuple[bool, str]:
    return refused, f"a trial child was {'refused' if refused else 'allowed'} {what}"


def _seccomp_finding(jail: Jail, trial: Trial) -> tuple[bool, str]:
    on, reason = _denial_finding(bool(jail.seccomp) and trial.denied["seccomp"], "a system call")
    if on and not can_kill_process():
        reason += "; this kernel has no KILL_PROCESS, so a violation raises SIGSYS"
    return on, reason


def _rlimit_finding(planned: Plan, trial: Trial) -> tuple[bool, str]:
    # gVisor accepts and shows a data limit, but applies it to brk alone.
    if not trial.denied["prlimit"]:
        return _denial_finding(False, "more memory than its data limit")
    if not (limits := proc.soft_limits(trial.pid)):
        return False, "/proc does not show a child's limits"
    as_planned = all(limits.get(_LIMIT_NAMES[limit]) == soft for limit, soft, _ in planned.jail.rlimits)
    shown = ", ".join(f"{name.removeprefix('Max ')} {limits.get(name)}" for name in _LIMIT_NAMES.values())
    return as_planned and Layer.PRLIMIT not in planned.unavailable, shown


def _cgroup_finding(jail: Jail, pid: int) -> tuple[bool, str]:
    cgroup = Cgroup.of(pid)
    if cgroup is None or cgroup == Cgroup.of(os.getpid()):
        return False, "a trial child had no cgroup of its own"
    found = {file: cgroup.read(file) for file in jail.cgroup_limits if cgroup.has(file)}
    # A kernel without swap accounting has no such file, and no way to give us one.
    missing = [file for file, value in jail.cgroup_limits.items() if found.get(file) != value]
    if missing and missing != ["memory.swap.max"]:
        return False, f"a trial child's cgroup lacked {', '.join(missing)}"
    return True, "a trial child's cgroup had " + ", ".join(f"{file} {value}" for file, value in found.items())
