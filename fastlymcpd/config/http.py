"""[http]: where the listener listens, and what it lets in."""

from typing import Annotated, Literal

from pydantic import Field

from fastlymcpd.config.base import FilePath, Section


class HttpSettings(Section):
    host: str | None = None
    port: Annotated[int, Field(ge=0, le=65535)] = 8231
    path: str = "/mcp"
    socket: FilePath | None = None
    allow_network: bool = False
    allow_origins: list[str] = Field(default_factory=list)
    allow_hosts: list[str] = Field(default_factory=list)
    trusted_proxies: list[str] = Field(default_factory=list)
    response_mode: Literal["auto", "json", "sse"] = "auto"
    auth_token_file: FilePath | None = None
    drain_grace_seconds: Annotated[float, Field(ge=0)] = 0

    @property
    def bind_host(self) -> str:
        return self.host or ("0.0.0.0" if self.allow_network else "127.0.0.1")
