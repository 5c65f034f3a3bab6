import asyncio
import os
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial

import psutil
import pytest

from fastlymcpd.linux import prctl
from fastlymcpd.resources.workers import ON_LOOP_BYTES, WorkerError, Workers
from tests.support.waiting import until, wait_until

LARGE = ON_LOOP_BYTES + 1
LISTENER = """
import asyncio, os, signal
from fastlymcpd.resources.workers import Workers

async def main():
    print(pid := await workers.run("", 10**6, os.getpid), flush=True)
    os.kill(pid, signal.SIGSTOP)  # so that it can't just see its socket close
    os.kill(os.getpid(), signal.SIGKILL)

workers = Workers(1)
asyncio.run(main())
"""


@pytest.fixture
async def workers():
    with closing(Workers(2)) as workers:
        yield workers


async def test_only_a_large_job_leaves_the_process_and_its_worker_is_undumpable(workers):
    assert await workers.run("a", ON_LOOP_BYTES, os.getpid) == os.getpid() != await workers.run("a", LARGE, os.getpid)
    assert await workers.run("a", LARGE, prctl.is_dumpable) is False
    with pytest.raises(ValueError, match="invalid literal"):
        await workers.run("a", LARGE, partial(int, "x"))


async def test_one_callers_endless_jobs_hold_up_nobody_else_and_end_when_cancelled(workers):
    busy = await workers.run("a", LARGE, os.getpid)
    endless = [asyncio.create_task(workers.run("a", LARGE, signal.pause)) for _ in range(3)]
    await asyncio.sleep(0)
    assert await workers.run("b", LARGE, os.getpid) != busy
    for task in endless:
        task.cancel()
    await until(lambda: not psutil.pid_exists(busy))


async def test_a_worker_that_dies_fails_one_job_and_is_replaced(workers):
    with pytest.raises(WorkerError):
        await workers.run("a", LARGE, partial(signal.raise_signal, signal.SIGKILL))
    assert await workers.run("a", LARGE, partial(int, "7")) == 7


def test_a_worker_dies_with_the_listener():
    pid = int(subprocess.run([sys.executable, "-c", LISTENER], stdout=subprocess.PIPE, check=False).stdout)

    def is_dead():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_dead)
