"""[hardening]: the protections, and which of them the daemon may not run without."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field, Strict

from fastlymcpd.config.base import Section


class Layer(StrEnum):
    VM_CONTEXT = "vm_context"
    PERMISSION_MODEL = "permission_model"
    SECCOMP = "seccomp"
    LANDLOCK = "landlock"
    HEAP_CAP = "heap_cap"
    PRLIMIT = "prlimit"
    OOM_SCORE_ADJ = "oom_score_adj"
    NO_CAPABILITIES = "no_capabilities"
    UNDUMPABLE = "undumpable"
    CGROUP = "cgroup"
    YAMA = "yama"
    NFTABLES = "nftables"


@dataclass(frozen=True, slots=True)
class Protection:
    """One layer's state on this host, the evidence for it and, when it is off, how to turn it on."""

    layer: Layer
    on: bool
    reason: str
    fix: str = ""


class HardeningSettings(Section):
    require: list[Annotated[Layer, Strict(False)]] = Field(default_factory=list)
