"""Follows docs/incident.md: every command on the page, in order, with only the example's change ids replaced."""

import json
import re

from tests.support.plans import DEPLOY
from tests.system.guest import wait_for
from tests.system.service import CHECKOUT, CONFIG, STAND_IN_URL, URL, tool_json

PAGE = (CHECKOUT / "docs/incident.md").read_text()
HELD_TOKEN = "/etc/fastlymcpd/credentials/fastly/cdn"
REPLY = "/run/runaway.json"
CHANGE_ID = r"chg_[0-9a-f]+"
RUNAWAY = """await deploy(service_id, "runaway");
for (;;) {
  await purgeApi.purgeTag({service_id, surrogate_key: "k"}).catch(() => {});
  await new Promise((resolve) => setTimeout(resolve, 3000));
}"""


class Reader:
    """Types the page's commands. An id that the page shows as output stands for the one that was really printed."""

    def __init__(self, guest):
        self._guest = guest
        self._ids = {}
        self.sections = re.split(r"^## \d\. ", PAGE, flags=re.MULTILINE)[1:]

    def follow(self, title, after_first=lambda: None):
        """Gives the output of each command in the next section."""
        section, outputs = self.sections.pop(0), []
        assert section.startswith(title)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", section, re.MULTILINE):
            typed = re.sub(CHANGE_ID, lambda example: self._ids[example[0]], command)
            outputs.append(self._guest.output("sh", "-c", typed, stdin=b"yes\n"))
            if example := re.search(CHANGE_ID, shown):
                self._ids[example[0]] = re.findall(CHANGE_ID, outputs[-1])[-1]
            if len(outputs) == 1:
                after_first()
        return outputs


def test_the_runbook(stopped, guest):
    service = stopped

    def fastly(path, *options, token=service.token):
        return guest.output("curl", "-sS", "-H", f"Fastly-Key: {token}", *options, STAND_IN_URL + path)

    def backends():
        details = json.loads(fastly(f"/service/{service.service_id}/details"))
        return sorted(backend["name"] for backend in details["active_version"]["backends"])

    def as_ci(code, *options):
        call = {"name": "execute", "arguments": {"code": f"const service_id = '{service.service_id}'; {code}"}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        return ["curl", "-sS", "--json", body, "-H", f"Authorization: Bearer {key['key']}", *options, URL]

    def wait_for_a_refusal():
        wait_for(lambda: "refused (freeze)" in guest.output("fastlymcpd", "audit", "--since", "1h"), "a refused write")

    old, new = (json.loads(fastly("/tokens", "-d", f"name={name}"))["access_token"] for name in ("old", "new"))
    key = json.loads(guest.output("fastlymcpd", "new-key", "ci", "--json"))
    guest.run("install", "-d", "-m", "700", HELD_TOKEN.rpartition("/")[0])
    for path, token in ((HELD_TOKEN, old), ("/root/new-token", new), ("/root/fastly-token", service.token)):
        guest.write(path, token, 0o600)
    identity = f'[identity.keys]\n{key["line"]}\n[[identity.grants]]\nkeys = ["ci"]\ntoken_file = "{HELD_TOKEN}"\n'
    guest.write(CONFIG, service.config_text(sandbox={"timeout_seconds": 900}) + identity)
    service.systemctl("start")
    at_first, reader = backends(), Reader(guest)
    guest.run("systemd-run", "--collect", "--unit=runaway", *as_ci(DEPLOY + RUNAWAY, "-o", REPLY))
    wait_for(lambda: "runaway" in backends(), "the runaway's deploy")

    try:
        _, listed, _, cancelled = reader.follow("Stop it", after_first=wait_for_a_refusal)
        before, after = (output.splitlines()[1].split() for output in (listed, cancelled))
        assert (before[1:3], before[5]) == (["execute", "key:ci"], "running")
        assert before[4] == after[4], "it wrote under the freeze"
        wait_for(lambda: not guest.succeeds("systemctl", "is-active", "runaway"), "the runaway's answer")
        assert re.search("cancelled.*INC-42", tool_json(guest.read(REPLY))["error"])

        service.systemctl("restart")
        wait_for(lambda: re.search("FROZEN: .*INC-42.*BLOCKED: .*key:ci", service.show("StatusText")), "the status")
        assert "block of key:ci" in tool_json(guest.output(*as_ci("return 1")))["error"]

        recent, change, trail = reader.follow("See what changed")
        assert (before[0] in recent, '+ backend "runaway"' in change) == (True, True)
        assert re.search(r"key:ci .* PurgeApi.purgeTag +refused \(freeze\)", trail)

        reader.follow("Undo it")
        assert backends() == at_first

        reader.follow("Rotate")
        fastly("/tokens/self", "-X", "DELETE", "--fail", token=old)

        *_, journal = reader.follow("Resume")
        assert all(f"action={action}" in journal for action in ("freeze", "block", "unblock")), journal
        purge = "return await purgeApi.purgeTag({service_id, surrogate_key: 'k'})"
        assert tool_json(guest.output(*as_ci(purge)))["result"]["status"] == "ok"
        assert reader.sections == []
    finally:
        for command in (("cancel", "--all"), ("unfreeze",), ("unblock", "key:ci")):
            guest.run("fastlymcpd", *command, check=False)
        service.systemctl("stop")  # the next test starts it on its own config
        guest.run("rm", "-r", HELD_TOKEN.rpartition("/")[0], "/root/new-token", "/root/fastly-token")
