"""What Fastly does with each kind of record that the catalog does not say, or says wrongly.

A kind is named by its collection's path, with `{}` for each id. One that is not listed follows the catalog alone.
"""

from dataclasses import dataclass, field

VERSIONED = "/service/{}/version/{}/"
WORKSPACE = "/ngwaf/v1/workspaces/{}/"
API_SECURITY = "/api-security/v1/services/{}/"
CREATED, UPDATED, DELETED = "created_at", "updated_at", "deleted_at"


@dataclass(frozen=True)
class Facts:
    fields: dict | None = None  # what a new record holds; in the older API they add to the catalog's fields
    key: str | None = None  # the field that a record's path ends in
    has_id: bool = False  # it has an id besides its key
    absent: tuple = ()  # the catalog lists them, and Fastly leaves them out until they are set
    write_only: tuple = ()
    shown_once: tuple = ()  # credentials that Fastly makes, and shows only in the reply that creates them
    fixed: tuple = ()  # an update ignores them
    unique: str | None = None
    typed: bool = False  # in the older API, its numbers come back as numbers and not as text
    dates: tuple | None = None
    created: int | None = None  # the status of a create, where it is not the usual one
    deleted: int | None = None
    meta: dict = field(default_factory=dict)  # in a list's envelope
    type: str = ""  # of a JSON:API resource


def _nulls(names):
    return dict.fromkeys(names.split())


def _blanks(names):
    return dict.fromkeys(names.split(), "")


# Lists whose path is not that of their records.
LISTS = {
    "/service/{}/acl/{}/entries": "/service/{}/acl/{}/entry",
    "/service/{}/pool/{}/servers": "/service/{}/pool/{}/server",
    "/customer/{}/users": "/user",
}
# The older API shows these as "1" or "0", and takes only 1 for true.
FLAGS = {
    *("bypass_busy_wait", "dynamic", "force_miss", "force_ssl", "geo_headers", "ignore_if_set", "negated"),
    *("timer_support", "tls_check_cert", "use_tls"),
}
# These are numbers even in records whose other numbers are text.
NUMBERS = {"file_max_bytes", "request_max_bytes", "request_max_entries", "subnet"}

_TOKEN_ONLY = "datadog grafanacloudlogs heroku honeycomb logentries loggly logshuttle newrelic newrelicotlp scalyr"
LOGGING_CREDENTIALS = {
    **dict.fromkeys(("s3", "kinesis", "digitalocean"), ("access_key", "secret_key")),
    **dict.fromkeys(("cloudfiles", "openstack"), ("access_key",)),
    **dict.fromkeys(("bigquery", "gcs", "pubsub"), ("secret_key",)),
    **dict.fromkeys(_TOKEN_ONLY.split(), ("token",)),
    **dict.fromkeys(("splunk", "syslog"), ("token", "tls_client_key")),
    **dict.fromkeys(("elasticsearch", "kafka"), ("password", "tls_client_key")),
    "azureblob": ("sas_token",),
    "ftp": ("password",),
    "https": ("header_value", "tls_client_key"),
    "sftp": ("password", "secret_key"),
    "sumologic": ("url",),
}
EVERY_LOGGING_ENDPOINT = {"format_version": "2", "log_processing_region": "none", "response_condition": ""}

