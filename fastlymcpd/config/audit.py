"""[audit]: where the audit trail goes."""

from typing import Literal, Self

from pydantic import model_validator

from fastlymcpd.config.base import FilePath, Section


class AuditSettings(Section):
    sink: Literal["auto", "journal", "file", "stdout", "stderr"] = "auto"
    file: FilePath | None = None
    required: bool = False

    @model_validator(mode="after")
    def _file_matches_sink(self) -> Self:
        if self.sink == "file" and self.file is None:
            raise ValueError('sink = "file" needs a path in audit.file')
        if self.sink not in ("auto", "file") and self.file is not None:
            raise ValueError(f'audit.file is set, but sink = "{self.sink}" would never write to it; remove one of them')
        return self
