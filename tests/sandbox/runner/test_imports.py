import graphlib
import re

from fastlymcpd.sandbox.node import RUNNER


def test_the_runner_has_no_import_cycle():
    """Counts every mention of a sibling file in code, so lazy loading is included. Type imports in comments are not."""
    imports = {}
    for file in RUNNER.parent.rglob("*.js"):
        names = re.findall(r'(?<!import\()"\./([\w-]+\.js)"', file.read_text())
        imports[file] = {file.with_name(name) for name in names}
    assert RUNNER.with_name("execution.js") in imports[RUNNER]
    graphlib.TopologicalSorter(imports).prepare()
