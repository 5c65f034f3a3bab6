"""Which fields of which operations hold a credential.

A row covers a whole API class, so whatever can be written through one of its methods is sealed in the replies of all.
"""

from collections.abc import Mapping
from urllib.parse import unquote

from fastlymcpd.catalog.model import Operation

# Sealed in replies at any depth. UnsealedRequest as a form field or a top-level JSON member.
READ_AND_WRITTEN: Mapping[str, tuple[str, ...]] = {
    "AiRuntimeControlProviderConnectionsApi": ("api_key",),
    "BackendApi": ("ssl_client_key",),
    "LoggingAzureblobApi": ("sas_token",),
    "LoggingBigqueryApi": ("secret_key",),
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
    "ObjectStorageAccessKeysApi": ("access_key", "secret_key"),
    "TokensApi": ("access_token",),
}

# An object storage key is named by its access key, so that is opened in the path.
IN_PATH: Mapping[str, str] = {"ObjectStorageAccessKeysApi": "access_key"}

# The API wants these in Base64, which a snippet can't make of a value that it can't see.
BASE64_FIELDS = ("secret",)

# Their replies hold other resources: a version's backends and logging endpoints, or what an event changed.
NESTING = ("DirectorApi", "EventsApi", "ServiceApi.getServiceDetail")

# In a nesting reply, a `url` is a credential only below a key that names this provider.
URL_PROVIDER = "sumologic"


def _leaves(fields: tuple[str, ...]) -> frozenset[str]:
    return frozenset(field.rpartition(".")[2] for field in fields)


# The names that mean a credential wherever they are.
ANYWHERE = frozenset().union(*map(_leaves, (*READ_AND_WRITTEN.values(), *ISSUED.values()))) - {"url", "key"}


def may_nest(operation: Operation | None) -> bool:
    """Nothing is known of a raw request that fits no operation, so its reply may hold anything."""
    return operation is None or operation.api_class in NESTING or operation.name in NESTING


def sealed_names(operation: Operation | None, path: str) -> frozenset[str]:
    if operation and not may_nest(operation):
        return _leaves(opened_fields(operation) + ISSUED.get(operation.api_class, ()))
    return ANYWHERE | {"url"} if URL_PROVIDER in unquote(path).lower() else ANYWHERE


def opened_fields(operation: Operation | None) -> tuple[str, ...]:
    return READ_AND_WRITTEN.get(operation.api_class, ()) if operation else ()
