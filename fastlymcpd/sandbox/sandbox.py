"""The sandbox's interface: it runs a trial execution at the start, then supplies ready children."""

import asyncio
import json
import logging
import os
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import proc
from fastlymcpd.resources.share import Resources, Share
from fastlymcpd.sandbox import protocol
from fastlymcpd.sandbox.child import Child, Exit, LaunchError
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.sandbox.execution import CallHandler, SnippetRun
from fastlymcpd.sandbox.jail import file_capabilities, layers
from fastlymcpd.sandbox.jail.verify import Trial, read_back
from fastlymcpd.sandbox.launcher import Launcher
from fastlymcpd.sandbox.node import PROBES, START_SECONDS, Node, find_node, refuse_inspector
from fastlymcpd.sandbox.outcome import Ending, Returned
from fastlymcpd.sandbox.pool import Pool
from fastlymcpd.sandbox.protocol import ProtocolError, ReadyFrame, Reply, ResultLimits, Setup

_STARTING_PER_CORE = 2
_TRIAL_CODE = "return 6 * 7"

log = logging.getLogger(__name__)


class Sandbox:
    """An async context manager. Entering it raises ConfigError if this host can't run a snippet."""

    node: Node
    pool: Pool

    def __init__(
        self, settings: SandboxSettings, setup: Setup, cgroup: Path | None = None, *, needs_node: bool = True
    ) -> None:
        """Without `needs_node`, a host with no usable Node on its PATH gives a sandbox that is `unavailable`."""
        self.settings = settings
        self.protections: list[Protection] = []
        self.unavailable: str | None = None  # why no snippet can run
        self._needs_node = needs_node or settings.node is not None
        self._setup = setup
        self._setup_frame = protocol.setup_frame(setup)
        self._cgroup = cgroup

    @property
    def node_version(self) -> str:
        return "none" if self.unavailable else self.node.version

    async def __aenter__(self) -> Self:
        refuse_inspector(os.environ)
        try:
            self.node = await find_node(self.settings.node)
        except ConfigError as error:
            if self._needs_node:
                raise
            log.warning("no code can run: %s", error)
            self.unavailable = str(error)
            self.pool, self._cleanup = Pool(self._start_child, 0, 0), AsyncExitStack()
            return self
        self._command = self.node.runner_command(self.settings.heap_mb)
        plan = layers.plan(self.node, self.settings, self._cgroup)
        self._launcher = Launcher(plan.jail)
        advice = file_capabilities.advice(self.node.path)
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(lambda: self._launcher.close())  # the trial may replace it
            try:
                self.protections = await self._trial(plan)
            except LaunchError as error:
                raise ConfigError(
                    f"the trial execution on {self.node.path} failed: {error}\n{advice}".strip()
                ) from None
            if advice:
                log.warning("a child may outlive a killed daemon, until its CPU limit: %s", advice)
            max_starting = _STARTING_PER_CORE * len(os.sched_getaffinity(0))
            self.pool = Pool(self._start_child, self.settings.ready_children, max_starting)
            cleanup.push_async_callback(self.pool.close)
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def run(
        self,
        child: Child,
        code: str,
        answer: CallHandler,
        console: ConsoleLog,
        deadline: Deadline,
        share: Share,
        *,
        limits: ResultLimits | None = None,
        inputs: str = "",
    ) -> Ending:
        """Runs a snippet in a child from the pool, which is then killed. `inputs` is JSON, or empty."""
        setup = replace(self._setup, results=limits) if limits else self._setup
        return await SnippetRun(child, self.settings, setup, console, share).run(code, answer, deadline, inputs)

    async def _start_child(self) -> Child:
        child, _ = await self._boot(self._setup_frame)
        return child

    async def _boot(self, setup_frame: bytes) -> tuple[Child, ReadyFrame]:
        try:
            async with asyncio.timeout(START_SECONDS), AsyncExitStack() as cleanup:
                child = await self._launcher.launch(self.node.snapshot.add_to(self._command))
                cleanup.callback(child.close)
                child.write(setup_frame)
                ready = await self._read_ready_frame(child)
                self._make_oom_victim(child)
                cleanup.pop_all()
                return child, ready
        except TimeoutError:
            raise LaunchError(f"Node was not ready in {START_SECONDS} s") from None

    def _make_oom_victim(self, child: Child) -> None:
        """Must follow the exec: until then the child is undumpable like its parent, so root owns its /proc files."""
        try:
            proc.set_oom_score_adj(child.pid, layers.OOM_SCORE_ADJ)
        except OSError as error:
            # If this layer was reported as on, every child must have it.
            if any(found.on and found.layer is Layer.OOM_SCORE_ADJ for found in self.protections):
                raise LaunchError(f"can't set a child's oom_score_adj: {error.strerror}") from None

    async def _read_ready_frame(self, child: Child) -> ReadyFrame:
        try:
            head, _ = await protocol.read_frame(child.stdout, self._setup)
        except EOFError:
            raise _launch_error(await child.wait(), child.stderr()) from None
        except ProtocolError:
            head = None
        if not isinstance(head, ReadyFrame):
            raise LaunchError("the runner speaks another protocol; restart the service to finish an upgrade")
        return head

    async def _trial(self, plan: layers.Plan) -> list[Protection]:
        plan, denied = await self._probe_kernel(plan)
        child, ready = await self._boot(protocol.setup_frame(self._setup, trial=True))
        try:
            trial = Trial(child.pid, ready, denied, self._launcher.spawner_is_dumpable)
            protections = read_back(plan, trial, self.settings)
            deadline = Deadline(START_SECONDS)
            ending = await self.run(
                child, _TRIAL_CODE, _reject_call, ConsoleLog(0), deadline, Resources(0, 0, 1).share("", "")
            )
        finally:
            child.close()
        if not isinstance(ending, Returned) or ending.json != b"42":
            raise LaunchError(f"`{_TRIAL_CODE}` gave {ending}")
        return protections

    async def _probe_kernel(self, plan: layers.Plan) -> tuple[layers.Plan, dict[str, bool]]:
        """Returns the plan less the steps that the host denies, and what the probe was refused under it.

        Only here is a step given up. A later child that is denied one does not run.
        """
        too_many_bytes = layers.data_limit(self.node, self.settings, in_cgroup=self._cgroup is not None) + 1
        while True:
            child = await self._launcher.launch([*self.node.command(PROBES / "kernel.cjs"), str(too_many_bytes)])
            try:
                if output := await asyncio.wait_for(child.stdout.read(), START_SECONDS):
                    return plan, dict(json.loads(output))
                how, said = await child.wait(), child.stderr().strip()
            except TimeoutError:
                raise LaunchError(f"Node did not answer in {START_SECONDS} s") from None
            finally:
                child.close()
            if not (reduced := plan.without_denied(how.code, said)):
                raise _launch_error(how, said)
            await self._launcher.close()
            plan, self._launcher = reduced, Launcher(reduced.jail)


def _launch_error(how: Exit, stderr: str) -> LaunchError:
    if how.violation:
        return LaunchError("this build of Node makes a system call that the jail forbids; the kernel log names it")
    return LaunchError(f"Node ended before it was ready ({how}) {stderr[:2000]}".strip())


async def _reject_call(api_class: str, method: str, options: bytes) -> Reply:
    raise LaunchError("the trial made a call")
