"""The cgroup v2 tree in which each execution gets limits of its own.

fastlymcpd.service/        systemd's, and stays root's
  service/                 the service user's, from here down
    daemon/                the supervisor, the listeners and their spawners
    listener-1/, ...       one for each listener; its sandbox makes a cgroup in it for each child
"""

import os

from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.linux.cgroup import CGROUP_ROOT, Cgroup
from fastlymcpd.supervisor.root.privileges import User

CONTROLLERS = ("memory", "pids", "cpu")

_DELEGATE = "Run it as fastlymcpd.service, or alone in a writable cgroup with Delegate=memory pids cpu."


def check_host_support() -> Protection | None:
    """Returns the layer as off, with the reason, if this host can't provide it. Otherwise returns None."""
    if Cgroup(CGROUP_ROOT).has("cgroup.controllers"):
        return None
    fix = "Boot with systemd.unified_cgroup_hierarchy=1."
    return Protection(Layer.CGROUP, False, f"{CGROUP_ROOT} is not cgroup v2", fix)


def build(user: User) -> tuple[Cgroup | None, Protection]:
    """Makes the tree in this process's cgroup and hands it to `user`. Returns its top, or None with the reason."""
    if lacking := check_host_support():
        return None, lacking
    own = Cgroup.of(os.getpid()) or Cgroup(CGROUP_ROOT)
    try:
        if obstacle := _why_unusable(own):
            return None, Protection(Layer.CGROUP, False, obstacle, _DELEGATE)
        tree = create(own, "service")
        # A cgroup that enables controllers for its children may hold no process itself.
        create(tree, "daemon").enter()
        enable_controllers(own)
        enable_controllers(tree)
        # Moving a process needs write access to the cgroup.procs of the two cgroups' common ancestor.
        for path in (tree.path / "cgroup.procs", tree.path):
            os.chown(path, user.uid, user.gid)
    except OSError as error:
        return None, Protection(Layer.CGROUP, False, f"{own.path} can't be divided: {error.strerror}", _DELEGATE)
    return tree, Protection(Layer.CGROUP, True, f"{tree.path} has the controllers {', '.join(CONTROLLERS)}")


def _why_unusable(own: Cgroup) -> str | None:
    offered = own.read("cgroup.controllers").split()
    if missing := [controller for controller in CONTROLLERS if controller not in offered]:
        return f"{own.path} lacks the controllers: {', '.join(missing)}"
    if own.read("cgroup.procs").split() != [str(os.getpid())]:
        return f"{own.path} is shared with other processes"
    return None


def create(parent: Cgroup, name: str) -> Cgroup:
    cgroup = parent.create(name)
    # Override the umask: the listener reads its ancestors' limits, and tools such as systemd-cgls read every cgroup.
    cgroup.path.chmod(0o755)
    return cgroup


def enable_controllers(cgroup: Cgroup) -> None:
    cgroup.write("cgroup.subtree_control", " ".join(f"+{controller}" for controller in CONTROLLERS))
