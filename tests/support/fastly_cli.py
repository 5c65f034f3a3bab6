"""Runs Fastly's own CLI in a place where it can reach nothing but loopback.

with open_cli(directory) as cli, StandIn() as fastly:    # servers must start inside, to be reachable
    cli.run(fastly.url, fastly.add_token().secret, "service", "list", "--json")
"""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.namespaces import private_network

# npm installs the binary as an optional dependency of @fastly/cli, with no script.
PACKAGES = Path(__file__).resolve().parents[2] / "node_modules/@fastly"


def _network():
    return Path("/proc/thread-self/ns/net").readlink()


@dataclass(frozen=True)
class Cli:
    binary: Path
    home: Path
    network: Path

    def run(self, url, token, *arguments):
        """Returns what the command printed, and raises if it failed."""
        if _network() != self.network:
            raise RuntimeError("Fastly's CLI may run only inside the network namespace of open_cli")
        done = subprocess.run(
            [self.binary, "--non-interactive", "--quiet", *map(str, arguments)],
            env={
                "HOME": str(self.home),
                "FASTLY_API_ENDPOINT": url,
                "FASTLY_ACCOUNT_ENDPOINT": url,
                "FASTLY_API_TOKEN": token,
                "HTTPS_PROXY": url,  # its check for updates has no switch, so that goes to the stand-in too
            },
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"fastly {arguments} exited with {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout


@contextmanager
def open_cli(home):
    """Moves this thread to a network with only loopback. The CLI keeps its files in `home`."""
    binary = next(PACKAGES.glob("cli-linux-*/fastly"), None)
    if binary is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs @fastly/cli: run `npm install`")
    with private_network():
        yield Cli(binary, home, _network())
