"""A built call can be stored as JSON and read back."""

import json

from fastlymcpd.broker.request.build import build_method_call
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.raw import build_raw_call
from fastlymcpd.catalog.catalog import load_catalog
from tests.support.options import required_options

CATALOG = load_catalog()


def test_every_call_reads_back_as_it_was():
    usable = [each for each in CATALOG.operations if not each.unavailable]
    calls = [build_method_call(CATALOG, each, required_options(each)) for each in usable]
    calls.append(build_raw_call(CATALOG, "PUT", "/no/such/route", {"a": "é"}, bytes(range(256))))
    assert [Call.restore(CATALOG, json.loads(json.dumps(call.stored()))) for call in calls] == calls
