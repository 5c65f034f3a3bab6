"""[audit]: where the audit trail goes."""

from typing import Literal, Self

from pydantic import model_validator

from fastlymcpd.config.base import FilePath, Section


class AuditSettings(Section):
    sink: Literal["auto", "journal", "file", "both", "stdout", "stderr"] = "auto"
    file: FilePath | None = None
    file_mode: Literal["0600", "0640"] = "0600"
    required: bool = False

    @model_validator(mode="after")
    def _file_matches_sink(self) -> Self:
        if self.sink in ("file", "both") and self.file is None:
            raise ValueError(f'sink = "{self.sink}" needs a path in audit.file')
        if self.sink not in ("auto", "file", "both") and self.file is not None:
            raise ValueError(
                f'audit.file is set, but sink = "{self.sink}" would never write to it; '
                'remove one of them, or set sink = "both" for the journal and the file'
            )
        return self