_IN_A_VERSION = {
    "acl": Facts(has_id=True),
    "apex-redirects": Facts(key="id", typed=True),
    "backend": Facts(
        {"port": 80, "weight": 100, "max_conn": 200, "error_threshold": 0}
        | {"connect_timeout": 1000, "first_byte_timeout": 15000, "between_bytes_timeout": 10000}
        | {"use_ssl": False, "ssl_check_cert": True, "auto_loadbalance": False, "prefer_ipv6": None}
        | _blanks("comment request_condition"),
        absent=("fetch_timeout",),
        typed=True,
    ),
    "cache_settings": Facts(_blanks("cache_condition")),
    "condition": Facts({"priority": "100", "comment": ""}),
    "dictionary": Facts({"write_only": False}, has_id=True, typed=True),
    "director": Facts(
        {"quorum": 75, "retries": 5, "type": 1, "capacity": 100, "backends": [], "comment": ""},
        fixed=("name",),
        typed=True,
    ),
    "domain": Facts({"comment": ""}, typed=True),
    "header": Facts({"ignore_if_set": "0", "priority": "100"}),
    "healthcheck": Facts({"expected_response": 200, "http_version": "1.1", "headers": [], "comment": ""}, typed=True),
    "http3": Facts(
        {"feature_revision": 1, "feature_update_available": False}, has_id=True, typed=True, dates=(CREATED, UPDATED)
    ),
    "logging/digitalocean": Facts(_nulls("redundancy")),
    "logging/ftp": Facts(_nulls("hostname")),
    "logging/https": Facts({"period": 5, "gzip_level": 0, "add_batch_size_header": False, "compression_codec": None}),
    "logging/logentries": Facts(_nulls("hostname public_key")),
    **dict.fromkeys(("logging/loggly", "logging/papertrail", "logging/syslog"), Facts(_nulls("public_key"))),
    **dict.fromkeys(("logging/s3", "logging/azureblob"), Facts({"file_max_bytes": 0})),
    "package": Facts(has_id=True, absent=("package",), typed=True),
    "logging/grafanacloudlogs": Facts(absent=("message_type",)),
    "logging/sumologic": Facts(absent=("address",)),
    "pool": Facts(
        {"type": "random", "quorum": 75, "max_conn_default": "200", "use_tls": "0", "tls_check_cert": "1"}
        | {"connect_timeout": "1000", "first_byte_timeout": "15000", "between_bytes_timeout": "10000", "comment": ""},
        has_id=True,
    ),
    "rate-limiters": Facts(
        {"feature_revision": 1, "feature_update_available": False}, key="id", typed=True, dates=(CREATED, UPDATED)
    ),
    "request_settings": Facts({"force_ssl": "0", "force_miss": "0", "request_condition": ""}),
    "resource": Facts(_nulls("resource_type href"), key="id", unique="name", typed=True),
    "response_object": Facts({"status": "200", "response": "Ok"} | _blanks("request_condition cache_condition")),
    "settings": Facts(
        {"general.default_ttl": 3600, "general.default_host": "", "general.default_pci": 0}
        | {"general.stale_if_error": False, "general.stale_if_error_ttl": 43200},
        typed=True,
        dates=(),
    ),
    "snippet": Facts({"dynamic": "0", "priority": "100"}, fixed=("dynamic",), has_id=True),
    "vcl": Facts({"main": False}, typed=True),
}

_SORTED = {"next_cursor": "", "sort": CREATED}
_CERTIFICATE = {"not_before": "2024-01-01T00:00:00.000Z", "not_after": "2034-01-01T00:00:00.000Z", "replace": False}
_IN_WAF = {
    "lists": {"description": "", "entries": [], "reference_id": None},
    "rules": {"description": "", "enabled": False, "group_operator": "all", "conditions": [], "actions": []}
    | {"request_logging": "sampled"},
    "signals": {"description": "", "reference_id": None},
}

