"""The calls that reach a goal, from recipes.toml, as lines of a snippet."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.usage import Usage, javascript

DATA = Path(__file__).with_name("recipes.toml")
DRAFT_NOTE = (
    "Make these changes in a draft (cloneServiceVersion), then validateServiceVersion and activateServiceVersion."
)


@dataclass(frozen=True, slots=True)
class Step:
    operation: Operation
    options: Mapping[str, object]

    @property
    def code(self) -> str:
        return f"await {self.operation.snippet_name}({javascript(self.options) if self.options else ''});"


@dataclass(frozen=True, slots=True)
class Recipe:
    goal: str
    steps: Sequence[Step]
    note: str


def load_recipes(catalog: Catalog, usage: Usage) -> dict[str, Recipe]:
    """By the name of the goal."""
    by_method = {operation.method: operation for operation in catalog.operations}

    def step(call: str, **given: object) -> Step:
        operation = by_method[call]
        required = {param.name for param in operation.params if param.required}
        usual = usage.options(operation)
        return Step(operation, {name: usual[name] for name in usual if name in required or not given} | given)

    recipes = {}
    for name, entry in tomllib.loads(DATA.read_text(encoding="utf-8")).items():
        steps = [step(**each) for each in entry["steps"]]
        edits_version = any(each.operation.writes and "version_id" in each.options for each in steps)
        needs_draft = edits_version and steps[-1].operation.method != "activateServiceVersion"
        notes = [entry.get("note", ""), DRAFT_NOTE if needs_draft else ""]
        recipes[name] = Recipe(entry["goal"], steps, " ".join(notes).strip())
    return recipes
