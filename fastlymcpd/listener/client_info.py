"""What a client says of itself and of its request, made fit for the audit trail. None of it is verified."""

import re
from collections.abc import Sequence

from fastlymcpd.auth.headers import Headers
from fastlymcpd.broker.call_log import loggable
from fastlymcpd.broker.caller import ClientInfo
from fastlymcpd.listener.message import Software

MIN_SECRET_CHARS = 8

_CREDENTIAL_HEADERS = ("Fastly-Key", "Authorization", "X-API-Key")
# W3C Trace Context: version, trace id, parent id and flags. A later version may add fields.
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")


def client_info(
    software: Software | None, traceparents: Sequence[object], request_id: str | None, secrets: Sequence[str]
) -> ClientInfo:
    """The first valid traceparent counts. `secrets` are the credentials that the client has, which stay out."""
    traces = (_TRACEPARENT.fullmatch(each) for each in traceparents if isinstance(each, str))
    return ClientInfo(
        name=_loggable(software and software.name, secrets),
        version=_loggable(software and software.version, secrets),
        request_id=_loggable(request_id, secrets),
        trace_id=next((found[1] for found in traces if found), None),
    )


def http_client_info(headers: Headers, software: Software | None = None, traceparent: str | None = None) -> ClientInfo:
    """The message's `traceparent` comes before the header's, which a proxy may have added."""
    secrets = [value.rpartition(" ")[2] for name in _CREDENTIAL_HEADERS for value in headers.getall(name, ())]
    return client_info(software, (traceparent, headers.get("traceparent")), headers.get("X-Request-Id"), secrets)


def _loggable(text: str | None, secrets: Sequence[str]) -> str | None:
    return loggable(text, (secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS)) if text else None
