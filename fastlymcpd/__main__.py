import sys

from fastlymcpd.cli.main import main

sys.exit(main())
