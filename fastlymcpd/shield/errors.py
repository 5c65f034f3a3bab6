"""The shield's errors. No message holds a secret or any part of a wrapper, so all can be shown to the model."""


class WrapperError(Exception):
    """An encrypted value can't be opened."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class BudgetError(Exception):
    """Output would take more work to protect than one call is allowed, so none of it may be shown."""

    hint = "Return less data, or leave out the fields that hold tokens."


COPY_HINT = (
    "Copy an encrypted value whole and unchanged, braces included. It opens only for the API token that read it: "
    "if the token has changed, read the value again."
)
