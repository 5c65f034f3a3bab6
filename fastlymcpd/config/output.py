"""[results] and [secrets]: what may go back to the model."""

from typing import Annotated, Literal

from pydantic import Field

from fastlymcpd.config.base import FilePath, SecretFile, Section

MIN_RESULT_BYTES = 20_000


class ResultsSettings(Section):
    max_bytes: Annotated[int, Field(ge=MIN_RESULT_BYTES, le=4_000_000)] = 100_000
    directory: Literal["off", "none"] | FilePath | None = Field(default=None, union_mode="left_to_right")


class SecretsSettings(Section):
    encrypt: bool = True
    seal_fields: bool = True
    key_file: SecretFile | None = None
    tweak: str | None = None
