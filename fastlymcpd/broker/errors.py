"""How a call fails, in the terms that the snippet sees."""

MAX_QUOTED_CHARS = 60
NO_TOKEN_HINT = (
    "Ask the user to start fastlymcpd with --token-file PATH, or to set api.token_file or the systemd credential "
    "fastly-api-token."
)
OPERATOR_HINT = "The server's operator set this rule, and no other spelling of the call gets round it. Tell the user."


class CallError(Exception):
    """A call was refused or failed. The snippet gets an Error with this message and these properties."""

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        status: int | None = None,
        body: str | None = None,
        rate_limit: dict[str, int] | None = None,
    ) -> None:
        super().__init__(message)
        self.hint = hint
        self.status = status
        self.body = body
        self.rate_limit = rate_limit


class Refused(CallError):
    """`rule` is the setting that refused the call, as the audit trail names it."""

    def __init__(self, name: str, rule: str, why: str, hint: str = OPERATOR_HINT) -> None:
        super().__init__(f"{name} is refused by {rule}: {why}.", hint=hint)
        self.rule = rule
        self.parts = name, rule, why, hint

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.parts


class Halted(Refused):
    """The operator stopped it after its execution began, or for a while. An apply takes this as an outage."""


def no_token(name: str) -> Refused:
    return Refused(name, "api.token_file", "the server has no Fastly API token", NO_TOKEN_HINT)


def shown(name: str) -> str:
    """A name that the snippet chose, whole or not at all: the shield would not know part of a token by its shape."""
    if len(name) > MAX_QUOTED_CHARS:
        return f"(a name of {len(name)} characters)"
    return f"`{name.encode(errors='replace').decode()}`"
