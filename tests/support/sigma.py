"""Runs the shipped Sigma rules on events, through pySigma's SQLite backend."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

RULES = Path(__file__).parents[2] / "packaging/detections"
COLUMNS = (
    *("cs-uri-stem", "cs-uri-query", "cs-body", "event", "FASTLYMCPD_EVENT"),
    *("Image", "CommandLine", "ParentImage", "ParentCommandLine"),
)


@cache
def _query(rule):
    backend = sqliteBackend()
    backend.table = "events"
    (query,) = backend.convert(SigmaCollection.load_ruleset([RULES / f"{rule}.yml"]))
    return query


def fires(rule, event):
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
        # An absent field is empty, since a NULL would hide a row from every `not`.
        fields = ", ".join(f"? AS `{column}`" for column in COLUMNS)
        database.execute(f"CREATE TABLE events AS SELECT {fields}", [event.get(column, "") for column in COLUMNS])
        return bool(database.execute(_query(rule)).fetchall())


def process_event(parent_image, parent_command, image, command):
    return {"ParentImage": parent_image, "ParentCommandLine": parent_command, "Image": image, "CommandLine": command}
