"""A TLS key that only root can read."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.certificates import Authority
from tests.support.supervised import AS_NOBODY, Supervised


def test_listeners_serve_with_a_key_that_their_user_cannot_read(fastly):
    token = fastly.add_token()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        authority = Authority(Path(directory))
        files = (authority.cert_file, authority.key_file)
        readable = [subprocess.run([*AS_NOBODY, "test", "-r", file], check=False).returncode == 0 for file in files]
        assert readable == [True, False]
        with Supervised(fastly, config=authority.config, tls=authority.client()) as service:
            assert service.execute(token, "return 1").data["result"] == 1
            first = service.listener()
            assert service.command("reload").returncode == 0
            service.listener(other_than=first)
            assert service.execute(token, "return 2").data["result"] == 2

            authority.renew()
            assert f"{authority.key_file} needs a restart" in service.command("reload").stderr
            assert authority.key_file.read_text().splitlines()[1] not in service.stderr
