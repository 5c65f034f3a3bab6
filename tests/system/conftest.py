"""Each guest boots once, has the .deb installed, and serves all the tests in turn."""

import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.system.guest import Guest, boot
from tests.system.image import PACKAGES
from tests.system.service import CHECKOUT, PYTHON, Service, newest_deb

# The first test of a guest also waits for its image, its boot and the installation.
TEST_SECONDS = 1800
NEWEST_SUITE = "trixie"
FIRST_FILE, LAST_FILE = "test_00_install.py", "test_zz_packages.py"


def pytest_addoption(parser):
    parser.addoption("--deb", type=Path, help="the package to install; default: the newest in dist/")
    parser.addoption("--guest", type=Path, help="the directory of a kept guest, which is used and left running")
    parser.addoption("--overlay", action="store_true", help="put the checkout's code and units over the installed ones")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(TEST_SECONDS))
    yield
    items.sort(key=running_order)


def running_order(item):
    """A start is slow under emulation, so all that can share a running service comes before all that stops it."""
    if "guest" not in item.fixturenames:
        return "", 0
    if item.path.name == FIRST_FILE:
        phase = 0
    elif item.path.name == LAST_FILE:
        phase = 4
    elif "stopped" in item.fixturenames:
        phase = 3
    else:
        phase = 2 if item.get_closest_marker("stops_service") else 1
    return item.callspec.params["guest"], phase


def pytest_generate_tests(metafunc):
    if "guest" not in metafunc.fixturenames:
        return
    suites = ["kept"] if metafunc.config.getoption("guest") else list(PACKAGES)
    guests = []
    for suite in suites:
        # With `-n 2 --dist loadgroup`, each guest gets a core of its own.
        marks = [pytest.mark.xdist_group(suite)]
        if suite not in (NEWEST_SUITE, "kept") and not metafunc.definition.get_closest_marker("every_debian"):
            marks.append(pytest.mark.repeat)
        guests.append(pytest.param(suite, marks=marks))
    metafunc.parametrize("guest", guests, indirect=True, scope="session")


@pytest.fixture(scope="session")
def deb(pytestconfig):
    if not (chosen := pytestconfig.getoption("deb") or newest_deb()):
        pytest.exit("dist/ has no .deb: run `make packages`", returncode=1)
    return chosen


@pytest.fixture(scope="session")
def guest(request, deb):
    if request.param == "kept":
        with closing(Guest(request.config.getoption("guest"))) as kept:
            yield kept
    else:
        # Not under pytest's own temporary directory, whose paths can be too long for a socket.
        with tempfile.TemporaryDirectory() as directory, boot(request.param, Path(directory)) as booted:
            yield booted


@pytest.fixture(scope="session")
def installed(guest, deb, pytestconfig):
    """The service as the last test left it; for the first, as the package did."""
    service = Service(guest)
    service.copy_tree("/opt", "tests/support", "tests/system/inside")
    if not guest.succeeds("test", "-e", PYTHON):
        service.install(deb)
    service.remember_stock_config()
    if pytestconfig.getoption("overlay"):
        packages = guest.output(PYTHON, "-c", "import fastlymcpd; print(fastlymcpd.__path__[0] + '/..')")
        service.copy_tree(packages, "fastlymcpd")
        guest.run(PYTHON, "-m", "compileall", "-q", f"{packages}/fastlymcpd")
        for unit in ("fastlymcpd.service", "fastlymcpd.socket"):
            guest.write(f"/usr/lib/systemd/system/{unit}", (CHECKOUT / "systemd" / unit).read_bytes())
        service.systemctl("stop")
        service.set_drop_in("")
    return service


@pytest.fixture
def service(installed):
    """The service, running on BASE_CONFIG."""
    installed.start_stand_in()
    if installed.restore() or installed.show("SubState") != "running":
        installed.systemctl("restart")
    return installed


@pytest.fixture
def stopped(installed):
    """The service, stopped, with BASE_CONFIG written. It saves a start for a test that makes its own."""
    installed.start_stand_in()
    installed.systemctl("stop")
    installed.restore()
    return installed
