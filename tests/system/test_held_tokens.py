"""Fastly tokens that the installed service holds: one in root's file, and one as a systemd credential."""

import json

from tests.support.grants import grant
from tests.system.service import CONFIG, LIST_SERVICES, UNIT

FILE, FOR_SYSTEMD = "/etc/fastlymcpd/held-in-a-file", "/etc/fastlymcpd/held-by-systemd"
CREDENTIAL = f"/run/credentials/{UNIT}/held"


def test_the_service_user_uses_held_tokens_and_cannot_read_them(stopped, guest):
    service = stopped
    keys = [json.loads(guest.output("fastlymcpd", "new-key", name, "--json")) for name in ("file", "systemd")]
    for path in (FILE, FOR_SYSTEMD):
        guest.write(path, service.token, 0o600)
    lines = "".join(f"{key['line']}\n" for key in keys)
    grants = grant(keys=["file"], token_file=FILE) + grant(keys=["systemd"], token_credential="held")
    guest.write(CONFIG, f"{service.config_text()}[identity.keys]\n{lines}{grants}")
    service.set_drop_in(f"LoadCredential=held:{FOR_SYSTEMD}\n")
    service.systemctl("start")

    def list_services(key):
        """The Fastly-Key header that `execute` also sends counts for nothing here."""
        return service.execute(LIST_SERVICES, "-H", f"Authorization: Bearer {key['key']}").get("result")

    assert all(map(list_services, keys))
    assert "takes none from callers" in guest.output(*service.curl(LIST_SERVICES))
    # The unit's own mounts, where the credential is sure to be.
    inside = ("nsenter", "--mount", "--target", service.show("MainPID"))
    as_service_user = ("setpriv", "--reuid=fastlymcpd", "--regid=fastlymcpd", "--clear-groups")
    for path in (FILE, FOR_SYSTEMD, CREDENTIAL):
        assert guest.output(*inside, "cat", path) == service.token
        assert "Permission denied" in guest.run(*inside, *as_service_user, "cat", path, check=False).stderr

    # ExecReload= reads the file again, within the unit's own limits.
    guest.write(FILE, "mistyped", 0o600)
    assert service.systemctl("reload", check=False).returncode != 0
    assert list_services(keys[0])
    log = service.log()
    assert (f"held token {FILE}: Fastly rejects it" in log, service.token in log) == (True, False)
    guest.run("rm", FILE, FOR_SYSTEMD)
    service.systemctl("stop")
