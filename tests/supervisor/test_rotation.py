"""Held tokens and deployment tokens under the real supervisor, which can't read their files after the drop."""

import json
import os
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from fastlymcpd.auth.keys import new_key
from tests.support.grants import grant, named_keys, write_secret
from tests.support.oidc import Provider, bearer
from tests.support.server import rpc
from tests.support.supervised import AS_NOBODY, NOBODY, Supervised
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

WHICH_TOKEN = "return (await tokensApi.getTokenCurrent()).id"


def holding(fastly, token, key):
    service = Supervised(fastly, port=None)
    service.held_file = write_secret(service.directory / "held", token.secret)
    service.grants = named_keys(ci=key) + grant(keys=["ci"], token_file=service.held_file)
    service.configure("[http]\nport = 0\n" + service.grants)
    return service


def test_a_reload_rotates_both_kinds_of_token_and_loses_no_request(fastly):
    old, new, own, key, done = fastly.add_token(), fastly.add_token(), fastly.add_token(), new_key(), Event()
    retired, kept, added = (secrets.token_hex(16) for _ in range(3))
    service = holding(fastly, old, key)
    deployment_file = write_secret(service.directory / "deployment", f"retired: {retired}\nkept: {kept}")
    http = f'[http]\nport = 0\nauth_token_file = "{deployment_file}"\n'
    service.configure(f"{http}[identity]\nallow_fastly_tokens = true\n{service.grants}")

    def status(deployment_token):
        return service.post(own, rpc("ping"), bearer(deployment_token)).status

    def acting_token():
        return service.execute(None, WHICH_TOKEN, headers=bearer(key)).data["result"]

    def keep_calling():
        seen = set()
        while not done.wait(0.2):
            seen |= {acting_token(), status(kept)}
        return seen

    with service, ThreadPoolExecutor() as pool:
        listener = service.listener()
        assert (acting_token(), status(retired), status(added)) == (old.id, 200, 401)
        write_secret(service.held_file, "mistyped")
        assert f"held token {service.held_file}: Fastly rejects it" in service.command("reload").stderr

        load = pool.submit(keep_calling)
        try:
            write_secret(service.held_file, new.secret)
            write_secret(deployment_file, f"kept: {kept}\nadded: {added}")
            assert service.command("reload").returncode == 0
            listener = service.listener(other_than=listener)
            old.revoke()
        finally:
            done.set()
        assert {old.id, 200} <= load.result() <= {old.id, new.id, 200}

        listener.kill()  # Its replacement gets the new tokens too.
        assert (acting_token(), status(retired), status(added)) == (new.id, 401, 200)
        assert not any(secret in service.stderr for secret in (old.secret, new.secret, key, added))


def test_a_reload_or_a_crash_in_an_outage_of_the_provider_shuts_nobody_out(fastly):
    resource, service = "https://mcp.example.com/mcp", Supervised(fastly, port=None)
    held_file = write_secret(service.directory / "held", fastly.add_token().secret)
    with Provider() as provider:
        oidc = f'[identity.oidc]\nissuer = "{provider.issuer}"\nresource = "{resource}"\n'
        service.configure("[http]\nport = 0\n" + oidc + grant(subjects=["alice"], token_file=held_file))
        alice = bearer(provider.sign_in("alice", resource))
        with service:
            listener = service.listener()
            provider.stop()
            assert service.command("reload").returncode == 0
            listener = service.listener(other_than=listener)
            assert service.post(None, rpc("ping"), alice).status == 200
            listener.kill()
            assert service.post(None, rpc("ping"), alice).status == 200
            assert service.stderr.count("the keys that were fetched earlier stay in use") >= 2


def test_a_held_token_is_in_no_file_environment_or_child_of_the_service_user_and_doctor_watches_it(fastly):
    token, key = fastly.add_token(), new_key()
    service = holding(fastly, token, key)
    service.configure(f"[http]\nport = 0\n[identity]\ncache_seconds = 0.01\n{service.grants}")

    def doctor():
        done = service.command("doctor", "--json", "--config", service.config_path)
        return done.returncode, json.loads(done.stdout)["signIn"][0]["detail"]

    with service:
        assert not service.execute(None, "await serviceApi.createService({name: 'a'})", headers=bearer(key)).is_error
        search = ["grep", "-rlsF", "--devices=skip", "-e", token.secret, service.directory]
        assert subprocess.check_output(search, text=True) == f"{service.held_file}\n"
        assert subprocess.run([*AS_NOBODY, *search], capture_output=True, check=False).stdout == b""
        children = wait_until(lambda: len(found := service.listener().children(recursive=True)) > 1 and found)
        assert is_in_memory(service.listener().pid, token.secret)
        assert not any(is_in_memory(each.pid, token.secret) for each in children)
        assert not any(token.secret in str((each.environ(), each.cmdline())) for each in service.family())

        assert doctor() == (0, "Fastly accepts it")
        token.revoke()
        assert service.post(None, rpc("ping"), bearer(key)).status == 503
        wait_until(lambda: any("Fastly rejects it" in line for line in service.notifications))
        assert doctor() == (1, "Fastly rejects it: it is mistyped, revoked or expired")

        service.configure(f"[http]\nport = 0\nrequire_auth_token = true\n{service.grants}")
        assert "there is no deployment token" in service.command("reload").stderr


def is_in_memory(pid, secret):
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if access.startswith("rw") and secret.encode() in os.pread(memory.fileno(), end - start, start):
                return True
    return False


def test_it_does_not_start_with_a_held_token_of_the_service_users_or_without_a_required_token(fastly):
    service = holding(fastly, fastly.add_token(), new_key())
    os.chown(service.held_file, NOBODY.pw_uid, NOBODY.pw_gid)
    code, said = service.refusal()
    assert (code, str(service.held_file) in said) == (78, True)
    service = Supervised(fastly, config="[http]\nrequire_auth_token = true")
    code, said = service.refusal()
    assert (code, "there is no deployment token" in said) == (78, True)
