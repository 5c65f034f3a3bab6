"""plan, apply, undo, changes, approve and reject, as a shell runs them."""

import asyncio
import json
import os
import pty
import re
import shutil
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

from fastlymcpd.app.review import HostReview
from fastlymcpd.changes.history import ChangeError
from fastlymcpd.changes.model import Status
from fastlymcpd.changes.store import open_store
from fastlymcpd.cli.main import command_parser
from fastlymcpd.config.base import UsageError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.load import load_settings
from tests.support.audit import read_records
from tests.support.fastly import Reply, live_snapshot, random_text, redirect
from tests.support.server import COMMAND, Server
from tests.support.stored_changes import change, port_edit, rollout

pytestmark = pytest.mark.extended

NOBODY = 65534
APPROVE_LIVE = '[policy]\napprove = ["live"]\n'
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


class Shell:
    def __init__(self, fastly, directory):
        self.config, self.audit, self.token_file = (directory / name for name in ("config.toml", "audit", "token"))
        self.config.write_text("")
        self.token_file.write_text(fastly.add_token(user_id="ann").secret)
        self.environ = os.environ | {
            "FASTLYMCPD_API_URL": fastly.url,
            "FASTLYMCPD_API_REALTIME_URL": fastly.url,
            "FASTLYMCPD_CONFIG": str(self.config),
            "FASTLYMCPD_AUDIT_FILE": str(self.audit),
            "STATE_DIRECTORY": str(directory / "state"),
        }

    def __call__(self, *arguments, input="", **variables):
        command = [COMMAND, *map(str, arguments)]
        return subprocess.run(command, input=input, capture_output=True, text=True, env=self.environ | variables)

    def with_token(self, *arguments, **options):
        return self(*arguments, "--token-file", self.token_file, **options)

    def store(self, work):
        async def run():
            async with open_store(ChangesSettings(), self.environ) as store:
                return await work(store)

        return asyncio.run(run())

    def waiting_plan(self):
        plan = change(*rollout("shop", port_edit()), status=Status.AWAITING_APPROVAL, needs_approval="it goes live")
        self.store(lambda store: store.add(plan))
        return plan

    def stored(self, plan):
        return self.store(lambda store: store.get(plan.id))


@pytest.fixture
def shell(fastly, tmp_path):
    return Shell(fastly, tmp_path)


def repoint(service):
    return f"""
        const service_id = '{service.id}';
        const {{number: version_id}} = await versionApi.cloneServiceVersion({{service_id, version_id: 1}});
        await backendApi.updateBackend({{service_id, version_id, backend_name: 'origin', port: 8443}});
        await versionApi.activateServiceVersion({{service_id, version_id}});
        return 'ready';"""


def id_in(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return re.search(r"^Change (chg_\w+)", done.stdout)[1]


def test_plan_approve_apply_and_undo(shell, fastly):
    shop = fastly.add_service("shop")
    at_first = live_snapshot(fastly.customer)
    shell.config.write_text(APPROVE_LIVE)
    planned = shell.with_token("plan", "-", "--reason", "New port", input=repoint(shop))
    plan = id_in(planned)
    assert (planned.returncode, planned.stderr) == (0, "")
    assert re.search(r'port: 443 → "?8443.*Result: "ready".*fastlymcpd approve', planned.stdout, re.DOTALL)
    assert shell.with_token("apply", plan, "--yes").returncode == 3
    assert shell("approve", plan, "--yes").returncode == 0
    assert shell.with_token("apply", plan, input="no\n").returncode == 1
    assert {request.verb for request in fastly.requests} == {"GET"}

    fastly.latency = lambda request: 0.7 if request.path.endswith("/activate") else 0
    applied = shell.with_token("apply", plan, input="yes\n")
    assert (applied.returncode, shop.active.number) == (0, 2)
    assert applied.stdout.endswith(f"Change {plan}: applied. Done: 3 of 3 writes.\n")
    assert "2 of 3 steps done" in applied.stderr

    fastly.latency = 0
    shell.config.write_text("")
    undo = json.loads(shell.with_token("undo", plan, "--json").stdout)
    assert (undo["undoes"], shop.active.number) == (plan, 2)
    assert json.loads(shell.with_token("apply", undo["change"], "--yes", "--json").stdout)["status"] == "applied"
    assert live_snapshot(fastly.customer) == at_first
    again = shell.with_token("undo", plan)
    assert (again.returncode, "nothing left" in again.stdout) == (1, True)


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [("return 1", 0, "no plan"), ("throw new Error('\\x1b[2J')", 1, "No plan was made: \\x1b[2J")],
)
def test_a_snippet_that_leaves_no_plan(shell, code, status, said):
    done = shell.with_token("plan", code)
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout


