"""Finds the config file, and the drop-ins in conf.d beside it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.config.base import ConfigError

DEFAULT_PATH = Path("/etc/fastlymcpd/config.toml")
DROP_INS = "conf.d"
# What editors, package managers and people name a copy that is not meant to be read.
_SET_ASIDE = ("~", "#", ".bak", ".old", ".orig", ".off", ".disabled", ".example", ".rpmnew", ".rpmsave", ".md")

CheckPath = Callable[[Path], None]


@dataclass(frozen=True, slots=True)
class ConfigFiles:
    read: tuple[Path, ...] = ()  # in order
    misnamed: tuple[Path, ...] = ()  # in conf.d, but not *.toml


def config_path(given: Path | None, environ: Mapping[str, str]) -> Path | None:
    """The main file. The default counts if it is there, or its conf.d is."""
    if given is not None:
        return given
    if named := environ.get("FASTLYMCPD_CONFIG"):
        return Path(named)
    return DEFAULT_PATH if _may_exist(DEFAULT_PATH) or _may_exist(DEFAULT_PATH.parent / DROP_INS) else None


def find_files(given: Path | None, environ: Mapping[str, str], check: CheckPath | None = None) -> ConfigFiles:
    """A file that was asked for must exist; the default need not. `check` may refuse any file, or conf.d itself."""
    if (path := config_path(given, environ)) is None:
        return ConfigFiles()
    main = [path] if given or environ.get("FASTLYMCPD_CONFIG") or _may_exist(path) else []
    directory = path.parent / DROP_INS
    if not _may_exist(directory):
        directories, entries = [], []
    else:
        directories, entries = [directory], _entries(directory, path)
    drop_ins = [entry for entry in entries if entry.suffix == ".toml"]
    if check:
        for each in (*main, *directories, *drop_ins):
            check(each)
    others = (entry for entry in entries if entry not in drop_ins and not entry.name.endswith(_SET_ASIDE))
    misnamed = (entry for entry in others if not entry.suffix.startswith(".dpkg-") and entry.name != "README")
    return ConfigFiles((*main, *drop_ins), tuple(misnamed))


def _may_exist(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        pass  # it may hold a policy, so let reading it fail rather than run without
    return True


def _entries(directory: Path, main: Path) -> list[Path]:
    """Sorted by name, in every locale alike. Hidden ones are an editor's locks, or Kubernetes' `..data`."""
    try:
        # Beside a config in a shared directory such as /tmp, anyone could make a conf.d.
        owners = {0, os.geteuid(), *(each.stat().st_uid for each in (main, main.parent) if each.exists())}
        if (owner := directory.lstat().st_uid) not in owners:
            raise ConfigError(
                f"{directory} is refused, because it belongs to uid {owner}, who does not own {main}. "
                "Change its owner, or keep the config in a directory of its own."
            )
        return sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise ConfigError(f"can't read the config directory {directory}: {error.strerror}") from None