FACTS = {
    **{VERSIONED + name: facts for name, facts in _IN_A_VERSION.items()},
    **{f"/ngwaf/v1/{name}": Facts(fields | {"scope": {"type": "account"}}) for name, fields in _IN_WAF.items()},
    **{WORKSPACE + name: Facts(fields | {"scope": {"type": "workspace"}}) for name, fields in _IN_WAF.items()},
    WORKSPACE + "alerts": Facts({"description": "", "created_by": "", "last_status_code": 0}, dates=(CREATED,)),
    WORKSPACE + "redactions": Facts({}, dates=(CREATED,)),
    WORKSPACE + "thresholds": Facts({"enabled": False, "duration": 0, "dont_notify": False}, dates=(CREATED,)),
    WORKSPACE + "virtual-patches": Facts({"description": "", "enabled": False, "mode": "log"}, dates=()),
    API_SECURITY + "operations": Facts({"rps": 0, "status": "SAVED"}),
    API_SECURITY + "tags": Facts({"description": ""}),
    "/ai-runtime-control/v1/keys": Facts(
        _nulls("expires_at user_name customer_id model provider user_id"), shown_once=("access_token",), meta=_SORTED
    ),
    "/ai-runtime-control/v1/provider-connections": Facts({}, write_only=("api_key",), meta=_SORTED),
    "/alerts/definitions": Facts(
        {"object": "definition", "dimensions": {}, "integration_ids": []} | _blanks("description service_id"),
        meta=_SORTED,
    ),
    "/dns/v1/tsig-keys": Facts({}, write_only=("secret",)),
    "/dns/v1/zones": Facts({"nameservers": ["ns.example.net."], "serial": "0"}),
    "/domain-management/v1/domains": Facts(
        {"service_id": None, "activated": False, "verified": False, "description": ""}, unique="fqdn"
    ),
    "/events": Facts(dates=(CREATED,), type="event"),
    "/ngwaf/v1/workspaces": Facts({"description": "", "default_blocking_response_code": 406}),
    "/notifications/integrations": Facts({"description": "", "status": "enabled"}),
    "/notifications/v1/event-mappings": Facts(
        {"customer_id": None, "description": "", "scope_ids": [], "mapping_status": "active"}
    ),
    "/observability/dashboards": Facts(
        {"items": []} | _blanks("description created_by updated_by"), meta={"next_cursor": ""}
    ),
    "/resources/acls": Facts({}, unique="name", dates=(), created=200, deleted=200),
    "/resources/object-storage/access-keys": Facts({}, key="access_key", shown_once=("secret_key",), dates=(CREATED,)),
    "/resources/stores/config": Facts(unique="name"),
    "/service-authorizations": Facts({}, dates=(CREATED, UPDATED, DELETED), created=200, type="service_authorization"),
    "/service/{}/acl/{}/entry": Facts({"negated": "0", "comment": ""}, dates=(CREATED, UPDATED)),
    "/service/{}/pool/{}/server": Facts(
        {"port": "80", "weight": "100", "max_conn": "0", "disabled": False, "comment": ""}
    ),
    "/tls/activations": Facts({}, dates=(CREATED,), created=200, deleted=200, type="tls_activation"),
    "/tls/bulk/certificates": Facts(
        _CERTIFICATE, write_only=("cert_blob", "intermediates_blob"), created=200, type="tls_bulk_certificate"
    ),
    "/tls/certificates": Facts(
        _CERTIFICATE
        | {"issued_to": "example.com", "issuer": "Example CA", "name": "example.com"}
        | {"serial_number": "1", "signature_algorithm": "SHA256-RSA"}
        | {"relationships": {"tls_domains": {"data": [{"id": "example.com", "type": "tls_domain"}]}}},
        write_only=("cert_blob",),
        type="tls_certificate",
    ),
    "/tls/configurations": Facts(
        {"bulk": False, "default": True, "http_protocols": ["http/1.1"], "tls_protocols": ["1.2"], "name": ""},
        type="tls_configuration",
    ),
    "/tls/mutual_authentications": Facts(
        {"enforced": False, "name": "", "relationships": {"tls_activations": {"data": []}}},
        write_only=("cert_bundle",),
        type="mutual_authentication",
    ),
    "/tls/private_keys": Facts(
        {"name": None, "key_length": 2048, "key_type": "RSA", "replace": False, "public_key_sha1": "0" * 40},
        write_only=("key",),
        dates=(CREATED,),
        type="tls_private_key",
    ),
    "/tls/subscriptions": Facts(
        {"certificate_authority": "certainly", "state": "pending", "has_active_order": True}, type="tls_subscription"
    ),
    "/user": Facts(
        {"role": "user", "limit_services": False}
        | _nulls("customer_id last_active_at locked require_new_password two_factor_auth_enabled"),
        absent=("roles", "two_factor_setup_required"),
        unique="login",
        typed=True,
    ),
}
