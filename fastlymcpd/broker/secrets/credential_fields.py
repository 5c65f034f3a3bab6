"""Which fields of which operations hold a credential.

A row covers a whole API class, so whatever can be written through one of its methods is sealed in the replies of all.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from urllib.parse import unquote

from fastlymcpd.catalog.model import Operation

# Sealed in replies at any depth. Opened as a form field or a JSON member. All that Fastly's Terraform provider marks
# sensitive is here, which is why a client certificate and BigQuery's account are.
READ_AND_WRITTEN: Mapping[str, tuple[str, ...]] = {
    "AiRuntimeControlProviderConnectionsApi": ("api_key",),
    "BackendApi": ("ssl_client_cert", "ssl_client_key"),
    "DnsTsigKeysApi": ("secret",),
    "LoggingAzureblobApi": ("sas_token",),
    "LoggingBigqueryApi": ("secret_key", "user"),
    "LoggingCloudfilesApi": ("access_key",),
    "LoggingDatadogApi": ("token",),
    "LoggingDigitaloceanApi": ("access_key", "secret_key"),
    "LoggingElasticsearchApi": ("password", "tls_client_key"),
    "LoggingFtpApi": ("password",),
    "LoggingGcsApi": ("secret_key",),
    "LoggingGrafanacloudlogsApi": ("token",),
    "LoggingHerokuApi": ("token",),
    "LoggingHoneycombApi": ("token",),
    "LoggingHttpsApi": ("header_value", "tls_client_key"),
    "LoggingKafkaApi": ("password", "tls_client_key"),
    "LoggingKinesisApi": ("access_key", "secret_key"),
    "LoggingLogentriesApi": ("token",),
    "LoggingLogglyApi": ("token",),
    "LoggingLogshuttleApi": ("token",),
    "LoggingNewrelicApi": ("token",),
    "LoggingNewrelicotlpApi": ("token",),
    "LoggingOpenstackApi": ("access_key",),
    "LoggingPubsubApi": ("secret_key",),
    "LoggingS3Api": ("access_key", "secret_key"),
    "LoggingScalyrApi": ("token",),
    "LoggingSftpApi": ("password", "secret_key"),
    "LoggingSplunkApi": ("tls_client_key", "token"),
    "LoggingSumologicApi": ("url",),
    "LoggingSyslogApi": ("tls_client_key", "token"),
    "NgwafWorkspaceAlertsApi": ("config.key", "config.webhook"),
    "NotificationIntegrationsApi": ("config.apikey", "config.key", "config.token", "config.url", "config.webhook"),
    "PoolApi": ("tls_client_key",),
    "SecretStoreItemApi": ("secret",),
    "SudoApi": ("password",),
    "TlsPrivateKeysApi": ("data.attributes.key",),
    "TokensApi": ("password",),
    "UserApi": ("new_password", "old_password"),
}

# Made by Fastly, and only ever read.
ISSUED: Mapping[str, tuple[str, ...]] = {
    "AiRuntimeControlVirtualKeysApi": ("access_token",),
    "AutomationTokensApi": ("access_token",),
    "NgwafAgentKeysApi": ("access_key", "secret_key"),
    "NgwafWorkspaceAlertsApi": ("signing_key",),
    "NotificationIntegrationsApi": ("signingKey",),
    "ObjectStorageAccessKeysApi": ("access_key", "secret_key"),
    "TokensApi": ("access_token",),
}

# An object storage key is named by its access key, so that is opened in the path.
IN_PATH: Mapping[str, str] = {"ObjectStorageAccessKeysApi": "access_key"}

# The API wants these in Base64, which a snippet can't make of a value that it can't see.
IN_BASE64: Mapping[str, str] = {"SecretStoreItemApi": "secret"}

# Fields that hold a URL or header lines, of which only a part may be a credential.
EMBEDDING = frozenset({"url", "base_url", "config.baseurl", "config.host"})
EMBEDDING_IN_HEALTH_CHECKS = frozenset({"headers", "path"})

# Their replies hold other resources: a version's backends and logging endpoints, or what an event changed.
NESTING = ("DirectorApi", "EventsApi", "ServiceApi.getServiceDetail")

# Their replies have members with no fixed set of fields: an integration's `config`, or an event's `metadata`.
OPEN_ENDED = ("EventsApi", "NgwafWorkspaceAlertsApi", "NotificationIntegrationsApi")

# Among other resources, these names mean a credential only below a key that starts the provider's name.
PROVIDER_FIELDS: Mapping[str, str] = {"url": "sumologic", "user": "bigquer"}

# Their replies print a version's settings or its generated VCL, if only in a compiler's message.
_PRINTS_CONFIG = re.compile(r"/service/[^/]+/(?:(?:vcl/)?diff/|version/[^/]+/(?:generated_vcl|validate|lint|activate))")


@dataclass(frozen=True, slots=True)
class ReplyRules:
    names: frozenset[str]  # sealed whole, at any depth
    embedding: frozenset[str]  # searched for credentials in URLs and header lines
    nests: bool = False  # may hold resources of any kind
    open_ended: bool = False  # may hold fields that no table lists
    prints_config: bool = False


def leaves(fields: Iterable[str]) -> frozenset[str]:
    return frozenset(field.rpartition(".")[2] for field in fields)


# The names that mean a credential wherever they are.
ANYWHERE = leaves(chain(*READ_AND_WRITTEN.values(), *ISSUED.values())) - {"key", *PROVIDER_FIELDS}


def reply_rules(operation: Operation | None, path: str) -> ReplyRules:
    plain_path = unquote(path).lower()
    prints_config = bool(_PRINTS_CONFIG.match(plain_path))
    names, embedding = leaves(opened_fields(operation)), leaves(embedding_fields(operation))
    if operation and operation.api_class not in NESTING and operation.name not in NESTING:
        names |= leaves(ISSUED.get(operation.api_class, ()))
        return ReplyRules(names, embedding, open_ended=operation.api_class in OPEN_ENDED, prints_config=prints_config)
    names |= ANYWHERE | {name for name, provider in PROVIDER_FIELDS.items() if provider in plain_path}
    return ReplyRules(
        names,
        leaves(EMBEDDING | EMBEDDING_IN_HEALTH_CHECKS),
        nests=True,
        open_ended=operation is None or operation.api_class in OPEN_ENDED,
        prints_config=prints_config,
    )


def opened_fields(operation: Operation | None) -> tuple[str, ...]:
    return READ_AND_WRITTEN.get(operation.api_class, ()) if operation else ()


def embedding_fields(operation: Operation | None) -> frozenset[str]:
    if operation and operation.api_class == "HealthcheckApi":
        return EMBEDDING_IN_HEALTH_CHECKS
    fields = opened_fields(operation)
    return EMBEDDING.difference(fields) if fields else frozenset()
