"""Starts a program of the test's own in the real jail, or in one that lacks some layers."""

from contextlib import asynccontextmanager
from dataclasses import replace

from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.sandbox.jail import layers
from fastlymcpd.sandbox.launcher import Launcher


@asynccontextmanager
async def jailed(node, program, *arguments, readable=(), **changes):
    """Yields the Child. `changes` replace fields of the Jail."""
    jail = layers.plan(node, SandboxSettings(), None).jail
    if jail.landlock:
        jail.landlock.readable.extend(str(path) for path in (program, *readable))
    launcher = Launcher(replace(jail, **changes))
    try:
        child = await launcher.launch([*node.command(program), *map(str, arguments)])
        try:
            yield child
        finally:
            child.close()
    finally:
        await launcher.close()
