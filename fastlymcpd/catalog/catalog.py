"""Every operation of the Fastly API: what was generated from its client, with the overlay applied."""

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from fastlymcpd.catalog.advisor import ADVISOR
from fastlymcpd.catalog.corrections import Entry, apply_overlay, apply_overlay_to_models
from fastlymcpd.catalog.model import Case, Effect, Encoding, Field, Location, Operation, Origin, Paging, Param, Reset
from fastlymcpd.catalog.records import Records
from fastlymcpd.catalog.routes import Match, Routes
from fastlymcpd.config.base import ConfigError

GENERATED = Path(__file__).with_name("generated")
OVERLAY = Path(__file__).with_name("overlay")


class Catalog:
    def __init__(
        self,
        operations: Iterable[Operation],
        read_models: Callable[[], Mapping[str, list[Entry]]],
        overlay: Sequence[Entry] = (),
    ) -> None:
        self.operations: Sequence[Operation] = tuple(operations)
        self.methods: Sequence[Operation] = (*self.operations, ADVISOR)  # all that a snippet can call
        self.classes: Sequence[str] = tuple(dict.fromkeys(operation.api_class for operation in self.methods))
        self._by_name = {(operation.api_class, operation.method): operation for operation in self.operations}
        self._routes = Routes(self.operations)
        self._read_models = read_models
        self._record_tables = [{name: tables.get(name, {}) for name in ("record", "batch")} for tables in overlay]

    def __reduce__(self) -> tuple[object, ...]:
        """A worker process loads the installed catalog once, rather than being sent it with each job."""
        return load_catalog, ()

    def with_uploads(self) -> "Catalog":
        """A copy for `search` and `inspect` on a server that has an input directory."""
        operations = (replace(each, unavailable="") if each.uploads else each for each in self.operations)
        return Catalog(operations, self._read_models, self._record_tables)

    def get(self, api_class: str, method: str) -> Operation | None:
        return self._by_name.get((api_class, method))

    def fields(self, model_name: str) -> tuple[Field, ...]:
        """Empty if the name is not a model's."""
        return self._models.get(model_name, ())

    def match(self, verb: str, path: str) -> list[Match]:
        """The operations that fit a percent-encoded path with no query, most literal first, each with its path options.

        The values are decoded, but for a purged URL, which is percent-encoded as an option too.
        """
        return self._routes.match(verb, path)

    @cached_property
    def realtime_prefixes(self) -> tuple[str, ...]:
        """A path that starts with one of these belongs to the real-time origin."""
        return tuple({each.path.partition("{")[0] for each in self.operations if each.origin is Origin.REALTIME})

    @cached_property
    def records(self) -> Records:
        return Records(self.operations, self.fields, self._record_tables)

    @cached_property
    def _models(self) -> dict[str, tuple[Field, ...]]:
        return {name: tuple(Field(**_typed(entry)) for entry in fields) for name, fields in self._read_models().items()}


def _typed(entry: Entry) -> Entry:
    return {key: _CONVERSIONS[key](value) if key in _CONVERSIONS else value for key, value in entry.items()}


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "aliases": tuple,
    "allowed_values": tuple,
    "cases": lambda entries: tuple(Case(**_typed(entry)) for entry in entries),
    "effect": Effect,
    "encoding": Encoding,
    "location": Location,
    "origin": Origin,
    "paging": Paging,
    "reset": Reset,
    "params": lambda entries: tuple(Param(**_typed(entry)) for entry in entries),
}


def _read_generated(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The API catalog can't be read ({error}). It is generated when the package is built: "
            "reinstall fastlymcpd, or in a checkout run `make setup`."
        ) from error


def read_catalog(generated: Path, overlay: Path) -> Catalog:
    files = [tomllib.loads(path.read_text(encoding="utf-8")) for path in sorted(overlay.glob("*.toml"))]
    entries = apply_overlay(_read_generated(generated / "operations.json"), files)
    return Catalog(
        (Operation(**_typed({"writes": entry["verb"] != "GET", **entry})) for entry in entries),
        lambda: apply_overlay_to_models(_read_generated(generated / "models.json"), files),
        files,
    )


@cache
def load_catalog() -> Catalog:
    return read_catalog(GENERATED, OVERLAY)
