"""The entry point. It imports almost nothing until SIGHUP is blocked, since loading the rest takes a while."""

import sys

from fastlymcpd.linux import hangup


def main() -> int:
    hangup.block()
    from fastlymcpd.cli import main as cli

    try:
        return cli.main()
    finally:
        hangup.ignore()  # Python removes its handlers as it exits


if __name__ == "__main__":
    sys.exit(main())
