"""Streams a file as the one part of a multipart body."""

import asyncio
import hashlib
from collections.abc import AsyncIterator

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.files.directory import InputDirectory, changed
from fastlymcpd.broker.request.call import Upload
from fastlymcpd.broker.request.encoding import BYTES, multipart_boundary

SLOWEST_BYTES_PER_SECOND = 100_000


class UploadBody:
    """If the file is not the one that was pinned, the body is never finished, so Fastly takes none of it."""

    def __init__(self, directory: InputDirectory, upload: Upload) -> None:
        self._directory = directory
        self._pin = upload["file"]
        boundary = multipart_boundary(upload)
        self._head = (
            f"--{boundary}\r\n"
            f'Content-Disposition: form-data; name="{upload["field"]}"; filename="package.tar.gz"\r\n'
            f"Content-Type: {BYTES}\r\n\r\n"
        ).encode()
        self._tail = f"\r\n--{boundary}--\r\n".encode()
        self.size = len(self._head) + self._pin["size"] + len(self._tail)
        self.error: CallError | None = None  # why it was not finished

    @property
    def seconds(self) -> float:
        """The longest that sending it may take."""
        return self.size / SLOWEST_BYTES_PER_SECOND

    async def __aiter__(self) -> AsyncIterator[bytes]:
        name, digest = self._pin["name"], hashlib.sha256()
        chunks = self._directory.chunks(name, self._pin["size"])
        yield self._head
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                digest.update(chunk)
                yield chunk
            if digest.hexdigest() != self._pin["sha256"]:
                raise changed(name)
        except CallError:
            self.error = changed(name)
            raise
        yield self._tail
