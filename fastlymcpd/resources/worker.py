"""A worker process: `python -m fastlymcpd.resources.worker VERSION`, with a socket to the listener as its stdin.

It reads pickled jobs, and answers each with `(result, exception)`. Jobs hold tokens and credentials, so it makes itself
undumpable before it reads one.
"""

import io
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress

from fastlymcpd import __version__
from fastlymcpd.linux import prctl, proc

# The kernel should kill a child first, then a worker, and the listener last.
OOM_SCORE_ADJ = 500


def main(listener_version: str) -> None:
    with suppress(OSError):
        proc.set_oom_score_adj(os.getpid(), OOM_SCORE_ADJ)
    prctl.set_dumpable(False)
    prctl.drop_capabilities()
    prctl.set_parent_death_signal(signal.SIGKILL)
    if listener_version != __version__:
        sys.exit(f"The listener is {listener_version} and {__version__} is installed. Restart the service.")
    with suppress(EOFError, ConnectionError), socket.socket(fileno=0) as listener, listener.makefile("rwb") as stream:
        while True:
            _run_job(stream)


def _run_job(stream: io.BufferedRWPair) -> None:
    job = pickle.load(stream)
    outcome: tuple[object, Exception | None]
    try:
        outcome = job(), None
    except Exception as error:
        outcome = None, error
    pickle.dump(outcome, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
