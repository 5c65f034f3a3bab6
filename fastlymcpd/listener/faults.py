"""Reports faults by their type and place. An exception's text may quote a token or a caller's input."""

import errno
import logging
import traceback

from fastlymcpd.audit.events import InternalError
from fastlymcpd.audit.log import AuditLog

_LIBRARIES = ("aiohttp", "asyncio", "mcp", "sse_starlette")

log = logging.getLogger(__name__)


def report_fault(audit: AuditLog, request_id: str, error: Exception) -> str:
    """Returns what to tell the caller."""
    code = errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else None
    audit.emit(InternalError(request_id=request_id, name=type(error).__name__, code=code))
    log.error("request %s failed, which is a bug in fastlymcpd: %s", request_id, _describe(error))
    return f"Internal error. The server's operator can find it in the log as request {request_id}."


def silence_libraries() -> None:
    """Their warnings are about clients' mistakes, which they quote; their errors are kept, less the text."""
    for name in _LIBRARIES:
        library = logging.getLogger(name)
        library.handlers = [_WithoutText()]
        library.setLevel(logging.ERROR)
        library.propagate = False


class _WithoutText(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        detail = f": {_describe(error)}" if error else ""
        log.error("%s reported an error at %s:%d%s", record.name, record.filename, record.lineno, detail)


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "\n".join([type(error).__name__, "".join(traceback.format_tb(error.__traceback__))]).rstrip()
