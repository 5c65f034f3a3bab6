"""The cgroup v2 tree in which each execution gets limits of its own.

fastlymcpd.service/        systemd's, and stays root's
  service/                 the service user's, from here down
    daemon/                the supervisor, the listeners and their spawners
    listener-1/, ...       one for each listener; its sandbox makes a cgroup in it for each child
"""

import os
from contextlib import suppress

from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.linux.cgroup import CGROUP_ROOT, Cgroup
from fastlymcpd.supervisor.privileges import User

CONTROLLERS = ("memory", "pids", "cpu")

_DELEGATE = "Run it as fastlymcpd.service, or alone in a writable cgroup with Delegate=memory pids cpu."


def what_host_lacks() -> Protection | None:
    """Why no service on this host can have the layer, if that is so."""
    if Cgroup(CGROUP_ROOT).has("cgroup.controllers"):
        return None
    fix = "Boot with systemd.unified_cgroup_hierarchy=1."
    return Protection(Layer.CGROUP, False, f"{CGROUP_ROOT} is not cgroup v2", fix)


def build(user: User) -> tuple[Cgroup | None, Protection]:
    """Makes the tree in this process's cgroup and hands it to `user`. Returns its top, or None with the reason."""
    if lacking := what_host_lacks():
        return None, lacking
    own = Cgroup.of(os.getpid()) or Cgroup(CGROUP_ROOT)
    try:
        if obstacle := _obstacle(own):
            return None, Protection(Layer.CGROUP, False, obstacle, _DELEGATE)
        tree = create(own, "service")
        # A cgroup that passes controllers down may hold no process.
        create(tree, "daemon").enter()
        pass_controllers_down(own)
        pass_controllers_down(tree)
        # Moving a process takes the cgroup.procs of the two cgroups' common ancestor.
        for path in (tree.path / "cgroup.procs", tree.path):
            os.chown(path, user.uid, user.gid)
    except OSError as error:
        return None, Protection(Layer.CGROUP, False, f"{own.path} can't be divided: {error.strerror}", _DELEGATE)
    return tree, Protection(Layer.CGROUP, True, f"{tree.path} has the controllers {', '.join(CONTROLLERS)}")


def _obstacle(own: Cgroup) -> str | None:
    offered = own.read("cgroup.controllers").split()
    if missing := [controller for controller in CONTROLLERS if controller not in offered]:
        return f"{own.path} lacks the controllers: {', '.join(missing)}"
    if own.read("cgroup.procs").split() != [str(os.getpid())]:
        return f"{own.path} is shared with other processes"
    return None


def create(parent: Cgroup, name: str) -> Cgroup:
    cgroup = parent.create(name)
    # Whatever the umask: the listener reads the limits above it, and tools such as systemd-cgls read them all.
    cgroup.path.chmod(0o755)
    return cgroup


def pass_controllers_down(cgroup: Cgroup) -> None:
    cgroup.write("cgroup.subtree_control", " ".join(f"+{controller}" for controller in CONTROLLERS))


def remove(cgroup: Cgroup) -> bool:
    """Ends what a listener left in its directory. False while something is still dying: call it again."""
    with suppress(OSError):
        for child in cgroup.children():
            child.destroy()
    return cgroup.destroy()
