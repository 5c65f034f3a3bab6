"""The trial execution that `doctor` runs. Root imports this module, so the sandbox is imported only when it runs."""

from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings


def run_trial(settings: Settings) -> list[Protection]:
    """The sandbox's own layers, as a trial child has them. Nothing is enforced or recorded."""
    import asyncio

    from fastlymcpd.sandbox.sandbox import Sandbox
    from fastlymcpd.tools.shaping import child_setup

    async def start_sandbox() -> list[Protection]:
        setup = child_setup((), settings.results.max_bytes, None, settings.api.max_request_bytes)
        async with Sandbox(settings.sandbox.model_copy(update={"ready_children": 0}), setup) as sandbox:
            return sandbox.protections

    return asyncio.run(start_sandbox())
