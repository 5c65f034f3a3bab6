"""The snippets and figures of the guides, taken from the pages themselves."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from fastlymcpd.config.settings import Settings
from fastlymcpd.tools.capacity import HostSize, plan_capacity
from tests.support.fastly import StandIn
from tests.support.server import Server

DOCS = Path(__file__).parents[2] / "docs"
SNIPPETS = dict(re.findall(r"```js\n// (.*?)\n(.*?)```", (DOCS / "migration.md").read_text(), re.DOTALL))
# By a snippet's first line: the last request that it must send, and text that its result must have.
EXPECTED = {
    'fastly_api {"method": "GET", "path": "/service", "params": {"per_page": 20}}': (
        "GET /service?per_page=20",
        "shop",
    ),
    "The same, with the status and the headers": ("GET /service", '"status":200'),
    "whoami": ("GET /current_customer", '"login"'),
    "service list": ("GET /service*", '"name":"shop"'),
    "service describe": ("GET /service/ID/details", '"active_version"'),
    "domain list --version active": ("GET /service/ID/version/*/domain", "www.example.com"),
    "backend create --version active --autoclone, then service-version activate": (
        "PUT /service/ID/version/2/activate",
        '"active":true',
    ),
    "purge --key --soft": ("POST /service/ID/purge/products", '"ok"'),
    "purge --url": ("POST /purge/www.example.com/index.html", '"ok"'),
    "purge --all": ("POST /service/ID/purge_all", '"ok"'),
    "stats historical": ("GET /stats/service/ID?*by=hour*", '"requests"'),
    "stats realtime": ("GET /v1/channel/ID/ts/0", '"Data"'),
}


@pytest.fixture(scope="module")
def account():
    with StandIn() as fastly, Server(fastly) as server:
        service = fastly.add_service("shop", versions=1)
        service.active.add("domain", name="www.example.com")
        yield fastly, server, service.id


@pytest.mark.parametrize("title", sorted(SNIPPETS.keys() | EXPECTED.keys()))
def test_a_snippet_of_the_move_over_guide_does_its_job(account, title):
    fastly, server, service_id = account
    request, text = EXPECTED[title]
    reply = server.execute(fastly.add_token(), SNIPPETS[title].replace("SERVICE_ID", service_id))
    assert not reply.is_error, reply.text
    assert text in reply.text
    last = fastly.requests[-1]
    assert fnmatchcase(f"{last.verb} {last.target}", request.replace("ID", service_id))


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_architecture_names_only_paths_that_exist():
    paths = re.findall(r"`([\w.]+/[\w./-]*)`", (DOCS / "development.md").read_text())
    assert len(paths) > 40
    roots = (DOCS.parent, DOCS.parent / "fastlymcpd")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_sizing_table_is_what_the_server_would_choose():
    rows = re.findall(r"\| (\d+) cores?, (\d+) GiB \| (\d+) \| (\d+) \|", (DOCS / "deployment.md").read_text())
    assert rows
    defaults = Settings()
    for cores, gib, total, per_token in (map(int, row) for row in rows):
        plan = plan_capacity(defaults.admission, defaults.sandbox.memory_mb, HostSize(cores, gib << 30), shared=True)
        assert (plan.total.running, plan.per_token.running) == (total, per_token)
