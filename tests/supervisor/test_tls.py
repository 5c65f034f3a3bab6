"""A TLS key that only root can read."""

import os
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.supervised import AS_NOBODY, NOBODY, Supervised
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended


def test_listeners_serve_with_a_key_that_their_user_cannot_read_and_a_reload_renews_it(fastly):
    token = fastly.add_token()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        authority = Authority(Path(directory))
        files = (authority.cert_file, authority.key_file)
        readable = [subprocess.run([*AS_NOBODY, "test", "-r", file], check=False).returncode == 0 for file in files]
        assert readable == [True, False]
        with Supervised(fastly, config=authority.config, tls=authority.client()) as service:
            assert service.execute(token, "return 1").data["result"] == 1
            first, old = service.listener(), authority.cert_file.read_text()

            def served():
                return ssl.get_server_certificate(("127.0.0.1", service.port))

            authority.renew()
            renewed = authority.cert_file.read_text()
            first.parent().send_signal(signal.SIGHUP)
            wait_until(lambda: f"{authority.key_file} needs a restart" in service.stderr)
            authority.cert_file.write_text(old)  # half a renewal
            assert "The key must be that of the first certificate" in service.command("reload").stderr
            authority.cert_file.write_text(renewed)
            os.chown(authority.key_file, NOBODY.pw_uid, -1)
            assert f"chown -h root {authority.key_file}" in service.command("reload").stderr
            assert served() == old

            os.chown(authority.key_file, 0, -1)
            assert service.command("reload").returncode == 0
            second = service.listener(other_than=first)
            assert served() == renewed
            second.kill()  # Its replacement has the new certificate too.
            assert (served(), service.execute(token, "return 2").data["result"]) == (renewed, 2)
            assert authority.key_file.read_text().splitlines()[1] not in service.stderr
