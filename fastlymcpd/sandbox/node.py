"""Finds Node, and asks it what it needs and which flags it knows."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from fastlymcpd.config.base import ConfigError
from fastlymcpd.sandbox.jail import file_capabilities
from fastlymcpd.sandbox.jail.jail import Paths
from fastlymcpd.sandbox.snapshot import Snapshot

OLDEST = (20, 12)
START_SECONDS = 60
RUNNER = Path(__file__).resolve().with_name("runner") / "main.js"
PROBES = Path(__file__).resolve().with_name("probes")

_FLAGS = (
    "--disallow-code-generation-from-strings",
    "--disable-proto=delete",
    "--no-addons",
    "--no-warnings",
    "--v8-pool-size=1",
    "--preserve-symlinks",  # our paths are resolved already, and doing it again slows every start
    "--preserve-symlinks-main",
    f"--openssl-config={PROBES / 'openssl.cnf'}",
)
_PERMISSION_FLAGS = ("--permission", "--experimental-permission")
_OPTIONAL_FLAGS = ("--disable-sigusr1",)
_PACKAGED_RUNTIME = Path("/usr/lib/fastlymcpd")
_LOADER_CACHE = Path("/etc/ld.so.cache")
_DEBIAN_BUILT_INS = Path("/usr/share/nodejs")
_LOADER_NAME = re.compile(r"ld(64)?[-.].*so.*")
_INSPECTOR_FLAG = re.compile(r"(?:^|[\s\"'])(--(?:inspect|debug|experimental[-_][\w-]*inspect)[\w-]*)")
_IDENTITY = re.compile(r"(?P<name>Node|Bun|Deno) (?P<version>\d+\.\d+\.[\w.+-]+)")
_INSTALL = f"Install Node {OLDEST[0]}.{OLDEST[1]} or newer, or set sandbox.node to its path."


class Node(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel)

    path: str
    version: str
    flags: list[str]  # the optional ones that it knows
    mapped_files: list[str]
    data_directories: list[str]  # on Fedora and RHEL, such as /usr/lib/node_modules_22/undici
    data_bytes: int  # when idle; it includes V8's reserved code range, whose size depends on the build
    has_own_snapshot: bool  # official builds do, and start no faster from ours

    @property
    def programs(self) -> list[Path]:
        """The executable, and then its libnode if it has one."""
        libraries = (Path(file) for file in self.mapped_files)
        return [Path(self.path), *(library for library in libraries if library.name.startswith("libnode."))]

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.programs, self.version, RUNNER)

    def command(self, script: Path, *flags: str) -> list[str]:
        return [self.path, *_FLAGS, *(flag for flag in _OPTIONAL_FLAGS if flag in self.flags), *flags, str(script)]

    def runner_command(self, heap_mb: int) -> list[str]:
        permission = next((flag for flag in _PERMISSION_FLAGS if flag in self.flags), None)
        grants = (permission, f"--allow-fs-read={RUNNER.parent}/*") if permission else ()
        return self.command(RUNNER, f"--max-old-space-size={heap_mb}", *grants)

    def paths(self) -> Paths:
        """The files that a child may read or execute, for Landlock."""
        files = [file for file in self.mapped_files if Path(file).is_file()]
        extras = [RUNNER.parent, PROBES, _LOADER_CACHE, *map(Path, self.data_directories)]
        if any(library.is_relative_to("/usr/lib") for library in self.programs[1:]):
            extras.append(_DEBIAN_BUILT_INS)
        loaders = [file for file in files if _LOADER_NAME.fullmatch(Path(file).name)]
        readable = [*files, str(self.snapshot.path), *(str(path) for path in extras if path.exists())]
        return Paths(readable, [self.path, *loaders])


def refuse_inspector(environ: Mapping[str, str]) -> None:
    """Children never get NODE_OPTIONS. Refuse, so that whoever set it does not expect a debug port."""
    if found := _INSPECTOR_FLAG.search(environ.get("NODE_OPTIONS", "")):
        raise ConfigError(
            f"NODE_OPTIONS has {found[1]}: an Inspector would let others into running snippets. Remove the flag."
        )


def locate(name: str | None) -> list[str]:
    """Each program that may be the Node to run, in PATH's order."""
    packaged = Path(sys.executable).with_name("node")
    if name is None and packaged.is_relative_to(_PACKAGED_RUNTIME):
        name = str(packaged)
    found = (shutil.which(name or "node", path=directory) for directory in os.get_exec_path())
    if not (paths := list(dict.fromkeys(path for path in found if path))):
        raise ConfigError(f"sandbox.node: {name or 'node'} was not found, or can't be run. {_INSTALL}")
    return paths


async def find_node(name: str | None) -> Node:
    """The first that is usable. If none is, the error is the first one's."""
    errors: list[ConfigError] = []
    for path in locate(name):
        try:
            return await _describe(path)
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


async def _describe(path: str) -> Node:
    output, stderr = await _run(path, *_FLAGS, str(PROBES / "describe.cjs"), *_PERMISSION_FLAGS, *_OPTIONAL_FLAGS)
    try:
        node = Node.model_validate_json(output)
    except ValidationError:
        identity, _ = await _run(path, str(PROBES / "identify.cjs"))
        if found := _IDENTITY.fullmatch(identity.decode(errors="replace").strip()):
            _check_runtime(path, found["name"], found["version"])
        detail = stderr.decode(errors="replace").strip()[:500] or "no output"
        raise ConfigError(f"sandbox.node: {path} does not behave as Node ({detail}). {_INSTALL}") from None
    _check_runtime(path, "Node", node.version)
    return node


def _check_runtime(path: str, name: str, version: str) -> None:
    if name != "Node":
        raise ConfigError(f"sandbox.node: {path} is {name} {version}, and the sandbox confines only Node. {_INSTALL}")
    if tuple(map(int, version.split(".")[:2])) < OLDEST:
        raise ConfigError(f"sandbox.node: {path} is Node {version}, which is too old. {_INSTALL}")


async def _run(path: str, *arguments: str) -> tuple[bytes, bytes]:
    # A version manager's shim needs these two to find the real program, which is then what we run.
    environment = {variable: os.environ[variable] for variable in ("PATH", "HOME") if variable in os.environ}
    argv = [path, *arguments]
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        fix = file_capabilities.advice(path) or _INSTALL
        raise ConfigError(f"sandbox.node: can't run {path}: {error.strerror}. {fix}") from None
    try:
        return await asyncio.wait_for(process.communicate(), START_SECONDS)
    except TimeoutError:
        process.kill()
        raise ConfigError(f"sandbox.node: {path} did not answer in {START_SECONDS} s. {_INSTALL}") from None
