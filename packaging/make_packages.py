"""Builds dist/*.deb and dist/*.rpm from one staged tree, with SHA256SUMS. docs/deployment.md describes them.

The runtime stays in .cache/packages until a pin changes. The build fails if a file needs a glibc newer than 2.28 or
another library of the host's, has an RPATH that leads out of the package, or holds the build's path.
"""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from subprocess import CalledProcessError

from pkgbuild import deb, rpm
from pkgbuild.common import CACHE, CHECKOUT, DEFAULT_MAINTAINER, BuildError, Release, fresh_directory, locked
from pkgbuild.official_node import OfficialNode
from pkgbuild.publish import check_key, publish
from pkgbuild.stage import stage

FORMATS = {"deb": deb.build, "rpm": rpm.build}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=int, default=1, help="raise it for each rebuild of one version; default 1")
    parser.add_argument("--only", choices=FORMATS, help="build one format")
    parser.add_argument("--node", type=Path, help="bundle this official Node release: a tarball or its directory")
    parser.add_argument("--maintainer", default=DEFAULT_MAINTAINER, help="who answers for it: 'Name <address>'")
    parser.add_argument("--sign", metavar="KEY", help="sign the .rpm and SHA256SUMS with this key of your GPG keyring")
    args = parser.parse_args()
    if args.release < 1:
        parser.error("--release starts at 1")
    os.umask(0o022)
    os.nice(10)
    release = Release.of_checkout(args.release, args.maintainer)
    if args.sign:
        check_key(args.sign)
    dist = CHECKOUT / "dist"
    dist.mkdir(exist_ok=True)
    with locked(CACHE), fresh_directory(CACHE / "work") as work:
        node = OfficialNode.load(args.node, work / "node") if args.node else None
        tree = stage(work, release, node)
        packages = [FORMATS[name](tree, work / name, release) for name in ([args.only] if args.only else FORMATS)]
        for path in publish(packages, dist, args.sign):
            print(path.relative_to(CHECKOUT))


if __name__ == "__main__":
    try:
        main()
    except (BuildError, CalledProcessError) as error:
        sys.exit(f"error: {error}")
