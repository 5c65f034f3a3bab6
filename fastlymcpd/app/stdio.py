"""Serves MCP over stdin and stdout, for one user with one token.

Clients allow a server only a few seconds to start, so the handshake is answered before the backend is even imported.
"""

import asyncio
import importlib
import os

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.faults import silence_libraries
from fastlymcpd.listener.signals import Signals, run_until
from fastlymcpd.listener.stdio import StdioTransport
from fastlymcpd.sandbox import node
from fastlymcpd.tools.definitions import listed_tools


async def serve_stdio(settings: Settings, credentials: Credentials) -> None:
    signals = Signals()
    silence_libraries()
    # These checks cost nothing, so they can fail the handshake itself.
    node.refuse_inspector(os.environ)
    if settings.sandbox.node:
        node.locate(settings.sandbox.node)
    transport = StdioTransport(listed_tools(settings))
    serving = asyncio.create_task(run_until(signals.stop, transport.run()))
    try:
        await transport.wait_for_handshake()
        # Import in a thread, so that `tools/list` is answered meanwhile.
        await asyncio.to_thread(importlib.import_module, "fastlymcpd.app.stdio_backend")
        from fastlymcpd.app.stdio_backend import open_backend

        async with open_backend(settings, credentials, signals) as backend:
            transport.attach(backend)
            await serving
    except ConfigError as error:
        await transport.fail(str(error))
        raise
    finally:
        serving.cancel()
        await asyncio.wait([serving])
