"""Warns of layers that are off, and refuses to start if `hardening.require` names one."""

import logging
from collections.abc import Sequence

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import HardeningSettings, Layer, Protection
from fastlymcpd.linux import yama

log = logging.getLogger(__name__)


def complete(found: Sequence[Protection]) -> list[Protection]:
    """Returns one entry for each layer, the first in `found`. A layer with none is off: it needs the supervisor."""
    by_layer = {protection.layer: protection for protection in reversed(found)}
    by_layer.setdefault(Layer.YAMA, yama.check())
    unsupervised = ("only the supervisor sets it up", "Run `fastlymcpd supervise`, as the systemd unit does.")
    return [by_layer.get(layer) or Protection(layer, False, *unsupervised) for layer in Layer]


def enforce(settings: HardeningSettings, protections: Sequence[Protection], expected: Sequence[Protection]) -> None:
    """Raises ConfigError for each required layer that is off, and warns of each `expected` one."""
    off = [protection for protection in protections if not protection.on]
    if missing := [protection for protection in off if protection.layer in settings.require]:
        raise ConfigError("\n".join(f"hardening.require: {_describe(protection)}" for protection in missing))
    for protection in off:
        if protection in expected:
            log.warning("%s", _describe(protection))


def _describe(protection: Protection) -> str:
    return f"{protection.layer} is off: {protection.reason}. {protection.fix}"
