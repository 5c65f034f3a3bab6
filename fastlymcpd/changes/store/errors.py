"""What the store raises. Each message is written for users, and quotes no secret."""


class StoreError(Exception):
    """The store could not do it. After a timeout or a lost connection, a write may have been stored all the same."""


class Unusable(StoreError):
    """The fault is with the store as a whole, not with one change."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The store of changes can't be used: {reason.rstrip('.')}.")


class LeaseLost(StoreError):
    def __init__(self, change_id: str) -> None:
        super().__init__(f"This process no longer holds change {change_id}. Another may have taken it over.")


class NoSuchChange(StoreError):
    def __init__(self) -> None:
        super().__init__("The store has no such change. Old changes are removed.")
