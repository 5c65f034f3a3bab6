"""An account as plain data that can be compared.

Dates, generations and the credentials that Fastly makes are left out. An id is replaced by the name of what it
identifies, so a record that was deleted and made again compares equal. A field that is null, false or empty is left
out, and so is a document that holds only its defaults, since traffic can't tell those apart.
Records are sorted.
"""

import json
import re
from dataclasses import asdict

from .facts import FACTS, VERSIONED
from .records import ONLY
from .resources import IMAGE_DEFAULTS, IMAGE_SETTINGS

LEFT_OUT = {"id", "created_at", "updated_at", "deleted_at"}
UNTOUCHED = {"settings": FACTS[VERSIONED + "settings"].fields, IMAGE_SETTINGS: IMAGE_DEFAULTS}
ID = re.compile(r"[A-Za-z0-9]{22}")


class _Unordered(list):
    pass


def _records(records):
    return _Unordered({name: value for name, value in each.items() if name not in LEFT_OUT} for each in records)


def snapshot(customer):
    """Everything that the account holds, with every version of each service, and its purges."""

    def versions(service):
        return {
            version.number: {name: getattr(version, name) for name in ("active", "staged", "locked", "comment")}
            | _contents(customer, service, version)
            for version in service.versions
        }

    return _named(customer, _account(customer, versions) | {"purges": _records(map(asdict, customer.purges))})


def live_snapshot(customer):
    """What is in effect: of a service's versions only the contents of the active and the staged one, and no purges."""

    def versions(service):
        places = {"active": service.active, "staged": service.staged}
        return {place: _contents(customer, service, version) for place, version in places.items() if version}

    return _named(customer, _account(customer, versions))


def _account(customer, versions):
    return {
        "name": customer.name,
        "services": {
            service.name: {"comment": service.comment, "type": service.type, "versions": versions(service)}
            | {"products": {product: {"enabled": True} | settings for product, settings in service.products.items()}}
            for service in customer.services.values()
        },
        "kv_stores": _stores(customer.kv_stores),
        "secret_stores": _stores(customer.secret_stores),
        "config_items": {
            store["name"]: _Unordered(customer.config_items[store_id].items())
            for store_id, store in customer.records["/resources/stores/config"].items()
        },
        "records": _records(
            {"in": path} | _without_credentials(path, record)
            for path, records in customer.records.items()
            if not path.startswith("/service/") and not path.endswith("/signing-key")
            for key, record in records.items()
            if key != ONLY or any(value for name, value in record.items() if name not in LEFT_OUT)
        ),
        "tokens": _Unordered((each.name, each.scope) for each in customer.issued_tokens if not each.revoked),
    }


def _without_credentials(path, record):
    made = (FACTS[path].key, *FACTS[path].shown_once) if path in FACTS else ()
    return {name: value for name, value in record.items() if name not in made}


def _stores(stores):
    return _records(
        {"name": store.name, "items": _Unordered((k, v, store.metadata.get(k)) for k, v in store.values.items())}
        for store in stores.values()
    )


def _contents(customer, service, version):
    def with_members(kind, record):
        if kind == "dictionary":
            return record | {"items": _Unordered(service.items[record["id"]].items())}
        if kind == "snippet":
            return record | {"content": service.snippets.get(record["id"], record["content"])}
        if member := {"acl": "entry", "pool": "server"}.get(kind):
            members = customer.records[f"/service/{service.id}/{kind}/{record['id']}/{member}"]
            return record | {"members": _records(members.values())}
        return record

    return {
        kind: _records(with_members(kind, record) for record in records.values())
        for kind, records in version.resources.items()
        if records != {ONLY: UNTOUCHED.get(kind)}
    }


def _named(customer, state):
    names = {customer.id: "customer"}
    for records in customer.records.values():
        names |= {key: record.get("name") or record.get("fqdn") or "record" for key, record in records.items()}
    for things in (customer.services, customer.kv_stores, customer.secret_stores):
        names |= {key: thing.name for key, thing in things.items()}
    names |= dict.fromkeys(customer.deleted_services, "deleted service")

    def rename(value):
        return ID.sub(lambda found: f"<{names[found[0]]}>" if found[0] in names else found[0], value)

    def plain(value):
        if isinstance(value, dict):
            fields = {name: plain(part) for name, part in value.items()}
            return {name: part for name, part in fields.items() if part not in (None, "", [], {}) and part is not False}
        if isinstance(value, _Unordered):
            return sorted(map(plain, value), key=lambda each: json.dumps(each, sort_keys=True, default=repr))
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        return rename(value) if isinstance(value, str) else value

    return plain(state)
