"""Each way for a snippet to end has its own result, and leaves nothing behind."""

import asyncio
import json
import os
import resource
import signal
import struct
from pathlib import Path

import psutil
import pytest

from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.sandbox.execution import SnippetRun
from fastlymcpd.sandbox.node import find_node
from fastlymcpd.sandbox.outcome import Outcome
from fastlymcpd.sandbox.protocol import WINDOW_BYTES
from tests.support.calls import ample_resources
from tests.support.jail import jailed
from tests.support.sandbox import SETUP, echo, run
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOSTILE = Path(__file__).with_name("programs") / "hostile.cjs"


@pytest.fixture
async def sandbox(sandbox):
    """After each test, the next execution is unaffected."""
    yield sandbox
    ran = await run(sandbox, "return 1")
    assert ran.value == 1
    await until(lambda: not psutil.pid_exists(ran.pid))


@pytest.mark.parametrize(
    ("code", "cause", "words"),
    [
        ("throw new Error('boom')", "thrown", "boom"),
        ("Promise.reject(new Error('dropped')); return", "unhandled_rejection", "dropped"),
        ("new ArrayBuffer(1, {maxByteLength: 2 ** 32}).resize(2 ** 31)", "allocation", "Out of memory"),
        ("const kept = []; for (;;) kept.push(new Uint8Array(1e8).fill(1))", "allocation", "allocation failed"),
    ],
)
async def test_an_error_has_its_line_and_the_console_so_far(sandbox, code, cause, words):
    ran = await run(sandbox, f"console.log('before')\n{code}")
    assert (ran.error.cause, ran.error.line.number, ran.lines) == (cause, 2, ["before"])
    assert words in ran.error.message
    assert ran.ending.outcome is (Outcome.OOM if cause == "allocation" else Outcome.ERROR)


async def test_a_syntax_error(sandbox):
    ran = await run(sandbox, "const a = 1\nconst b = ;")
    assert (ran.error.cause, ran.error.line.number) == ("syntax", 2)


async def test_a_promise_that_can_never_settle(sandbox):
    ran = await run(sandbox, "console.log('before'); await new Promise(() => {})")
    assert (ran.error.cause, ran.lines) == ("stalled", ["before"])


@pytest.mark.parametrize("loop", ["for (;;);", "for (;;) await null"])
async def test_an_endless_loop(sandbox, loop):
    ran = await run(sandbox, f"console.log('before'); {loop}", seconds=2)
    assert (ran.ending.outcome, ran.lines) == (Outcome.TIMEOUT, ["before"])
    await until(lambda: not psutil.pid_exists(ran.pid))


@pytest.mark.parametrize("grow", ["kept.push(new Array(1e5).fill(1.5))", "kept.push('x'.repeat(1e6).toUpperCase())"])
async def test_a_heap_bomb(sandbox, grow):
    ran = await run(sandbox, f"console.log('before'); const kept = []; for (;;) {grow}")
    assert (ran.ending.outcome, ran.lines) == (Outcome.OOM, ["before"])
    assert "sandbox.heap_mb" in ran.ending.hint


@pytest.mark.parametrize("size", [10_000, 100_000])
async def test_a_bomb_of_small_array_buffers(sandbox, size):
    ran = await run(sandbox, f"console.log('before'); const kept = []; for (;;) kept.push(new Uint8Array({size}))")
    assert (ran.ending.outcome, ran.lines) == (Outcome.OOM, ["before"])


async def test_endless_console_output_keeps_both_ends(sandbox):
    ran = await run(sandbox, "for (let i = 0; ; i++) console.log(i + ' ' + 'pad '.repeat(50))")
    assert ran.ending.outcome is Outcome.OUTPUT_TOO_LARGE
    assert ran.lines[0].startswith("0 ")
    assert int(ran.lines[-1].split()[0]) == len(ran.lines) + ran.console.dropped - 1
    assert sum(map(len, ran.lines)) < 100_000


async def test_a_cyclic_result(sandbox):
    assert (await run(sandbox, "const a = {}; a.a = a; return a")).value == {"a": "[circular]"}


async def test_a_huge_result_stays_in_the_child(sandbox):
    ending = (await run(sandbox, "return Array.from({length: 3e5}, (_, id) => ({id, pad: 'x'.repeat(50)}))")).ending
    assert (ending.json, ending.head.preview["_total"]) == (b"", 300_000)
    assert ending.head.size > 15_000_000


def frame(head, body=b""):
    encoded = head if isinstance(head, bytes) else json.dumps(head).encode()
    return struct.pack(">II", len(encoded), len(body)) + encoded + body


