"""Every layer's state, for `doctor`: from a trial child, the host and, where it runs, the service.

It only reads. Nothing is sent to a blocked address.
"""

from collections.abc import Iterable
from dataclasses import replace

from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.linux import yama
from fastlymcpd.supervisor import cgroups, firewall
from fastlymcpd.supervisor.runtime import ServiceRecord

_START = "Start it: systemctl start fastlymcpd."


def diagnose(trial: Iterable[Protection], service: ServiceRecord | None) -> list[Protection]:
    found = {each.layer: each for each in trial}
    for each in service.protections if service else ():
        # The unit's own restrictions can cost the service a layer that a trial outside it has.
        if each.layer not in found or not each.on:
            found[each.layer] = replace(each, reason=f"in the service, {each.reason}")
    found[Layer.YAMA] = yama.check()
    if service is None:
        found[Layer.CGROUP] = cgroups.what_host_lacks() or Protection(
            Layer.CGROUP, False, "the host has cgroup v2, but the service is not running", _START
        )
        found[Layer.NFTABLES] = firewall.what_host_lacks() or Protection(
            Layer.NFTABLES, False, "the host has nftables, but the service is not running", _START
        )
    elif found[Layer.NFTABLES].on:
        found[Layer.NFTABLES] = firewall.read_back(service.uid) or found[Layer.NFTABLES]
    return [found[layer] for layer in Layer]
