"""What `check-config` finds in valid settings: those that can't start here, and those that won't do what was meant.

A finding is fatal only if the start is sure to fail, since a failed check holds up an upgrade. It changes nothing.
"""

import os
import pwd
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.app import unit
from fastlymcpd.app.config_ids import mistaken_ids
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.files import DROP_INS
from fastlymcpd.config.load import LoadedConfig, place_of
from fastlymcpd.config.settings import Settings
from fastlymcpd.sandbox import node

_READ, _WRITE, _SEARCH = stat.S_IROTH, stat.S_IWOTH, stat.S_IXOTH


@dataclass(frozen=True, slots=True)
class Problem:
    key: str
    text: str
    fatal: bool = False


def check(loaded: LoadedConfig, *, is_service: bool) -> list[str]:
    """Returns the warnings, or raises ConfigError. `is_service` says that this is the installed service's config."""
    settings = loaded.settings
    user = _find_user(settings.supervisor.user)
    problems = [
        *(Problem(key, text) for key, text in mistaken_ids(settings)),
        *_node(settings),
        *_ports(settings),
        *_output_file("http.socket", settings.http.socket),
        *_audit_file(settings.audit.file, user),
        *(_service(settings, user) if is_service else ()),
    ]
    lines = {each: f"{place_of(each.key, loaded.origins)}: {each.key}: {each.text}" for each in problems}
    if fatal := [line for each, line in lines.items() if each.fatal]:
        raise ConfigError("\n".join(fatal))
    return [*lines.values(), *(_unreadable(loaded.files, user) if is_service and user else ())]


def _unreadable(files: Sequence[Path], user: pwd.struct_passwd) -> Iterator[str]:
    """A reload reads the files, and lists conf.d, as the service user."""
    nearby = (each for file in files for each in (file.parent, file.parent / DROP_INS))
    drop_ins = [each for each in nearby if each.name == DROP_INS and each.is_dir()]
    for path in dict.fromkeys(_obstacle(user, each, _READ) for each in (*files, *drop_ins)):
        if path:
            mode = "a+rx" if path.is_dir() else "a+r"
            yield f"{path}: the service user can't read it, so every reload will fail. Run: chmod {mode} {path}"


def _find_user(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def _node(settings: Settings) -> Iterator[Problem]:
    try:
        node.locate(settings.sandbox.node)
    except ConfigError as error:
        # A bare name may be on the service's PATH, though it is not on this one.
        yield Problem("sandbox.node", str(error).removeprefix("sandbox.node: "), "/" in (settings.sandbox.node or ""))


def _ports(settings: Settings) -> Iterator[Problem]:
    http, metrics = settings.http, settings.metrics
    hosts = {"127.0.0.1" if host == "localhost" else host for host in (http.bind_host, metrics.host)}
    overlap = len(hosts) == 1 or "::" in hosts or ("0.0.0.0" in hosts and not any(":" in host for host in hosts))
    if http.port and http.port == metrics.port and overlap and not http.socket:
        text = f"is {http.port}, and so is http.port. Give each a port of its own."
        yield Problem("metrics.port", text, fatal=not unit.holds_the_socket())


def _output_file(key: str, path: Path | None) -> Iterator[Problem]:
    if path is None:
        return
    if not unit.can_write(path):
        yield Problem(
            key,
            f"the packaged unit can't write {path}. Use a path in {' or '.join(map(str, unit.WRITABLE))}, or add "
            f"ReadWritePaths= with `systemctl edit fastlymcpd`.",
        )
    # systemd makes some directories only when the service starts.
    if path.parent not in unit.granted_directories() and _is_absent(path.parent):
        unused = key == "http.socket" and unit.holds_the_socket()
        yield Problem(key, f"the directory {path.parent} does not exist. Make it.", fatal=not unused)


def _audit_file(path: Path | None, user: pwd.struct_passwd | None) -> Iterator[Problem]:
    key = "audit.file"
    if path is None or path.is_relative_to("/dev") or path.is_relative_to("/proc"):
        return  # such as /dev/stdout, which is another file in the service
    is_pipe = os.access(path, os.F_OK) and path.is_fifo()
    if not is_pipe and (os.path.islink(path) or os.path.isdir(path)) and not unit.is_under(path, Path("/dev")):  # noqa: PTH112, PTH114
        yield Problem(key, f"{path} is a directory or a symbolic link. Name a regular file.", fatal=True)
        return
    if not is_pipe:
        yield from _output_file(key, path)
    target = path if os.access(path, os.F_OK) else path.parent
    if user and os.access(target, os.F_OK) and (closed := _obstacle(user, target, _WRITE)):
        advice = (
            "Use a file or a directory of that user's own."
            if closed == Path(os.path.realpath(target))
            else f"It can't enter {closed}."
        )
        yield Problem(key, f"the service user {user.pw_name} can't write {target}. {advice}")


def _service(settings: Settings, user: pwd.struct_passwd | None) -> Iterator[Problem]:
    if user is None and "user" in settings.supervisor.model_fields_set:
        yield Problem("supervisor.user", "there is no such user, so the service can't start.")
    program = Path(settings.sandbox.node) if "/" in (settings.sandbox.node or "") and settings.sandbox.node else None
    # The listener opens these two itself. Root reads the others for it.
    for key, path in (("sandbox.node", program), ("api.ca_file", settings.api.ca_file)):
        if path and user and (closed := _obstacle(user, path, _READ)):
            yield Problem(key, f"the service user {user.pw_name} can't read {path}. Check the mode of {closed}.")
    files = {
        "sandbox.node": program,
        "api.ca_file": settings.api.ca_file,
        **{f"http.{name}": path for name, path in settings.http if name.endswith("_file")},
        **{f"changes.{name}": path for name, path in settings.changes if name.endswith("_file")},
        **{f"identity.grants[{at}].token_file": each.token_file for at, each in enumerate(settings.identity.grants)},
    }
    for key, path in files.items():
        if isinstance(path, Path) and unit.hides(path):
            yield Problem(key, f"the packaged unit hides home and temporary directories, and so {path}. Move it.")


def _is_absent(directory: Path) -> bool:
    try:
        return not directory.is_dir()
    except OSError:
        return False  # this user may not look


def _obstacle(user: pwd.struct_passwd, path: Path, wanted: int) -> Path | None:
    """The file, or the first directory above it, whose mode keeps the user out. None too if we may not look.

    The service has no group but its user's own.
    """

    def allows(each: Path, bit: int) -> bool:
        status = each.stat()
        shift = 6 if status.st_uid == user.pw_uid else 3 if status.st_gid == user.pw_gid else 0
        return bool(status.st_mode >> shift & bit)

    real = Path(os.path.realpath(path))
    try:
        needs = [*((parent, _SEARCH) for parent in reversed(real.parents)), (real, wanted)]
        return next((each for each, bit in needs if not allows(each, bit)), None)
    except OSError:
        return None