async def hostile(tmp_path, output, then, **changes):
    (file := tmp_path / "output").write_bytes(output)
    async with jailed(await find_node("node"), HOSTILE, file, then, readable=[file], **changes) as child:
        execution = SnippetRun(child, SandboxSettings(), SETUP, ConsoleLog(1000), ample_resources().share("", ""))
        return await execution.run("", echo, Deadline(60))


RESULT = {"kind": "result", "bytes": 1}
CALL = {"kind": "call", "id": 1, "class": "A", "method": "b"}
GARBAGE = {
    "text": (b"Segmentation fault\n", "over its size"),
    "not json": (frame(b"{"), "malformed"),
    "not utf-8": (frame(b'{"kind":"console","level":"log","text":"\xff"}'), "malformed"),
    "deep": (frame(b"[" * 100_000), "malformed"),
    "unknown kind": (frame({"kind": "token"}), "malformed"),
    "wrong type": (frame({"kind": "call", "id": "1", "class": "A", "method": "b"}), "malformed"),
    "huge body": (struct.pack(">II", 28, 2**31) + b'{"kind":"result","bytes":1} ', "over its size"),
    "body on a console line": (frame({"kind": "console", "level": "log", "text": ""}, b"x"), "over its size"),
    "result that adds a field": (frame(RESULT, b'1,"writes":[]'), "not JSON"),
    "result with NaN": (frame(RESULT, b"NaN"), "not JSON"),
    "result with nothing": (frame(RESULT), "out of turn"),
    "call beyond the window": (frame(CALL, b" " * WINDOW_BYTES), "over its size"),
    "reservation over the limit": (frame({"kind": "reserve", "bytes": SETUP.call_bytes + 1}), "a reservation"),
    "two reservations at once": (frame({"kind": "reserve", "bytes": 1}) * 2, "a reservation"),
    "ready again": (
        frame({"kind": "ready", "protocol": 1}),
        "out of turn",
    ),
}


@pytest.mark.parametrize("name", GARBAGE)
async def test_a_child_that_writes_garbage(tmp_path, name):
    output, words = GARBAGE[name]
    ending = await hostile(tmp_path, output, "wait")
    assert ending.outcome is Outcome.CRASHED
    assert "invalid output" in ending.message
    assert words in ending.message


@pytest.mark.parametrize(
    ("output", "then", "outcome", "words"),
    [
        (frame(RESULT, b"1")[:-1], "exit", Outcome.CRASHED, "half a frame"),
        (b"", "exit", Outcome.CRASHED, "exit code 0"),
        (b"", "crash", Outcome.CRASHED, "the runner broke"),
        (b"", "socket", Outcome.SANDBOX_VIOLATION, "forbids"),
    ],
)
async def test_a_child_that_dies(tmp_path, output, then, outcome, words):
    ending = await hostile(tmp_path, output, then)
    assert ending.outcome is outcome
    assert words in ending.message


async def signalled(sandbox, number, held_mb):
    """How a snippet ends that gets the signal while it holds that much memory."""
    child = await sandbox.pool.take()

    async def send_signal(*_):
        os.kill(child.pid, number)
        return await asyncio.Future()

    code = f"const held = new Uint8Array({held_mb} * 2 ** 20).fill(1); await serviceApi.listServices(); return held[0]"
    return await sandbox.run(child, code, send_signal, ConsoleLog(0), Deadline(30), ample_resources().share("", ""))


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGBUS", "SIGTRAP", "SIGILL", "SIGABRT"])
@pytest.mark.parametrize(("held_mb", "outcome"), [(1, Outcome.CRASHED), (260, Outcome.OOM)])
async def test_a_crash_is_put_down_to_memory_only_when_little_is_left(sandbox, name, held_mb, outcome):
    ending = await signalled(sandbox, signal.Signals[name], held_mb)
    assert ending.outcome is outcome
    assert ("sandbox.memory_mb" in ending.hint) == (outcome is Outcome.OOM)


@pytest.mark.parametrize(("name", "outcome"), [("SIGSYS", Outcome.SANDBOX_VIOLATION), ("SIGTERM", Outcome.CRASHED)])
async def test_holding_much_memory_hides_no_other_cause(sandbox, name, outcome):
    assert (await signalled(sandbox, signal.Signals[name], 260)).outcome is outcome


async def test_running_out_of_cpu_is_not_taken_for_running_out_of_memory(tmp_path):
    ending = await hostile(tmp_path, b"", "spin", rlimits=[(resource.RLIMIT_CPU, 1, 3), (resource.RLIMIT_CORE, 0, 0)])
    assert ending.outcome is Outcome.CPU_LIMIT
    assert "sandbox.timeout_seconds" in ending.hint
