"""Keeps SIGHUP from ending a process that has not yet set its handler.

Log rotation may send it at any moment, and `systemctl kill` sends it to every process of the service. A blocked signal
waits, and stays blocked across fork and exec.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def block() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


def unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])


def handle(handler: Callable[[], object]) -> None:
    """Runs the handler for each SIGHUP, including one that came while it was blocked."""
    signal.signal(signal.SIGHUP, lambda *_: handler())
    unblock()


def ignore() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def is_ignored() -> bool:
    """As under nohup(1)."""
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


@contextmanager
def blocked() -> Iterator[None]:
    """A program that is started inside this has SIGHUP blocked from its first instruction."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
