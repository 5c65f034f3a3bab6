"""Who is running this command."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_NO_LOGIN_UID = 2**32 - 1


def operator_name(environ: Mapping[str, str]) -> str:
    """The person behind sudo or su. The kernel's record of the login comes first, since anyone can set a variable."""
    login_uid = _NO_LOGIN_UID
    with suppress(OSError, ValueError):
        login_uid = int(Path("/proc/self/loginuid").read_text())
    if login_uid not in (_NO_LOGIN_UID, 0):
        return _user_name(login_uid)
    sudo_user = environ.get("SUDO_USER", "") if os.geteuid() == 0 else ""
    return sudo_user[:100] if sudo_user and sudo_user.isprintable() else _user_name(os.geteuid())


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
