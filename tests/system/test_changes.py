"""A change's whole life on the installed package, with root's commands and the service sharing one store."""

import json

from tests.support.plans import DEPLOY
from tests.system.service import STAND_IN_URL

STATE = "/var/lib/fastlymcpd"
TOKEN_FILE = "/opt/operator.token"


def active_backends(service):
    url = f"{STAND_IN_URL}/service/{service.service_id}/details"
    details = json.loads(service.guest.output("curl", "-sSH", f"Fastly-Key: {service.token}", url))
    return sorted(backend["name"] for backend in details["active_version"]["backends"])


def apply(service, plan):
    return service.use("apply", change=plan["change"], summary=plan["summary"])


def test_plan_approve_as_root_apply_reboot_and_undo(stopped, guest):
    service = stopped
    service.configure(policy={"approve": ["live"]}, approval={"by": "another"})
    service.systemctl("start")
    plan = service.use("plan", code=f"{DEPLOY} await deploy('{service.service_id}')", reason="Serve images")
    assert plan.get("status") == "awaiting_approval", plan
    assert (apply(service, plan)["status"], active_backends(service)) == ("awaiting_approval", ["origin"])

    shown = guest.output("fastlymcpd", "approve", plan["change"], stdin=b"yes\n")
    assert '+ backend "images"' in shown
    assert (apply(service, plan)["status"], active_backends(service)) == ("applied", ["images", "origin"])

    guest.reboot()
    assert (service.show("SubState"), service.show("NRestarts")) == ("running", "0"), service.log()
    service.start_stand_in()
    kept = service.use("changes", change=plan["change"])
    assert (kept["status"], kept["approvedBy"], kept["reason"]) == ("applied", "root", "Serve images")

    guest.write(TOKEN_FILE, service.token, 0o600)

    def as_root(*arguments):
        return json.loads(guest.output("fastlymcpd", *arguments, "--json"))

    undo = as_root("undo", plan["change"], "--token-file", TOKEN_FILE)
    as_root("approve", undo["change"], "--yes")
    assert as_root("apply", undo["change"], "--yes", "--token-file", TOKEN_FILE)["status"] == "applied"
    assert active_backends(service) == ["origin"]
    assert "Nothing in this change can be undone" in service.use("undo", change=plan["change"])["error"]

    files = guest.output("find", STATE, "-printf", "%u %y %m\n").splitlines()
    assert set(files) == {"fastlymcpd d 700", "fastlymcpd f 600", "fastlymcpd s 600"}
    life = service.journal("FASTLYMCPD_EVENT=change", f"FASTLYMCPD_CHANGE_ID={undo['change']}")
    assert [entry["FASTLYMCPD_ACTION"] for entry in life] == ["planned", "approved", "started", "ended"]


def test_the_private_python_has_the_postgresql_driver(installed, guest):
    """Nothing listens there, so the driver has loaded and run if it says that the connection failed."""
    guest.write("/opt/store.key", "0f" * 32, 0o600)
    store = ("FASTLYMCPD_CHANGES_STORE=postgresql://a@127.0.0.1:8401/b", "FASTLYMCPD_CHANGES_KEY_FILE=/opt/store.key")
    done = guest.run("env", *store, "fastlymcpd", "changes", check=False)
    assert (done.returncode, "PostgreSQL: [Errno 111]" in done.stderr) == (1, True), done.stderr
