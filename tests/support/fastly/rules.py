"""What Fastly refuses in a record, and the fields that it works out from others."""

import re
from ipaddress import ip_address

from .wire import errors, message

NEW_RELIC_REGIONS = (None, "", "US", "EU")


def _bad(detail):
    return message(400, "Bad request", detail)


def _logging(kind, record, sent):
    if sent.get("compression_codec") and sent.get("gzip_level") is not None:
        raise message(400, "'compression_codec' and 'gzip_level' cannot be set simultaneously")
    if sent.get("compression_codec"):
        level = 3 if sent["compression_codec"] == "gzip" else 0
        record |= kind.accept({"gzip_level": level})
    elif str(sent.get("gzip_level") or 0) != "0":
        record["compression_codec"] = None
    if record.get("iam_role"):
        if record.get("access_key") or record.get("secret_key"):
            raise message(400, "'iam_role' can't be used when 'access_key' or 'secret_key' are provided")
        if record["iam_role"].count(":") < 5:
            raise _bad(f"invalid IAM Role ARN {record['iam_role']}")
    if "newrelic" in kind.name and (record.get("region") or "").upper() not in NEW_RELIC_REGIONS:
        raise _bad(f"unrecognized region {record['region']}")
    if "hostname" in record and sent.get("address"):
        record["hostname"] = sent["address"]


def _backend(kind, record, sent):
    """An empty value clears a field that may be null. The address is shown again in the field for its type."""
    record |= {name: None for name in sent if sent[name] == "" and kind.defaults.get(name, "") is None}
    if address := sent.get("address"):
        try:
            field = f"ipv{ip_address(address).version}"
        except ValueError:
            field = "hostname"
        record |= dict.fromkeys(("hostname", "ipv4", "ipv6")) | {field: address}


def _acl(kind, record, sent):
    if not re.fullmatch(r"[A-Za-z][\w\s]*", record["name"] or ""):
        raise _bad("Name must start with a letter, and hold only letters, digits, underscores and spaces")


def _acl_entry(kind, record, sent):
    try:
        ip_address(record.get("ip"))
    except ValueError:
        raise _bad("'ip' is not an IP address") from None


def _private_key(kind, record, sent):
    if not record.get("key"):
        raise errors(400, "Bad request", "data.attributes.key is required")


def _zone(kind, record, sent):
    if name := record.get("name"):
        record["name"] = name.removesuffix(".") + "."


RULES = {
    "logging": _logging,
    "backend": _backend,
    "acl": _acl,
    "/service/{}/acl/{}/entry": _acl_entry,
    "/tls/private_keys": _private_key,
    "/dns/v1/zones": _zone,
}


def settle(kind, record, sent):
    """Checks and completes `record`, which is about to be stored with the fields `sent` already in it."""
    if rule := RULES.get("logging" if kind.name.startswith("logging/") else kind.name):
        rule(kind, record, sent)
