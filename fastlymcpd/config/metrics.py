"""[metrics]: the Prometheus endpoint."""

from typing import Annotated

from pydantic import Field

from fastlymcpd.config.base import Section


class MetricsSettings(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
