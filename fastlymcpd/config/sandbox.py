"""[sandbox] and [admission]: what one execution gets, and how many run at once."""

from typing import Annotated

from pydantic import Field

from fastlymcpd.config.base import Count, Seconds, Section


class SandboxSettings(Section):
    node: Annotated[str, Field(min_length=1)] | None = None  # the packaged one, or else `node` on PATH
    memory_mb: Annotated[int, Field(ge=256, le=65536)] = 512
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 30
    max_timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    ready_children: Annotated[int, Field(ge=0, le=256)] = 4

    @property
    def longest_seconds(self) -> float:
        """The most that a caller may ask for."""
        return max(self.timeout_seconds, self.max_timeout_seconds)

    @property
    def heap_mb(self) -> int:
        return self.memory_mb // 2


class AdmissionSettings(Section):
    """A limit that is left out follows from the host's memory and cores."""

    max_executions: Annotated[int, Field(ge=1, le=256)] | None = None
    max_per_customer: Count | None = None
    max_per_token: Count | None = None
    max_waiting: Annotated[int, Field(ge=0)] | None = None
    wait_seconds: Seconds = 20
    reply_memory_mb: Count | None = None
    request_memory_mb: Count | None = None
