"""What follows from a layer being off: a warning, or no start at all."""

import logging
from collections.abc import Sequence

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import HardeningSettings, Layer, Protection
from fastlymcpd.linux import yama

log = logging.getLogger(__name__)


def complete(found: Sequence[Protection]) -> list[Protection]:
    """One for each layer; the first word on a layer counts. Those that nobody set up are the supervisor's."""
    by_layer = {protection.layer: protection for protection in reversed(found)}
    by_layer.setdefault(Layer.YAMA, yama.check())
    unsupervised = ("only the supervisor sets it up", "Run `fastlymcpd supervise`, as the systemd unit does.")
    return [by_layer.get(layer) or Protection(layer, False, *unsupervised) for layer in Layer]


def enforce(settings: HardeningSettings, protections: Sequence[Protection], expected: Sequence[Protection]) -> None:
    """Raises ConfigError for each required layer that is off, and warns of each `expected` one."""
    off = [protection for protection in protections if not protection.on]
    if missing := [protection for protection in off if protection.layer in settings.require]:
        raise ConfigError("\n".join(f"hardening.require: {_words(protection)}" for protection in missing))
    for protection in off:
        if protection in expected:
            log.warning("%s", _words(protection))


def _words(protection: Protection) -> str:
    return f"{protection.layer} is off: {protection.reason}. {protection.fix}"
