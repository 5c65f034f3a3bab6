"""One entry of a result's `writes`."""

from dataclasses import dataclass
from typing import Literal

# The HTTP status; "unknown" if the request left and no answer came.
Status = int | Literal["unknown", "not_sent"]


@dataclass(frozen=True, slots=True)
class Write:
    call: str
    status: Status
