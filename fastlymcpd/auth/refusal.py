"""The reasons for which a request is turned away."""

from enum import StrEnum

from mcp_types import HEADER_MISMATCH, INVALID_REQUEST, PARSE_ERROR, UNSUPPORTED_PROTOCOL_VERSION

from fastlymcpd.broker.caller import Principal

_SERVER_ERROR = -32000  # JSON-RPC's code for a server's own errors


class Category(StrEnum):
    """The name in the audit trail, with the HTTP status and, where it differs from that, the JSON-RPC code."""

    status: int
    code: int

    def __new__(cls, name: str, status: int, code: int | None = None) -> "Category":
        member = str.__new__(cls, name)
        member._value_, member.status, member.code = name, status, code or status
        return member

    TLS_HANDSHAKE = "tls_handshake_failed", 400
    CLIENT_CERTIFICATE = "client_certificate_rejected", 403
    HTTP_MALFORMED = "http_malformed", 400
    HEADERS_TOO_LARGE = "headers_too_large", 431
    HEADERS_TIMEOUT = "headers_timeout", 408
    TARGET_MALFORMED = "request_target_malformed", 400
    PROBE = "probe", 400, INVALID_REQUEST
    ORIGIN_REJECTED = "origin_rejected", 403
    HOST_REJECTED = "host_rejected", 421
    SERVER_BUSY = "server_busy", 503
    CHAIN_MALFORMED = "forwarded_chain_malformed", 400
    REQUEST_BUDGET = "request_budget_exhausted", 429
    DEPLOYMENT_TOKEN = "deployment_token_rejected", 401
    NOT_FOUND = "not_found", 404
    KEY_DUPLICATED = "key_duplicated", 400
    KEY_MISSING = "key_missing", 401
    KEY_TOO_LONG = "key_too_long", 400
    KEY_UNEXPANDED = "key_unexpanded", 400
    KEY_MALFORMED = "key_malformed", 400
    TOKEN_BUSY = "token_busy", 429
    VALIDATION_BUDGET = "validation_budget_exhausted", 429
    VALIDATION_QUEUE = "validation_queue_full", 429
    VALIDATION_RATE_LIMITED = "validation_rate_limited", 429
    KEY_REJECTED = "key_rejected", 401
    KEY_EXPIRED = "key_expired", 401
    VALIDATION_UNAVAILABLE = "validation_unavailable", 503
    CUSTOMER_NOT_ALLOWED = "customer_not_allowed", 403
    SIGN_IN_REQUIRED = "sign_in_required", 401
    FASTLY_TOKEN_REFUSED = "fastly_token_refused", 401
    NAMED_KEY_REJECTED = "named_key_rejected", 401
    ACCESS_TOKEN_INVALID = "access_token_invalid", 401
    ACCESS_TOKEN_ISSUER = "access_token_wrong_issuer", 401
    ACCESS_TOKEN_AUDIENCE = "access_token_wrong_audience", 401
    ACCESS_TOKEN_EXPIRED = "access_token_expired", 401
    PROVIDER_UNAVAILABLE = "provider_unavailable", 503
    SCOPE_MISSING = "insufficient_scope", 403
    NO_GRANT = "no_grant", 403
    HELD_TOKEN_REJECTED = "held_token_rejected", 503
    READ_ONLY_MALFORMED = "read_only_header_malformed", 400
    METHOD_NOT_ALLOWED = "method_not_allowed", 405, _SERVER_ERROR
    BODY_TOO_LARGE = "body_too_large", 413
    BODY_TIMEOUT = "body_timeout", 408
    MEDIA_TYPE = "media_type_unsupported", 415, _SERVER_ERROR
    NOT_JSON = "body_not_json", 400, PARSE_ERROR
    TOO_DEEP = "body_too_deep", 400, PARSE_ERROR
    BATCH = "batch_unsupported", 400, INVALID_REQUEST
    REVISION_UNSUPPORTED = "revision_unsupported", 400, UNSUPPORTED_PROTOCOL_VERSION
    HEADER_MISMATCHED = "mcp_header_mismatch", 400, HEADER_MISMATCH
    MAX_RESULT_MALFORMED = "max_result_header_malformed", 400
    MESSAGE_INVALID = "message_invalid", 400, INVALID_REQUEST
    CHANGE_UNKNOWN = "change_unknown", 404
    APPROVAL_FORBIDDEN = "approval_forbidden", 403
    CHANGE_CONFLICT = "change_conflict", 409
    STORE_UNAVAILABLE = "store_unavailable", 503


class Refusal(Exception):
    """The message is for the caller, and never quotes what the caller sent."""

    def __init__(
        self, category: Category, message: str, *, retry_after_seconds: int | None = None, allow: str = "POST"
    ) -> None:
        super().__init__(message)
        self.category = category
        self.retry_after_seconds = retry_after_seconds
        self.allow = allow  # the method that the path takes, for a 405
        self.challenge: str | None = None  # for WWW-Authenticate, on a server with sign-in
        self.principal: Principal | None = None  # who it was, if they proved that and were still refused

    def copy(self) -> "Refusal":
        """For raising again: an exception that is reused keeps every frame that it passed through."""
        return Refusal(self.category, str(self), retry_after_seconds=self.retry_after_seconds, allow=self.allow)
