"""After an upgrade, a supervisor of release 0.1.0 starts new listeners. These are its messages."""

import json

from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.supervisor import channel

YAMA = {"layer": "yama", "on": False, "reason": "why", "fix": "how"}


def test_a_listener_reads_the_released_config_message():
    message = {
        "settings": {"metrics": {"port": 9}, "supervisor": {"user": "someone"}},
        "credentials": {"api_token": None, "deployment_tokens": ["one"], "encrypt_key": None},
        "http_descriptors": [5],
        "metrics_descriptor": 6,
        "cgroup": None,
        "host_protections": [YAMA],
    }
    config = channel.ListenerConfig.model_validate_json(json.dumps(message))
    assert (config.settings.metrics.port, config.credentials.deployment_tokens) == (9, ("one",))
    assert (config.http_descriptors, config.metrics_descriptor) == ([5], 6)


def test_a_listener_writes_the_released_reports():
    """That supervisor ignores `findings`, as it does any field that it does not know."""
    reports = [
        channel.Ready(protections=[Protection(Layer.YAMA, False, "why", "how")], status="idle"),
        channel.Heartbeat(status="idle"),
        channel.StartFailed(reason="why"),
    ]
    assert [json.loads(report.model_dump_json()) for report in reports] == [
        {"kind": "ready", "protections": [YAMA], "status": "idle", "findings": [], "provider_keys": ""},
        # That supervisor ignores a field that it does not know.
        {
            "kind": "beat",
            "status": "idle",
            "findings": [],
            "provider_keys": "",
            "workload": {"listeners": 1, "running": 0, "waiting": 0, "applying": 0},
        },
        {"kind": "refused", "reason": "why"},
    ]
