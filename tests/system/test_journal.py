"""The audit trail on a real journald."""

import json
import uuid

import pytest

from fastlymcpd.audit.journal import message_id
from tests.system.guest import wait_for
from tests.system.service import INSIDE, PYTHON, UNIT, URL


@pytest.mark.every_debian
def test_a_write_by_a_real_client_is_found_by_field_and_a_forgery_is_not_trusted(service, guest):
    code = f"return (await purgeApi.purgeAll({{service_id: '{service.service_id}'}})).status"
    answer = json.loads(guest.output(PYTHON, f"{INSIDE}/sdk_call.py", URL, service.token, code))
    assert (answer["result"], [write["status"] for write in answer["writes"]]) == ("ok", [200])

    by_field = [f"FASTLYMCPD_SERVICE_ID={service.service_id}", "FASTLYMCPD_WRITE=true", "FASTLYMCPD_PHASE=end"]
    (entry,) = wait_for(lambda: service.journal(*by_field), "the record")
    assert (entry["_SYSTEMD_UNIT"], entry["MESSAGE_ID"]) == (UNIT, message_id("api_call"))
    assert (entry["FASTLYMCPD_OPERATION"], entry["FASTLYMCPD_STATUS"]) == ("PurgeApi.purgeAll", "200")
    assert "fastlymcpd" in guest.output("journalctl", "--dump-catalog", entry["MESSAGE_ID"])
    assert service.token not in guest.output("journalctl", "-o", "export", "-u", UNIT)

    # The same fields, from the same user, in another unit.
    fields = {name: value for name, value in entry.items() if not name.startswith("_")}
    forgery = "".join(f"{name}={value}\n" for name, value in fields.items())
    forgery = forgery.replace("purgeAll", "forged").replace(entry["FASTLYMCPD_REQUEST_ID"], str(uuid.uuid4()))
    guest.run("logger", "--journald", stdin=forgery.encode(), user="fastlymcpd")
    wait_for(lambda: len(service.journal(*by_field)) == 2, "the forgery")
    calls = json.loads(guest.output("fastlymcpd", "audit", "--writes", "--service", service.service_id, "--json"))
    assert [(call["operation"], call["status"]) for call in calls] == [("PurgeApi.purgeAll", 200)]


def test_the_rate_limit_drops_another_units_records_and_none_of_the_services(service, guest):
    """An emulated CPU can't reach journald's stock limit, so the host's limit is lowered to meet it."""
    setting = "/run/systemd/journald.conf.d/test.conf"
    calls = 150
    code = f"for (let i = 0; i < {calls}; i++) await serviceApi.getService({{service_id: '{service.service_id}'}})"
    guest.write(setting, "[Journal]\nRateLimitIntervalSec=1h\nRateLimitBurst=10\n")
    guest.run("systemctl", "restart", "systemd-journald")
    try:
        since = service.since_now()
        guest.run("systemd-run", "--unit=flood", "--collect", "sh", "-c", f"seq {calls}; exec sleep infinity")
        assert "error" not in service.execute(code)
        wait_for(lambda: service.journal(since, "FASTLYMCPD_EVENT=execution"), "the execution's record")
        assert len(service.journal(since, "FASTLYMCPD_EVENT=api_call")) == calls
        assert 0 < len(service.journal(since, "_SYSTEMD_UNIT=flood.service")) < calls
    finally:
        guest.run("systemctl", "stop", "flood", check=False)
        guest.run("rm", setting)
        guest.run("systemctl", "restart", "systemd-journald")
