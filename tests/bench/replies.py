"""Long API replies: a service's versions, which hold no secret, and backends, which each hold one."""

import json
from dataclasses import dataclass

from tests.support.fastly import random_text

RECORD_BYTES = 250  # with its comma


@dataclass(frozen=True)
class VersionList:
    service_id: str
    size_bytes: int

    @property
    def count(self):
        return self.size_bytes // RECORD_BYTES

    @property
    def path(self):
        return f"/service/{self.service_id}/version"

    @property
    def counting_code(self):
        return f"return (await versionApi.listServiceVersions({{service_id: '{self.service_id}'}})).length"

    def body(self):
        return f"[{','.join(map(_record, range(1, self.count + 1)))}]".encode()


@dataclass(frozen=True)
class BackendList:
    service_id: str
    count: int

    @property
    def path(self):
        return f"/service/{self.service_id}/version/1/backend"

    def body(self):
        return _compact(
            [{"name": f"b{number}", "ssl_client_key": random_text()} for number in range(self.count)]
        ).encode()


def _record(number):
    record = {
        "service_id": random_text(),
        "number": number,
        "active": False,
        "locked": True,
        "deployed": False,
        "staging": False,
        "testing": False,
        "created_at": "2024-03-01T12:00:00Z",
        "updated_at": "2024-03-01T12:30:00Z",
        "deleted_at": None,
        "comment": "",
    }
    room = RECORD_BYTES - 1 - len(_compact(record))
    return _compact(record | {"comment": "raise the ttl of product pages".ljust(room)[:room]})


def _compact(record):
    return json.dumps(record, separators=(",", ":"))


USUAL = VersionList("usual", 300_000)
LARGE = VersionList("large", 3_000_000)
HEAVY = VersionList("heavy", 3_700_000)
KEYED = BackendList("keyed", 20_000)
