"""The list of bundled components, as CycloneDX."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pkgbuild.common import Release


@dataclass(frozen=True, slots=True)
class Component:
    name: str
    version: str
    licence: str  # an SPDX expression
    purl: str
    linked: dict[str, str] = field(default_factory=dict)  # the version of each library that is compiled into it


def cyclonedx(release: Release, components: Sequence[Component], site: Path) -> str:
    daemon = Component("fastlymcpd", str(release), "MIT", f"pkg:generic/fastlymcpd@{release}")
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"timestamp": release.date.isoformat(), "component": _entry(daemon, "application")},
        "components": [_entry(each, "library") | _linked_into(each, site) for each in components],
        "dependencies": [{"ref": daemon.purl, "dependsOn": [component.purl for component in components]}],
    }
    return json.dumps(document, indent=2) + "\n"


def _entry(component: Component, kind: str) -> dict[str, object]:
    return {
        "type": kind,
        "bom-ref": component.purl,
        "name": component.name,
        "version": component.version,
        "licenses": [{"expression": component.licence}],
        "purl": component.purl,
    }


def _linked_into(component: Component, site: Path) -> dict[str, object]:
    """What it links statically: an official Node's libraries, a wheel's Rust crates, and cryptography's OpenSSL."""
    inner = [{"type": "library", "name": name, "version": version} for name, version in component.linked.items()]
    inner += [
        {key: entry[key] for key in ("type", "name", "version", "licenses") if key in entry}
        | {"purl": entry["purl"].partition("?")[0]}
        for path in sorted(site.glob(f"{component.name.replace('-', '_')}-*.dist-info/sboms/*.json"))
        for entry in json.loads(path.read_text())["components"]
    ]
    return {"components": inner} if inner else {}
