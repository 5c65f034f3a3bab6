"""Adds the startup snapshot to the staged runtime."""

import asyncio
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.sandbox.node import find_node
from fastlymcpd.sandbox.snapshot import Snapshot, SnapshotError
from pkgbuild.common import BuildError


def add_snapshot(runtime: Path, site: Path) -> None:
    try:
        node = asyncio.run(find_node(str(runtime / "bin/node")))
        if not node.has_own_snapshot:
            Snapshot(node.programs, node.version, site / "fastlymcpd/sandbox/runner/main.js").build()
    except (ConfigError, SnapshotError) as error:
        raise BuildError(str(error)) from None
