"""[inputs]: the directory whose files a snippet may name, in the one-token modes."""

from pydantic import Field

from fastlymcpd.config.base import FilePath, Section


class InputsSettings(Section):
    directory: FilePath | None = None
    exclude: list[FilePath] = Field(default_factory=list)
