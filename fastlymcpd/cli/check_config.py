"""`fastlymcpd check-config`: are the settings valid? What the host can give is `doctor`'s question."""

import os
from argparse import Namespace

from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import take_inline_credentials
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import read_credentials
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.listener.http.tls import server_context
from fastlymcpd.supervisor.root.source import ConfigSource


def run(args: Namespace) -> int:
    inline = {name: given for name, given in take_inline_credentials(args).items() if given.text}
    source = ConfigSource.for_inspection(args.config, os.environ, overrides(args))
    loaded = source.load()
    settings = loaded.settings
    if source.root_only:
        source.credentials(settings)
    read_credentials(settings, os.environ, inline=inline)
    if error := source.store_secrets(settings).error:
        raise ConfigError(error)
    if tls := read_tls_files(settings.http):
        server_context(tls)
    FastlyClient(settings.api)  # loads the CA file and reads the proxy variables; connects to nothing
    Policy(settings.policy, load_catalog())
    print(f"{', '.join(map(str, loaded.files)) or 'no config file; the defaults'}: ok")
    return 0
