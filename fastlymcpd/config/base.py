"""What every section of the settings is made of."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict

KIB = 1024
MIB = 1024 * KIB


class ConfigError(Exception):
    """The settings, or the host that they describe, can't be used. The message says what to change."""


class UsageError(ConfigError):
    """The mistake is on the command line."""


class Section(BaseModel):
    """One table of the config file. Strict, so that `port = true` or `read_only = "no"` is an error, not a guess."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


def _absolute(path: Path) -> Path:
    if path == Path() or "\0" in str(path):
        raise ValueError("must be a path; leave the key out to have none")
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError("names the home directory of an unknown user") from None


FilePath = Annotated[Path, Strict(False), AfterValidator(_absolute)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
