"""The settings and the credentials that a command line comes to."""

import logging
import os
from argparse import Namespace
from dataclasses import replace

from fastlymcpd.app.options import RunOptions
from fastlymcpd.cli.flags import overrides
from fastlymcpd.cli.inline_credentials import INLINE, take_inline_credentials
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import (
    CredentialName,
    Credentials,
    RawCredential,
    read_credentials,
    read_held_tokens,
    require_deployment_token,
)
from fastlymcpd.config.load import load_config
from fastlymcpd.config.settings import Settings

log = logging.getLogger(__name__)


def configure(args: Namespace) -> tuple[Settings, Credentials]:
    """For a command whose `args.run_options` is set."""
    options: RunOptions = args.run_options
    inline = take_inline_credentials(args)
    loaded = load_config(args.config, os.environ, overrides(args))
    for warning in loaded.warnings:
        log.warning("%s", warning)
    settings = loaded.settings
    if settings.inputs.directory:
        exclude = [*settings.inputs.exclude, *(path.absolute() for path in loaded.files)]
        settings = settings.model_copy(update={"inputs": settings.inputs.model_copy(update={"exclude": exclude})})
    if options.multi_user:
        _check_remote(settings, inline)
    for name, given in inline.items():
        if name in options.credentials and given.text:
            log.warning("%s can leak to other processes; prefer %s", given.source, INLINE[name].instead)
    if cap := getattr(args, "max_result_bytes", None):
        settings = _with_lower_cap(settings, cap)
    usable = {name: given for name, given in inline.items() if given.text}
    credentials = read_credentials(settings, os.environ, options.credentials, usable)
    if options.serves_http:
        require_deployment_token(settings, credentials)
    if options.multi_user:
        credentials = replace(credentials, held_tokens=read_held_tokens(settings.identity.grants, os.environ))
    elif options.serves_http and settings.identity.grants:
        raise ConfigError(
            "--transport http lets every caller use one token, whatever identity.grants says. Use `serve`."
        )
    return settings, credentials


def _with_lower_cap(settings: Settings, cap: int) -> Settings:
    if cap > settings.results.max_bytes:
        log.warning("--max-result-bytes can only lower results.max_bytes, which is %d", settings.results.max_bytes)
        return settings
    return settings.model_copy(update={"results": settings.results.model_copy(update={"max_bytes": cap})})


def _check_remote(settings: Settings, inline: dict[CredentialName, RawCredential]) -> None:
    key = inline.get(CredentialName.ENCRYPT_KEY)
    tweak = "FASTLY_MCP_ENCRYPT_TWEAK" in os.environ
    if key or tweak:
        name = key.source if key else "FASTLY_MCP_ENCRYPT_TWEAK"
        raise ConfigError(f"{name} is not for remote mode, where each caller's key comes from its token. Remove it.")
    if CredentialName.API_TOKEN in inline or settings.api.token_file:
        name = "api.token_file" if settings.api.token_file else "FASTLY_API_TOKEN"
        log.warning("%s is ignored in remote mode: each request brings its own token", name)
    if not settings.secrets.encrypt or settings.secrets.key_file or settings.secrets.tweak is not None:
        log.warning("secrets.encrypt, key_file and tweak are ignored in remote mode, which always encrypts per caller")
