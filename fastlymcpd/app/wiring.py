"""Puts the parts together, the same way for every command that executes code."""

import asyncio
import logging
import math
import os
import platform
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd import __version__
from fastlymcpd.app.config_ids import mistaken_ids
from fastlymcpd.app.input_directory import open_input_directory
from fastlymcpd.app.options import RunOptions
from fastlymcpd.audit.events import Startup
from fastlymcpd.audit.log import AuditLog, open_audit
from fastlymcpd.audit.policy_digest import policy_digest
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.changes.changes import Changes
from fastlymcpd.changes.store import Store, StoreError, open_store, read_wrapper_key
from fastlymcpd.changes.store.location import state_directory
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.incident.job_socket import serve_jobs
from fastlymcpd.incident.jobs import Jobs
from fastlymcpd.linux import yama
from fastlymcpd.linux.rlimit import file_limit, raise_file_limit
from fastlymcpd.resources.share import Resources
from fastlymcpd.sandbox.jail import hardening
from fastlymcpd.sandbox.sandbox import Sandbox
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.admission import Admission
from fastlymcpd.tools.capacity import HostSize, check_file_limit, plan_buffers, plan_capacity
from fastlymcpd.tools.changes import ChangeTools
from fastlymcpd.tools.definitions import listed_tools
from fastlymcpd.tools.execute import Executor
from fastlymcpd.tools.finder import Finder
from fastlymcpd.tools.result_files import ResultFiles
from fastlymcpd.tools.shaping import child_setup
from fastlymcpd.tools.snippets import SnippetTools
from fastlymcpd.tools.toolbox import Toolbox

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Parts:
    toolbox: Toolbox
    changes: Changes
    client: FastlyClient
    audit: AuditLog
    policy: Policy
    own_token: OwnToken | None  # None where each request brings its token
    protections: list[Protection]
    wrapper_key: bytes | None  # for callers who sign in
    controls: Controls
    jobs: Jobs


