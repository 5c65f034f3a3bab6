"""Generates the API catalog whenever a wheel is built, an editable one included."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CatalogHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Run by its path: the package and its dependencies are not installed in the build environment.
        runpy.run_path(str(Path(self.root, "fastlymcpd", "catalog", "generate.py")), run_name="__main__")
