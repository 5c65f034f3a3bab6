"""The life of an installed package. The tests run in order, and the file runs last: it ends with none installed."""

import json
import re
import tomllib

from fastlymcpd import __version__
from tests.system.guest import PATIENCE_SECONDS, wait_for
from tests.system.packages import next_version, previous_deb, rpm_beside
from tests.system.service import (
    BASE_CONFIG,
    CGROUP,
    CHECKOUT,
    CONFIG,
    DEB,
    DROP_INS,
    LIST_SERVICES,
    PYTHON,
    STAND_IN_URL,
    UNIT,
    toml_text,
    tool_json,
)

SOCKET_UNIT = "fastlymcpd.socket"
NAME = "mcp.example.com"
CERTIFICATE = f"/etc/ssl/certs/{NAME}.pem"
FEDORA_BUNDLE = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
SLOW = {"timeout": 3 * PATIENCE_SECONDS}


def guide(step, language="sh"):
    text = (CHECKOUT / "docs/deployment.md").read_text()
    return re.search(rf"^## {step}\. .*?```{language}\n(.*?)```", text, re.MULTILINE | re.DOTALL)[1]


def fetch_with_private_python(guest):
    """nginx, from the deployment guide, has a certificate that no CA signed."""
    fetch = f"import urllib.request; print(urllib.request.urlopen('https://{NAME}/healthz').status)"
    done = guest.run(PYTHON, "-Ic", fetch, check=False)
    return done.stdout + done.stderr


def leftovers(service):
    guest = service.guest
    found = [
        *service.processes(),
        *guest.output("systemctl", "list-units", "--all", "--no-legend", "fastlymcpd*").splitlines(),
        *(line for line in guest.output("nft", "list", "tables").splitlines() if "fastlymcpd" in line),
        *guest.output("ss", "-Hltn", "sport = :8231").splitlines(),
    ]
    return found + [path for path in (CGROUP, "/run/fastlymcpd", "/usr/lib/fastlymcpd") if guest.succeeds("ls", path)]


def files_named_after_it(guest):
    return guest.output("find", "/etc", "/usr", "/var/lib/systemd", "/var/log", "-name", "*fastlymcpd*").split()


def test_the_command_ignores_python_variables_and_the_current_directory(installed, guest):
    for module in ("sitecustomize", "argparse"):
        guest.write(f"/opt/planted/{module}.py", "print('planted')\n")
    planted = ("env", "--chdir=/opt/planted", "PYTHONPATH=/opt/planted", "PYTHONINSPECT=1")
    assert guest.output(*planted, PYTHON, "-c", "pass") == "planted"
    version = guest.output("dpkg-query", "--show", "--showformat=${Version}", "fastlymcpd")
    assert guest.output(*planted, "PYTHONHOME=/opt/planted", "fastlymcpd", "--version") == version


def test_the_deployment_guide_leads_to_https(stopped, guest):
    service = stopped
    guest.write("/etc/hosts", guest.read("/etc/hosts") + f"127.0.0.1 {NAME}\n")
    subject = ("-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}")
    files = ("-out", CERTIFICATE, "-keyout", f"/etc/ssl/private/{NAME}.key")
    guest.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files)
    guest.run("systemctl", "unmask", "nginx")
    customer = json.loads(guest.output("curl", "-sH", f"Fastly-Key: {service.token}", f"{STAND_IN_URL}/tokens/self"))

    service.configure(**tomllib.loads(guide(2, "toml").replace("CUSTOMER_ID", customer["customer_id"])))
    hardened = guest.output("bash", "-ec", guide(3), **SLOW)
    assert "on   nftables" in hardened
    assert "OFF" not in hardened
    guest.run("bash", "-ec", guide(4))
    variables = (f"FASTLY_API_TOKEN={service.token}", f"CURL_CA_BUNDLE={CERTIFICATE}")
    tried = guest.output("env", *variables, "bash", "-ec", guide(5), **SLOW)
    _, end = json.JSONDecoder().raw_decode(tried)
    assert tool_json(tried[:end])["result"]
    assert "ServiceApi.listServices" in tried[end:]


def test_the_private_python_trusts_what_the_host_does(installed, guest):
    assert "CERTIFICATE_VERIFY_FAILED" in fetch_with_private_python(guest)
    guest.write("/usr/local/share/ca-certificates/test.crt", guest.read(CERTIFICATE))
    guest.run("update-ca-certificates")
    assert fetch_with_private_python(guest) == "200\n"


def test_an_upgrade_under_load_loses_no_request_and_keeps_the_config(installed, guest, deb, tmp_path):
    service, edited = installed, guest.read(CONFIG)
    assert edited != guest.read("/opt/stock.toml")
    assert guest.succeeds("systemctl", "is-active", SOCKET_UNIT)
    guest.write("/opt/newer.deb", next_version(deb, tmp_path).read_bytes())
    with service.load() as outcome:
        guest.run("apt-get", "install", "-y", "/opt/newer.deb", **SLOW)
    assert outcome["failures"] == []
    assert guest.read(CONFIG) == edited
    assert service.journal("FASTLYMCPD_EVENT=startup")[-1]["FASTLYMCPD_VERSION"] == f"{__version__}.1"
    assert guest.output("systemctl", "is-enabled", UNIT, SOCKET_UNIT).split() == ["enabled", "enabled"]


def test_it_serves_again_after_a_reboot(installed, guest):
    service = installed
    service.configure(hardening={"require": ["cgroup", "nftables", "seccomp", "landlock", "yama"]})
    guest.reboot()
    assert (service.show("SubState"), service.show("NRestarts")) == ("running", "0"), service.log()
    service.start_stand_in()
    assert service.execute(LIST_SERVICES)["result"] > 0


