"""[audit]: where the audit trail goes."""

from typing import Literal

from fastlymcpd.config.base import FilePath, Section


class AuditSettings(Section):
    sink: Literal["auto", "journal", "file", "stdout", "stderr"] = "auto"
    file: FilePath | None = None
    required: bool = False
