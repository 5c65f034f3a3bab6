"""The listener as the supervisor starts it: `python -m fastlymcpd.cli.listen VERSION PARENT_PID DESCRIPTOR`.

Until it is undumpable, other processes of its user can look into it. So this module imports almost nothing.
"""

import gc
import os
import signal
import sys

from fastlymcpd import __version__
from fastlymcpd.linux import hangup, prctl


def main(supervisor_version: str, parent: str, descriptor: str) -> int:
    prctl.set_dumpable(False)
    hangup.ignore()  # It is for the supervisor, which reloads. The audit file follows a rotation by itself.
    # The nftables table ends with the supervisor, so there is no draining without it.
    prctl.set_parent_death_signal(signal.SIGKILL)
    if os.getppid() != int(parent):
        return 1
    if supervisor_version != __version__:
        sys.exit(f"The supervisor is {supervisor_version} and {__version__} is installed. Restart the service.")

    from fastlymcpd.app.supervised import run
    from fastlymcpd.cli.streams import set_up_logging

    set_up_logging()
    status = run(int(descriptor))
    gc.freeze()  # Skips the last garbage collection, which would hold up a restart.
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
