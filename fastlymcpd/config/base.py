"""The base class, field types and errors that all sections of the settings share."""

import os
import re
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, field_validator

KIB = 1024
MIB = 1024 * KIB

_Name = TypeVar("_Name", str, Path)
_MAX_NUMBER = 10**12
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # a surrogate is how a flag or a variable holds a byte that is not UTF-8
# A Fastly token, hex, base64 or PEM.
_SECRET = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[\w-]{32,}|[0-9a-f]{32,}|[\w+/]{22,}==?|.*-----BEGIN .*", re.DOTALL)


class ConfigError(Exception):
    """The settings, or the host that they describe, can't be used. The message says what to change."""


class UsageError(ConfigError):
    """The mistake is on the command line."""


class Section(BaseModel):
    """One table of the config file. Strict, so that `port = true` or `read_only = "no"` is an error, not a guess."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _check_serializable(cls, value: object) -> object:
        """Values must survive being sent to a listener as JSON, and being passed to system calls."""
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str | Path) and _NOT_TEXT.search(str(item)):
                raise ValueError("must be UTF-8 text and hold no NUL")
            if isinstance(item, int | float) and item > _MAX_NUMBER:
                raise ValueError(f"must be at most {_MAX_NUMBER:,}")
        return value


def _absolute(path: Path) -> Path:
    if path == Path() or "\0" in str(path):
        raise ValueError("must be a path; leave the key out to have none")
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError("names the home directory of an unknown user") from None


def not_the_secret(name: _Name) -> _Name:
    """For the name of a secret's file. Messages quote it, so a secret pasted in its place would reach the journal."""
    if _SECRET.fullmatch(str(name)) and not os.path.lexists(name):
        raise ValueError("looks like the secret itself. Put the secret in a file, and name that here")
    return name


FilePath = Annotated[Path, Strict(False), AfterValidator(_absolute)]
SecretFile = Annotated[Path, Strict(False), AfterValidator(not_the_secret), AfterValidator(_absolute)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
