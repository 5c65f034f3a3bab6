"""How busy listeners are. The supervisor adds up those that drain, for the one that serves to report."""

from pydantic import BaseModel


class Workload(BaseModel, frozen=True):
    """What one listener is doing, or several together."""

    listeners: int = 0
    running: int = 0
    waiting: int = 0
    applying: int = 0

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(**{name: count + getattr(other, name) for name, count in self})

    def __str__(self) -> str:
        return f"{self.running} running, {self.waiting} waiting, {self.applying} applying"
