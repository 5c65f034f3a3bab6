"""A control is one freeze or one block.

Setting it makes one record, and lifting it makes another with the same id. Records never change, so hosts agree by
taking the union of theirs, in any order and whatever their clocks say. A lift ends only the control that it names.
"""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

ID_PATTERN = "[0-9a-f]{16}"
SET, LIFTED = "set", "lifted"
MAX_TEXT_CHARACTERS = 1000
_MAX_SUMMARY_CHARACTERS = 300
_YEAR_9999 = 253_370_764_800

Kind = Literal["freeze", "block"]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]


class Act(BaseModel, frozen=True):
    """Who set or lifted a control, when and why."""

    by: Text
    at: Annotated[float, Field(ge=0, lt=_YEAR_9999)]  # Unix time
    reason: Text = ""

    def __str__(self) -> str:
        when = datetime.fromtimestamp(self.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return f"by {self.by} at {when}" + (f" ({self.reason})" if self.reason else "")


class Control(BaseModel, frozen=True):
    id: str = Field(default_factory=lambda: secrets.token_hex(8), pattern=f"^{ID_PATTERN}$")
    kind: Kind
    target: Text = ""  # a block's caller; a freeze's service, or "" for every write
    made: Act
    lifted: Act | None = None

    @property
    def name(self) -> str:
        """Of this record, as a file and in the store."""
        return f"{self.id}.{LIFTED if self.lifted else SET}"

    @property
    def subject(self) -> str:
        if self.kind == "block":
            return f"block of {self.target}"
        return f"freeze of service {self.target}" if self.target else "freeze of all writes"

    def __str__(self) -> str:
        return f"{self.subject}, " + (f"lifted {self.lifted}" if self.lifted else f"set {self.made}")


def active_ids(names: Iterable[str]) -> set[str]:
    """Of the controls that these records set and do not lift."""
    records = [name.partition(".") for name in names]
    lifted = {control_id for control_id, _, state in records if state == LIFTED}
    return {control_id for control_id, _, _ in records} - lifted


def summary(controls: Iterable[Control]) -> str:
    """For a status line: the widest freeze and the newest block, and a count of the rest."""
    ordered = sorted(controls, key=lambda control: (bool(control.target), -control.made.at))
    parts = []
    for kind, label in (("freeze", "FROZEN"), ("block", "BLOCKED")):
        if alike := [control for control in ordered if control.kind == kind]:
            more = f", and {len(alike) - 1} more" if len(alike) > 1 else ""
            parts.append(f"{label}: {str(alike[0])[:_MAX_SUMMARY_CHARACTERS]}{more}")
    return "; ".join(parts)
