"""Fuzzes each of our parsers with atheris. Exits with 1 on a finding, and says how to replay it.

The corpus and any failing input stay in .cache/fuzz. `make test` checks the same properties with seeded Hypothesis.
"""

import argparse
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tests.fuzz import targets

CHECKOUT = Path(__file__).resolve().parents[2]
MAX_INPUT_BYTES = 8192
HANG_SECONDS = 20
SHOWN_LINES = 40


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(targets.NAMES)}; all by default")
    parser.add_argument("--seconds", type=int, default=60, help="for each parser (default 60)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in targets.NAMES]:
        parser.error(f"no parser is named {unknown[0]}; choose from {', '.join(targets.NAMES)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be 1 or more")
    return arguments


def prepare(name):
    """The corpus is kept, so that each run starts where the last one ended."""
    target, directory = targets.load(name), CHECKOUT / ".cache" / "fuzz" / name
    (directory / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (directory / "corpus" / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    (directory / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    return directory


def fuzz(name, seconds):
    """True if nothing was found."""
    directory = prepare(name)
    command = [sys.executable, "-m", "tests.fuzz.engine", name]
    flags = [f"-max_total_time={seconds}", f"-max_len={MAX_INPUT_BYTES}", f"-timeout={HANG_SECONDS}"]
    flags += ["-len_control=0", f"-dict={directory}/words", f"-artifact_prefix={directory}/", directory / "corpus"]
    with (directory / "log").open("w") as log:
        code = subprocess.run([*command, *flags], stdout=log, stderr=log, cwd=CHECKOUT, check=False).returncode
    said = (directory / "log").read_text(errors="replace")
    if code == 0 and (done := re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", said)):
        print(f"{name}: {int(done[1]):,} inputs reached {int(done[2]):,} edges; nothing found", flush=True)
        return True
    print(f"{name}: FAILED", *(line[:200] for line in said.splitlines()[-SHOWN_LINES:]), sep="\n    ")
    if saved := re.search(r"Test unit written to (\S+)", said):
        print("To replay it:", *command, saved[1], flush=True)
    return False


def main():
    arguments = parse_arguments()
    if not find_spec("atheris"):
        sys.exit("atheris is not installed. Run make fuzz, which installs it.")
    os.nice(10)
    verdicts = [fuzz(name, arguments.seconds) for name in arguments.names or targets.NAMES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
