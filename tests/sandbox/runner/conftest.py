from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def snippets():
    return {path.stem: path for path in Path(__file__).with_name("snippets").glob("*.js")}