def test_a_new_credential_is_sealed_for_reveal(shell, fastly):
    key = {"description": "ci", "permission": "read-only-objects"}
    code = f"await objectStorageAccessKeysApi.createAccessKey({{access_key: {json.dumps(key)}}})"
    plan = id_in(shell.with_token("plan", code))
    secret = random_text(24)
    fastly.script(Reply(201, {"access_key": random_text(20), "secret_key": secret}), "POST")
    applied = shell.with_token("apply", plan, "--yes").stdout
    assert secret not in applied + shell("changes", plan, "--json").stdout
    assert secret in shell.with_token("reveal", input=applied).stdout


def test_approve_shows_the_plan_and_needs_a_yes_but_no_token_or_node(shell, fastly):
    plan = shell.waiting_plan()
    unanswered = shell("approve", plan.id, PATH="")
    assert (unanswered.returncode, shell.stored(plan).approval) == (1, None)
    assert "port: 80" in unanswered.stdout
    assert "--yes" in unanswered.stderr
    approved = shell("approve", plan.id, "--json", input="yes\n", PATH="")
    assert "port: 80" in approved.stderr
    approver = "root" if os.geteuid() == 0 else "user:ann"
    assert json.loads(approved.stdout)["approvedBy"] == approver
    assert shell.stored(plan).approval.digest == plan.digest
    assert [(each["action"], each["actor"]) for each in read_records(shell.audit, "change")] == [("approved", approver)]
    assert fastly.requests == []


def test_a_rejected_plan_is_listed_and_cannot_be_approved(shell):
    shell.waiting_plan()
    plan = shell.waiting_plan()
    assert shell("reject", plan.id).returncode == 0
    listed = shell("changes", "--limit", 1, "--since", "1h")
    assert re.fullmatch(rf"CHANGE.*\n{plan.id} .* rejected +user:ann\n  {re.escape(plan.summary)}\n", listed.stdout)
    assert "older changes" in listed.stderr
    refused = shell("approve", plan.id, "--yes")
    assert (refused.returncode, refused.stdout, "rejected" in refused.stderr) == (1, "", True)


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(shell, variables, coloured):
    plan = shell.waiting_plan()
    ours, theirs = pty.openpty()
    environ = shell.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    subprocess.run([COMMAND, "changes", plan.id], stdout=theirs, env=environ, check=True)
    printed = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (plan.id.encode() in printed, b"\x1b[" in printed) == (True, coloured)


@needs_root
def test_root_leaves_no_file_that_the_service_cannot_use(shell, request):
    # Not under pytest's own temporary directory, which only root may enter.
    state = Path(tempfile.mkdtemp())
    request.addfinalizer(lambda: shutil.rmtree(state))
    shell.environ["STATE_DIRECTORY"] = str(state)
    os.chown(state, NOBODY, NOBODY)
    plan = change(*rollout("shop"), status=Status.AWAITING_APPROVAL, needs_approval="it goes live")
    shell.store(lambda store: store.add(plan))
    assert shell("approve", plan.id, "--yes", FASTLYMCPD_AUDIT_FILE=str(state / "audit")).returncode == 0
    assert (state / "audit").stat().st_size > 0
    assert {file.stat().st_uid for file in state.iterdir()} == {NOBODY}


@needs_root
def test_root_undoes_anyones_change_with_its_own_token(shell, fastly):
    shop, cat = fastly.add_service("shop"), fastly.add_token(user_id="cat")
    with Server(fastly, env={"STATE_DIRECTORY": shell.environ["STATE_DIRECTORY"]}) as server:
        made = server.execute(cat, repoint(shop)).data["change"]
    assert shell.with_token("apply", id_in(shell.with_token("undo", made)), "--yes").returncode == 0
    assert shop.active.number == 1
    assert fastly.received("PUT", "*/1/activate*", token=cat) == []


