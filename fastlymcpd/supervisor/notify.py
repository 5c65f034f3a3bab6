"""Notifications to systemd; see sd_notify(3). Without systemd, these calls do nothing."""

import time

import sdnotify

MAX_STATUS_CHARACTERS = 1000


class Notifier:
    def __init__(self) -> None:
        self._send = sdnotify.SystemdNotifier().notify
        self._status = ""

    def status(self, text: str) -> None:
        # A newline would start another assignment, and sdnotify can't send what is not ASCII.
        line = " ".join(text.split()).encode("ascii", "backslashreplace").decode()[:MAX_STATUS_CHARACTERS]
        if line != self._status:
            self._status = line
            self._send(f"STATUS={line}")

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self, within_seconds: float) -> None:
        self._send(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={int(within_seconds * 1_000_000)}")

    def feed_watchdog(self) -> None:
        self._send("WATCHDOG=1")
