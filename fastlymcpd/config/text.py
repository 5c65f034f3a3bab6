"""Reads a small text file, accepting the encodings and line endings that common editors write."""

import codecs
from pathlib import Path

from fastlymcpd.config.base import MIB, ConfigError

_MAX_BYTES = MIB


def read_text(path: Path, what: str) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it; with or without a BOM; any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"can't read {what} {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{what} {path} is over {_MAX_BYTES // MIB} MiB; is it the right file?")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{what} {path} is not UTF-8 at line {line}; save it as UTF-8") from None
    if "\0" in text:
        raise ConfigError(f"{what} {path} is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
