"""Python loads this into a server that has this directory on its PYTHONPATH.

One SIGUSR2 starts counting the bytes that it allocates. The next writes their peak to stderr.
"""

import os
import signal
import tracemalloc


def _toggle(*_):
    if tracemalloc.is_tracing():
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        os.write(2, f"peak bytes: {peak}\n".encode())
    else:
        tracemalloc.start()
        os.write(2, b"tracing\n")


signal.signal(signal.SIGUSR2, _toggle)
