"""The real `fastlymcpd supervise`, started as root and dropping to nobody. Use it on a private network."""

import json
import os
import pwd
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from fastlymcpd.config.hardening import Layer
from tests.support.server import COMMAND, Server
from tests.support.waiting import wait_until

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = ("setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups")
REACHABLE = (sys.executable, str(Path(__file__).with_name("namespaces.py")))
DELEGATED = ("systemd-run", "--scope", "--quiet", "--collect", "--property=Delegate=memory pids cpu")


class Supervised(Server):
    """`config` continues the [supervisor] table. `through` is a command that execs the supervisor."""

    def __init__(self, fastly, *flags, config="", env=None, through=(), **options):
        super().__init__(fastly, *flags, command=("supervise",), env=env, **options)
        self.directory.chmod(0o755)
        self.config_path = self.directory / "config.toml"
        self.configure(config)
        self.audit_path.touch(0o600)
        os.chown(self.audit_path, NOBODY.pw_uid, NOBODY.pw_gid)

        self._notifications = []
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(str(self.directory / "notify"))
        (self.directory / "notify").chmod(0o666)
        self._reading = threading.Thread(target=self._take_notifications, daemon=True)
        self._reading.start()

        self.runtime = self.directory / "run"
        self.environment = self._popen["env"]
        self.environment |= {"RUNTIME_DIRECTORY": str(self.runtime), "NOTIFY_SOCKET": self._systemd.getsockname()}
        self.state = self.directory / "state"
        self.state.mkdir(0o700)
        os.chown(self.state, NOBODY.pw_uid, NOBODY.pw_gid)
        self.environment |= {"STATE_DIRECTORY": str(self.state)} | (env or {})
        self._arguments[:0] = [*REACHABLE, *through]

    def __exit__(self, *_):
        super().__exit__()
        self._systemd.shutdown(socket.SHUT_RDWR)
        self._reading.join()
        self._systemd.close()

    def configure(self, config):
        self.config_path.write_text(f'sandbox.ready_children = 1\n[supervisor]\nuser = "nobody"\n{config}\n')
        self.config_path.chmod(0o644)

    def wait_until_ready(self):
        super().wait_until_ready()
        wait_until(lambda: "READY=1" in self.notifications)
        return self

    def refusal(self):
        """For a start that must fail: its exit code and stderr."""
        try:
            return self.start().process.wait(90), self.stderr
        finally:
            self.__exit__()

    @property
    def notifications(self):
        return list(self._notifications)

    def _take_notifications(self):
        while datagram := self._systemd.recv(4096):
            self._notifications += datagram.decode().splitlines()

    def command(self, *arguments, through=()):
        """Runs another fastlymcpd command that looks at this service."""
        argv = [*REACHABLE, *through, COMMAND, *map(str, arguments)]
        return subprocess.run(argv, env=self.environment, capture_output=True, text=True, check=False)

    def family(self):
        return psutil.Process(self.pid).children(recursive=True)

    def listeners(self):
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                if "fastlymcpd.cli.listen" in process.cmdline() and "supervise" in process.parent().cmdline():
                    found.append(process)
        return found

    def listener(self, other_than=None):
        """The one listener, once there is just one."""
        return wait_until(lambda: len(found := self.listeners()) == 1 and found[0] != other_than and found[0])


def configured(fastly, config, *flags, every_layer):
    """`config` is the whole file but for the user, as dotted keys or inline tables.

    With `every_layer`, which takes systemd and Yama, the service has a cgroup tree, and won't start without them all.
    """
    service = Supervised(fastly, *flags, through=DELEGATED if every_layer else ())
    required = json.dumps(list(Layer) if every_layer else [])
    service.config_path.write_text(f'supervisor.user = "nobody"\nhardening.require = {required}\n{config}')
    return service


def is_gone(process):
    """A zombie counts: reaping an orphan is init's job, and a container's may not do it."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
