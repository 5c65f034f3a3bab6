"""A Node that was given capabilities with setcap(8), usually so that other programs can listen on port 80."""

import os


def advice(program: str) -> str:
    """What to tell the operator, or "" for a program that has none.

    The kernel refuses to exec it once root has emptied the bounding set. For an ordinary user it runs and gains
    nothing, but the exec clears the signal that would kill it with its parent.
    """
    path = os.path.realpath(program)
    try:
        os.getxattr(path, "security.capability")
    except OSError:
        return ""
    return (
        f"{path} has file capabilities, which the sandbox can't grant. "
        f"Set sandbox.node to a copy made with plain cp, or remove them: setcap -r {path}"
    )