def test_an_upgrade_from_the_last_release_under_load_keeps_its_config_trail_and_wrappers(installed, guest):
    service, no_start = installed, "/usr/sbin/policy-rc.d"
    guest.run("apt-get", "purge", "-y", "fastlymcpd", **SLOW)
    guest.run("rm", "-rf", "/var/lib/fastlymcpd", "/etc/fastlymcpd")
    guest.write("/opt/previous.deb", previous_deb().read_bytes())
    guest.run("install", "/dev/stdin", no_start, stdin=b"#!/bin/sh\nexit 101\n")  # which saves a start
    guest.run("apt-get", "install", "-y", "/opt/previous.deb", **SLOW)
    guest.run("rm", no_start)
    known = {name: table for name, table in BASE_CONFIG.items() if name != "changes"}
    guest.write(CONFIG, config := toml_text(known, {"policy": {"deny": ["PurgeApi.purgeAll"]}}))
    guest.run("systemctl", "enable", "--now", SOCKET_UNIT)
    since, began = service.since_now(), guest.output("date", "--iso-8601=seconds")
    service.systemctl("start")

    target = f"const service_id = '{service.service_id}', token = 'ghp_' + 'aB3'.repeat(12);"
    made = service.execute(f"""{target}
        const {{number: version_id}} = await versionApi.cloneServiceVersion({{service_id, version_id: 1}});
        const {{password}} = await loggingFtpApi.createLogFtp({{service_id, version_id, name: "old", password: "sesame",
            address: "ftp.example.com", user: "logs"}});
        return {{token, password}}""")["result"]
    assert [value[:11] for value in made.values()] == ["{ENCRYPTED:"] * 2
    writes = ("fastlymcpd", "audit", "--writes", "--json", "--since", began)
    wait_for(lambda: service.journal(since, "FASTLYMCPD_EVENT=execution"), "the execution's record")
    trail = json.loads(guest.output(*writes))
    assert [call["operation"] for call in trail] == ["VersionApi.cloneServiceVersion", "LoggingFtpApi.createLogFtp"]

    with service.load() as outcome:
        guest.run("apt-get", "install", "-y", "-o", "Dpkg::Options::=--force-confold", DEB, **SLOW)
    assert outcome["failures"] == []
    starts = service.journal(since, "FASTLYMCPD_EVENT=startup")
    assert [start["FASTLYMCPD_VERSION"] for start in starts] == ["0.1.0", __version__]
    assert guest.read(CONFIG) == config
    assert json.loads(guest.output(*writes)) == trail
    used = service.execute(f"""{target}
        return [token === "{made["token"]}", await fastly.secretEquals("{made["password"]}", "sesame"),
            await purgeApi.purgeAll({{service_id}}).catch((error) => error.message),
            await purgeApi.purgeTag({{service_id, surrogate_key: "k"}})]""")
    assert used["result"][:2] == [True, True]
    assert "policy" in used["result"][2]
    assert [change["change"] for change in service.use("changes")["changes"]] == [used["change"]]


def test_remove_keeps_the_config_and_purge_leaves_no_file_of_the_package(installed, guest):
    service = installed
    guest.run("systemctl", "stop", "stand-in")
    guest.run("rm", "-rf", "/etc/nginx/conf.d/fastlymcpd.conf", DROP_INS)
    kept = ("/var/log/fastlymcpd", "/var/lib/fastlymcpd", "/etc/fastlymcpd/credentials")
    guest.run("find", *kept, "-mindepth", "1", "-delete")
    assert len(leftovers(service)) > 6
    guest.run("apt-get", "remove", "-y", "fastlymcpd", **SLOW)
    assert [
        each for each in leftovers(service) if " not-found inactive dead " not in re.sub(" +", " ", str(each))
    ] == []
    assert guest.succeeds("test", "-f", CONFIG)
    guest.run("apt-get", "purge", "-y", "fastlymcpd", **SLOW)
    assert leftovers(service) == []
    assert files_named_after_it(guest) == []


def test_the_rpm_installs_serves_and_erases(installed, guest, deb):
    service = installed
    # So that the .rpm has to make the user. Debian 13's base has no userdel.
    guest.run("sed", "-i", "/^fastlymcpd:/d", "/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow")
    guest.write("/opt/fastlymcpd.rpm", rpm_beside(deb).read_bytes())
    # rpm knows nothing of what dpkg has installed.
    guest.run("rpm", "--install", "--nodeps", "/opt/fastlymcpd.rpm", **SLOW)
    assert (service.show("UnitFileState"), service.show("SubState")) == ("enabled", "dead")
    assert not guest.succeeds("systemctl", "is-enabled", SOCKET_UNIT)

    service.start_stand_in()
    service.restore()
    service.systemctl("start")
    assert service.execute(LIST_SERVICES)["result"] > 0

    guest.run("find", "/etc/ssl/certs", "-name", "*.0", "-delete")
    assert "CERTIFICATE_VERIFY_FAILED" in fetch_with_private_python(guest)
    guest.write(FEDORA_BUNDLE, guest.read(CERTIFICATE))
    assert fetch_with_private_python(guest) == "200\n"

    guest.run("systemctl", "stop", "stand-in")
    guest.run("rm", "-r", DROP_INS)
    guest.run("rpm", "--erase", "--nodeps", "fastlymcpd", **SLOW)
    assert leftovers(service) == []
    assert guest.read(f"{CONFIG}.rpmsave") == service.config_text()
    assert guest.output("find", "/etc/systemd", "-name", "*fastlymcpd*") == ""
