import pytest

from fastlymcpd.catalog.model import Location
from tests.support.calls import build_request
from tests.support.options import CALLABLE, CATALOG, required_options


def methods(verb, path):
    return [each.method for each, _ in CATALOG.match(verb, path)]


def test_every_operations_request_matches_it_alone_and_gives_its_values_back():
    for each in CALLABLE:
        options = required_options(each)
        found, values = CATALOG.match(each.verb, build_request(each, options).target.partition("?")[0])[0]
        assert found is each
        assert values == {p.name: str(options[p.name]) for p in each.params if p.location is Location.PATH}


def test_the_most_literal_comes_first():
    assert methods("DELETE", "/tokens/self") == ["revokeTokenCurrent", "revokeToken"]
    assert methods("DELETE", "/tokens/%73elf") == ["revokeTokenCurrent", "revokeToken"]
    assert methods("DELETE", "/tokens/other") == ["revokeToken"]


@pytest.mark.parametrize(
    "path",
    [
        "/service/S/purge_all",
        "/service/S/purge%5Fall",
        "/%73ervice/%53/purge%5fall",
        "/service/S/purge_all/",
        "/service//S///purge_all",
        "//service/S/purge_all",
        "/service/S%2fpurge_all",
    ],
)
@pytest.mark.parametrize("verb", ["POST", "post"])
def test_no_spelling_hides_an_operation(verb, path):
    assert [(each.method, values) for each, values in CATALOG.match(verb, path)] == [("purgeAll", {"service_id": "S"})]


@pytest.mark.parametrize(
    ("verb", "path", "method", "values"),
    [
        ("GET", "/service/S%2Fdetails", "getService", {"service_id": "S/details"}),
        ("HEAD", "/service/%2573earch", "getService", {"service_id": "%73earch"}),
        ("POST", "/service/S/publish", "publish", {"service_id": "S"}),
        ("POST", "/service/S/purge//a%3F//b/", "purgeTag", {"service_id": "S", "surrogate_key": "/a?//b/"}),
        ("POST", "/purge/h/service/S/purge_all", "purgeSingleUrl", {"cached_url": "h/service/S/purge_all"}),
        ("POST", "/purge/h/a%3Fb", "purgeSingleUrl", {"cached_url": "h/a%3Fb"}),
    ],
)
def test_values_are_data(verb, path, method, values):
    assert [(each.method, found) for each, found in CATALOG.match(verb, path)] == [(method, values)]


@pytest.mark.parametrize(
    ("verb", "path"),
    [("GET", "/service/S/purge_all"), ("BREW", "/service"), ("GET", "service"), ("GET", ""), ("GET", "/new/v1/things")],
)
def test_what_fits_nothing_matches_nothing(verb, path):
    assert methods(verb, path) == []
