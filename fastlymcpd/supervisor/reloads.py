"""Those who have asked for a reload, from their asking to their answer."""

import logging
import socket
from contextlib import suppress

from fastlymcpd.supervisor.notify import Notifier
from fastlymcpd.supervisor.runtime import MAX_WAITING_RELOADS, RELOADED

log = logging.getLogger(__name__)


class Reloads:
    """Requests that come during a reload share the next one, which reads the config anew."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._waiting: list[socket.socket] = []
        self._being_served: list[socket.socket] = []
        self.wanted = False
        self.under_way = False
        self.last_failure: str | None = None

    def accept(self, control: socket.socket) -> None:
        with suppress(OSError):
            caller, _ = control.accept()
            if len(self._waiting) < MAX_WAITING_RELOADS:
                self._waiting.append(caller)
                self.wanted = True
            else:
                _answer(caller, "Too many reloads are waiting. Try again when they are done.")

    def begin(self) -> None:
        self._being_served, self._waiting = self._waiting, []
        self.wanted, self.under_way = False, True
        self._notifier.reloading()

    def finish(self, failure: str | None) -> None:
        self.under_way, self.last_failure = False, failure
        if failure:
            log.error("the reload failed, and the old settings stay in force: %s", failure)
        else:
            log.info("reloaded")
        self._notifier.ready()
        while self._being_served:
            _answer(self._being_served.pop(), failure or RELOADED)

    def abandon(self) -> None:
        self.wanted = self.under_way = False
        for callers in (self._being_served, self._waiting):
            while callers:
                _answer(callers.pop(), "The service is stopping.")


def _answer(caller: socket.socket, text: str) -> None:
    with caller, suppress(OSError):
        caller.send(text.encode(errors="replace"), socket.MSG_DONTWAIT)
