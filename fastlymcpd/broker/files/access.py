"""One execution's use of the input directory: the files that it reads, and those that it sends."""

import asyncio
import json
from collections.abc import Callable
from functools import partial

from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.files import values
from fastlymcpd.broker.files.directory import InputDirectory, check_size, decode_text
from fastlymcpd.broker.files.echoes import PLACEHOLDER_START
from fastlymcpd.broker.files.table import read_rows
from fastlymcpd.broker.files.upload import UploadBody
from fastlymcpd.broker.request.call import Call, FilePin, FileValue
from fastlymcpd.broker.request.encoding import json_or_text
from fastlymcpd.broker.request.intent import FILE_KEY, Intent
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.resources.budget import Account, Hold
from fastlymcpd.resources.share import Share
from fastlymcpd.resources.workers import ON_LOOP_BYTES, WorkerError
from fastlymcpd.sandbox.protocol import Reply

METHOD = "file"
NAME = "fastly.file"
NO_DIRECTORY_HINT = (
    "Only a local server that was started with --input-dir DIR has files. Text can go in the tool's `inputs` argument."
)
USAGE = 'Use it as in: await fastly.file("redirects.csv").csv("from", "to"), or .text(), or .bytes()'

_MARK = f'"{FILE_KEY}":'.encode()


class FileAccess:
    """Methods raise CallError."""

    def __init__(self, directory: InputDirectory | None, settings: ApiSettings, share: Share, memory: Account) -> None:
        """`memory` is for the files that are being sent."""
        self.directory = directory
        self.memory = memory
        self._settings = settings
        self._share = share
        self._pins: dict[tuple[str, str], FilePin] = {}
        self._sent: dict[tuple[str, ...], FileValue] = {}
        self._read: set[str] = set()

    @property
    def pins(self) -> list[FilePin]:
        """Every file that was read or sent, once for each content that it had."""
        return list(self._pins.values())

    @property
    def unseen(self) -> list[FileValue]:
        """The values that were sent from files which the snippet has not read."""
        return [file for file in self._sent.values() if file["name"] not in self._read]

    async def read(self, arguments_json: bytes, hold: Hold) -> tuple[str, Reply]:
        """Answers `text()`, `bytes()` and `csv()`, and gives the file's name too."""
        directory, limit = self._require_directory(NAME), self._settings.max_response_bytes
        match json_or_text(arguments_json[:ON_LOOP_BYTES].decode(errors="replace")):
            case {"name": str(name), "as": "bytes"}:
                convert: Callable[[bytes], Reply] = partial(Reply, "bytes")
            case {"name": str(name), "as": "text"}:
                convert = partial(_as_text, name)
            case {"name": str(name), "as": "csv", "columns": [_, *_] as columns} if all(
                isinstance(column, str) and column.strip() for column in columns
            ):
                convert = partial(_as_rows, name, list(columns))
            case _:
                raise CallError(f"{NAME} takes a file's name, and csv() the names of its columns.", hint=USAGE)
        size = await asyncio.to_thread(directory.size, name)
        check_size(name, size, limit)
        await hold.reserve(size)
        pin, data = await asyncio.to_thread(directory.read, name, limit)
        try:
            reply = await self._share.run(len(data), partial(convert, data))
        except WorkerError as error:
            raise CallError(f"{NAME} failed: {error}.", hint="Try it again.") from None
        self._note([pin])
        self._read.add(name)
        return name, reply

    def concerns(self, intent: Intent, options_json: bytes) -> bool:
        """Whether a call must go through `load`. Its options need not have been parsed."""
        if self.directory is None:
            return _MARK in options_json
        return _uploads(intent) or _MARK in options_json or PLACEHOLDER_START.encode() in options_json

    async def load(self, name: str, parse: Callable[[], Intent], hold: Hold) -> tuple[Intent, int]:
        """The call with its files in place, and how many bytes they add to it."""
        directory, limit = self._require_directory(name), self._settings.max_request_bytes

        def find() -> tuple[Intent, list[values.Reference], int]:
            intent = parse()
            if intent.writes and any(PLACEHOLDER_START in text for text in values.strings_in(intent.options)):
                raise CallError(
                    f"{intent.name} holds the placeholder of a file's contents, so it was not sent.",
                    hint="Pass fastly.file(name) again, or leave the field out to keep its value.",
                )
            references = values.take_references(intent)
            return intent, references, 0 if _uploads(intent) else sum(directory.size(each.name) for each in references)

        intent, references, size = await asyncio.to_thread(find)
        if _uploads(intent):
            intent, pins = await asyncio.to_thread(values.with_upload, intent, references, directory)
        elif size > limit:
            why = f"its files have {size:,} bytes, and the limit is {limit:,}"
            raise Refused(intent.name, "api.max_request_bytes", why, "Send less in each call.")
        else:
            await hold.reserve(size)
            intent, pins = await asyncio.to_thread(values.with_contents, intent, references, directory, limit)
        self._note(pins)
        self._sent |= {(file["name"], *file["texts"]): file for file in intent.files if file["texts"]}
        return intent, size

    def upload_body(self, call: Call) -> UploadBody | None:
        upload = call.request.upload
        return UploadBody(self._require_directory(call.name), upload) if upload else None

    def _note(self, pins: list[FilePin]) -> None:
        self._pins |= {(pin["name"], pin["sha256"]): pin for pin in pins}

    def _require_directory(self, name: str) -> InputDirectory:
        if self.directory is None:
            raise Refused(name, "inputs.directory", "it uses a file, and this server has none", NO_DIRECTORY_HINT)
        return self.directory


def _uploads(intent: Intent) -> bool:
    return bool(intent.operation and intent.operation.uploads)


def _as_text(name: str, data: bytes) -> Reply:
    return Reply("text", decode_text(name, data).encode())


def _as_rows(name: str, columns: list[str], data: bytes) -> Reply:
    return Reply("json", json.dumps(read_rows(name, decode_text(name, data), columns), ensure_ascii=False).encode())
