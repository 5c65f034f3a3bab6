"""Whatever a child writes is refused as promised, or becomes a reply that is JSON and within its cap."""

import asyncio
import json
import struct

from fastlymcpd.sandbox import protocol
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.outcome import Returned, Threw
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.shaping import Report, Shaper, child_setup

MAX_REPLY_BYTES = 2000  # small, so that short inputs reach it
SETUP = child_setup((), MAX_REPLY_BYTES, None, 8_000_000)

SEEDS = [
    b'{"kind":"ready","protocol":1,"node":"v20","permissionModel":true,"vmContext":true}',
    b'{"kind":"call","id":1,"class":"A","method":"b"}\t{}\n{"kind":"result","bytes":7}\t[1,"a"]',
    b'{"kind":"console","level":"log","text":"x"}\n{"kind":"result","bytes":9,"hints":["h"],"preview":{"a":[1.5]}}',
    b'{"kind":"result","bytes":1,"truncated":true,"preview":1}\t{"a":"{ENCRYPTED:x","b":"\\ud800"}',
    b'{"kind":"error","cause":"thrown","message":"m","status":1.5,"statusText":"s","body":"b","stack":"s",'
    b'"rateLimit":{"a":1},"line":{"number":1,"column":2,"source":"s"}}',
]
WORDS = [b"NaN", b"-Infinity", b"1e999", b"null", b"\\ud800", b"\\u0000", b"\xed\xa0\x80", b"\xef\xbb\xbf"]
WORDS += [b"[" * 100, b"]" * 100, b"9" * 400, b"9" * 4400, b"{ENCRYPTED:", b"AKIA" + b"A" * 16]

_loop = asyncio.new_event_loop()


def check(data):
    """Random bytes seldom get the lengths right, so each line is also framed: its head, a tab and its body."""
    parts = [line.partition(b"\t") for line in data.split(b"\n")]
    framed = b"".join(struct.pack(">II", len(head), len(body)) + head + body for head, _, body in parts)
    return any([_loop.run_until_complete(_converse(written)) for written in (data, framed)])  # noqa: C419


async def _converse(written):
    stream, console = asyncio.StreamReader(), ConsoleLog(MAX_REPLY_BYTES)
    stream.feed_data(written)
    stream.feed_eof()
    try:
        ending = await _read_to_the_ending(stream, console)
    except (EOFError, protocol.ProtocolError):
        return False
    for shield in (None, Shield.for_token("token")):
        result, _ = await Shaper(MAX_REPLY_BYTES, None).shape(Report(ending, console, [], []), shield)
        assert len(result.text.encode()) <= MAX_REPLY_BYTES
        reply = json.loads(result.text, parse_constant=_refuse)
        assert ("error" in reply) == result.is_error != ("result" in reply)
        assert "writes" not in reply, "a child forged what only the broker may say"
    return True


async def _read_to_the_ending(stream, console):
    while True:
        match await protocol.read_frame(stream, SETUP):
            case protocol.Console() as line, _:
                console.add(line)
            case protocol.Result() as head, body if body or head.preview is not None:
                if body:
                    protocol.check_json(body)
                return Returned(head, body)
            case protocol.Error() as head, _:
                return Threw(head)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