def test_an_ordinary_user_acts_as_the_author_and_only_in_their_own_store(shell, monkeypatch):
    plan = shell.waiting_plan()
    monkeypatch.setattr(os, "environ", shell.environ)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() or NOBODY)

    def approve(config):
        shell.config.write_text(config)
        return HostReview(load_settings(None, shell.environ)).approve(plan.id, plan.digest)

    with pytest.raises(ChangeError, match="can't approve"):
        approve('[approval]\nby = "another"')
    with pytest.raises(ChangeError, match="shared"):
        approve('[changes]\nstore = "postgresql://localhost/changes"')
    assert approve("")["approvedBy"] == "user:ann"


def test_a_colleague_approves_through_the_server(shell, fastly, tmp_path):
    shop, ann = fastly.add_service("shop"), shell.token_file.read_text()
    bob, deployment = tmp_path / "bob", tmp_path / "deployment"
    bob.write_text(fastly.add_token(user_id="bob").secret)
    deployment.write_text(random_text(32))
    config = APPROVE_LIVE + '[approval]\nby = "another"\napprovers = ["user:bob"]\n'
    with Server(fastly, "--http-auth-token-file", deployment, config=config) as server:
        headers = {"Authorization": f"Bearer {deployment.read_text()}"}
        plan = server.call(ann, "plan", code=repoint(shop), headers=headers).data["change"]
        remote = [plan, "--server", server.url, "--server-token-file", deployment]
        assert "deployment token" in shell("changes", *remote[:3], "--token-file", bob).stderr
        own = shell.with_token("approve", *remote, "--yes")
        assert (own.returncode, "can't approve" in own.stderr) == (1, True)
        approved = shell("approve", *remote, "--token-file", bob, "--yes", "--json")
        assert json.loads(approved.stdout)["approvedBy"] == "user:bob"
        assert json.loads(shell("reject", *remote, "--token-file", bob, "--json").stdout)["status"] == "rejected"


def test_a_token_does_not_follow_a_redirect(shell, fastly):
    fastly.script(redirect(f"{fastly.url}/elsewhere"))
    done = shell.with_token("changes", "chg_1", "--server", fastly.url)
    assert (done.returncode, [request.path for request in fastly.requests]) == (1, ["/changes/chg_1"])


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["changes", "chg_1", "--server", "http://mcp.invalid"], 2, "plain HTTP would expose tokens"),
        (["changes", "chg_1", "--server", "https://["], 2, "must be a URL"),
        (["changes", "--server", "https://mcp.invalid"], 2, "give its ID"),
        (["changes", "--limit", "0"], 2, "--limit"),
        (["changes", "chg_1"], 1, "no such change"),
        (["apply", "chg_1"], 1, "--token-file"),
    ],
)
def test_bad_input(shell, monkeypatch, caplog, capfd, arguments, status, said):
    monkeypatch.setattr(os, "environ", shell.environ)
    name, *rest = arguments
    try:
        outcome = import_module(f"fastlymcpd.cli.{name}").run(command_parser(name).parse_args(rest)), caplog.text
    except UsageError as error:
        outcome = 2, str(error)
    assert (outcome[0], capfd.readouterr().out, said in outcome[1]) == (status, "", True), outcome


def test_inputs_and_files_from_a_shell(shell, fastly, tmp_path):
    shop, files = fastly.add_service("shop"), ("--input-dir", tmp_path)
    (tmp_path / "inputs.json").write_text(f'\ufeff{{"id": "{shop.id}"}}\r\n')
    (tmp_path / "comment").write_text("from a file\n")
    code = "await serviceApi.updateService({service_id: inputs.id, comment: fastly.file('comment')})"
    planned = shell.with_token("plan", *files, "--inputs", f"@{tmp_path}/inputs.json", code)
    assert 'Input file: "comment"' in planned.stdout
    applied = shell.with_token("apply", *files, "--yes", id_in(planned))
    assert fastly.received("PUT")[0].form == {"comment": "from a file"}
    assert "from a file" not in planned.stdout + applied.stdout + shell.audit.read_text()

    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/more.toml").write_text("")
    own = ["config.toml", "conf.d/more.toml", "token", "audit", "state/changes.db", "state/store-key"]
    code = "return await Promise.all(inputs.names.map((name) => fastly.file(name).bytes().catch((e) => e.message)))"
    read = json.loads(shell.with_token("exec", *files, "--inputs", json.dumps({"names": own}), code).stdout)
    assert ["is one of the server's own" in message for message in read["result"]] == [True] * len(own)
    assert shell("exec", "--inputs", "[1]", "return 1").returncode == 2
