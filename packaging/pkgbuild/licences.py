"""What passing the packages on takes: each component's licence text, and an offer of the sources that are owed."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from pkgbuild.common import BuildError, Release, files_in, put
from pkgbuild.sbom import Component

_PUBLIC_DOMAIN = "blessing"  # SQLite's
_COPYLEFT = re.compile(r"GPL|MPL|EPL|CDDL")


def complete(directory: Path, components: Sequence[Component], site: Path, release: Release) -> None:
    """`directory` has the texts that the components came with, and the GPL 3."""
    for component in components:
        texts = directory / component.name
        if component.licence.startswith("GPL-3.0"):
            texts.mkdir(exist_ok=True)
            (texts / "GPL-3.0").symlink_to("../GPL-3.0")
        elif component.licence != _PUBLIC_DOMAIN and not files_in(texts):
            raise BuildError(f"{component.name} would be shipped without the text of its licence, {component.licence}")
    # Its release leaves out the file that its header points to, so the header is the only notice.
    header = takewhile(lambda line: line.startswith("#"), (site / "prctl.py").read_text().splitlines(keepends=True))
    put(directory / "python-prctl/COPYRIGHT", "".join(line.removeprefix("# ") for line in header))
    put(directory / "SOURCES", _source_offer(components, release))


def _source_offer(components: Sequence[Component], release: Release) -> str:
    owed = [each for each in components if _COPYLEFT.search(each.licence)]
    return (
        f"The licences of these parts of fastlymcpd {release} give you a right to their\n"
        f"source code. Ask this package's maintainer for it:\n\n  {release.maintainer}\n\n"
        "Each is unchanged from the build that its package URL names.\n\n"
    ) + "".join(f"{each.name} {each.version}: {each.licence}\n  {each.purl}\n" for each in owed)