@asynccontextmanager
async def assemble(
    settings: Settings,
    credentials: Credentials,
    options: RunOptions,
    cgroup: Path | None = None,
    host_protections: Sequence[Protection] = (),
) -> AsyncIterator[Parts]:
    """By the time that it yields, a trial execution has passed and `hardening.require` holds."""
    raise_file_limit()  # a child takes three descriptors, and its caller and its calls more
    catalog = load_catalog()
    policy = Policy(settings.policy, catalog)
    for key, mistake in mistaken_ids(settings):
        log.warning("%s: %s", key, mistake)
    input_directory = open_input_directory(settings, credentials, options, os.environ)
    wants_files = options.result_files or (settings.results.directory and not options.multi_user)
    files = ResultFiles.from_settings(settings.results) if wants_files else None
    setup = child_setup(catalog.classes, settings.results.max_bytes, files, settings.api.max_request_bytes)
    sandbox_settings = settings.sandbox.model_copy(update={} if options.long_running else {"ready_children": 0})
    host = HostSize.measure()
    capacity = plan_capacity(settings.admission, settings.sandbox.memory_mb, host, shared=options.multi_user)
    buffers = plan_buffers(settings.admission, host)
    if options.long_running:
        check_file_limit(capacity, settings, file_limit())
    async with AsyncExitStack() as stack:
        resources = Resources(buffers.reply_bytes, buffers.request_bytes, buffers.workers)
        stack.callback(resources.close)
        audit = open_audit(settings.audit, options.stdout)
        stack.callback(audit.close)
        client = await stack.enter_async_context(FastlyClient(settings.api))
        sandbox = await stack.enter_async_context(
            Sandbox(sandbox_settings, setup, cgroup, needs_node=options.needs_node)
        )
        found = [*sandbox.protections, *host_protections]
        protections = hardening.complete(found)
        if not sandbox.unavailable:  # where no snippet can run, there is nothing to confine
            hardening.enforce(settings.hardening, protections, expected=protections if options.multi_user else found)

        admission = Admission(capacity)
        state = _state_directory()
        controls, jobs = Controls(state), Jobs()
        broker = Broker(settings, catalog, policy, client, audit, resources, controls, input_directory)
        store = await stack.enter_async_context(open_store(settings.changes, os.environ, credentials.store))
        # These two are closed last, so that an operator can still stop what is draining.
        await stack.enter_async_context(store.control_sync(controls).following(eagerly=options.serves_http))
        if options.serves_http:
            await stack.enter_async_context(serve_jobs(state, jobs))
            stack.callback(asyncio.create_task(store.check()).cancel)
        changes = Changes(settings, catalog, policy, broker, store, audit, jobs, controls)
        # A server gives an apply as long as a snippet, to answer and to end at a stop. A command waits for its end.
        patience = settings.sandbox.timeout_seconds if options.long_running else None
        stack.push_async_callback(changes.applies.close, patience or 0)
        change_tools = ChangeTools(
            changes,
            admission,
            seal_fields=settings.secrets.seal_fields,
            wait_seconds=patience,
        )
        executor = Executor(
            sandbox,
            broker,
            admission,
            files,
            audit,
            jobs,
            needs_customer=options.multi_user,
            seal_fields=settings.secrets.seal_fields,
        )
        stack.push_async_callback(executor.close)
        finder = Finder(catalog, policy, uploads=input_directory is not None)
        if options.long_running:
            finder.prepare()
        if files:
            stack.callback(asyncio.create_task(files.keep_swept()).cancel)
        toolbox = Toolbox(
            listed_tools(settings, remote=options.multi_user),
            finder.handlers | change_tools.handlers | SnippetTools(executor, changes, change_tools).handlers,
            admission,
            sandbox.pool,
            _shields(settings, credentials, options),
            settings.results.max_bytes,
            controls,
            audit,
        )
        audit.emit(_startup(settings, credentials, sandbox.node_version, protections, capacity.total.running))
        own_token = None if options.multi_user else OwnToken(client, credentials.api_token)
        if own_token:
            stack.push_async_callback(own_token.close)
        wrapper_key = await _wrapper_key(store, settings, credentials) if credentials.held_tokens else None
        yield Parts(toolbox, changes, client, audit, policy, own_token, protections, wrapper_key, controls, jobs)


async def _wrapper_key(store: Store, settings: Settings, credentials: Credentials) -> bytes | None:
    try:
        return await read_wrapper_key(store, settings.changes, os.environ, credentials.store)
    except StoreError:
        log.warning("without the store's key, wrappers are made with the held tokens, and end when those are rotated")
        return None


def _state_directory() -> Path | None:
    try:
        return state_directory(os.environ)
    except StoreError:
        return None


def _shields(settings: Settings, credentials: Credentials, options: RunOptions) -> Callable[[Caller], Shield | None]:
    if options.multi_user:
        return lambda caller: Shield.for_caller(caller.principal.wrapper_secret, None, None)
    if settings.secrets.encrypt:
        return lambda caller: Shield.for_caller(
            caller.principal.wrapper_secret, credentials.encrypt_key, settings.secrets.tweak
        )
    return lambda caller: None


def _startup(
    settings: Settings, credentials: Credentials, node_version: str, protections: list[Protection], max_running: int
) -> Startup:
    layers = {protection.layer.value: protection.on for protection in protections}
    return Startup(
        version=__version__,
        server_runtime="python",
        server_runtime_version=platform.python_version(),
        execution_runtime="node",
        execution_runtime_version=node_version,
        limits={
            "memoryMb": settings.sandbox.memory_mb,
            "heapMb": settings.sandbox.heap_mb,
            "cpuSeconds": math.ceil(settings.sandbox.timeout_seconds),
            "maxRunning": max_running,
        },
        hardening={
            "yamaPtraceScope": yama.ptrace_scope(),
            "prlimit": layers[Layer.PRLIMIT],
            "oomVictim": layers[Layer.OOM_SCORE_ADJ],
            "disconnectDetection": True,
        },
        layers=layers,
        trusted_proxies=len(settings.http.trusted_proxies),
        deployment_token=bool(credentials.deployment_tokens),
        policy_sha256=policy_digest(settings),
    )
