"""How a call fails, in the terms that the snippet sees."""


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
