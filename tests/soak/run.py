"""One run: a calm start, a storm on one listener, the overload, and a storm with reloads."""

import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil

from fastlymcpd.config.base import KIB, MIB
from tests.soak import host, usage
from tests.soak.callers import Clients, add_callers
from tests.soak.checks import AUDIT_REFUSAL, KILLED, MAX_RUNNING, OVERLOAD, missing_faults, unfelt_bombs
from tests.soak.evidence import Arrival, Evidence
from tests.soak.weather import WRITE_TIMEOUT_SECONDS, Weather
from tests.support.fastly import ALWAYS, StandIn
from tests.support.supervised import configured, is_gone

CLIENTS = 10
MAX_REQUESTS_PER_SECOND = 50
DISK_BYTES_PER_REQUEST = 10 * KIB
PATIENCE_SECONDS = 40  # how long a fault may take to show
SECONDS_PER_WAVE = 20

CONFIG = f"""
sandbox = {{ ready_children = 2, timeout_seconds = 5, memory_mb = 256 }}
admission = {{ max_executions = {MAX_RUNNING}, max_waiting = {MAX_RUNNING} }}
api.write_timeout_seconds = {WRITE_TIMEOUT_SECONDS}
audit.required = true
"""


def soak(seconds, seed, every_layer):
    """Call `namespaces.isolate` first."""
    # The storms may run over, for a fault that has not shown yet.
    max_requests = MAX_REQUESTS_PER_SECOND * (seconds + 4 * PATIENCE_SECONDS)
    with StandIn() as fastly, host.small_disk(8 * MIB + max_requests * DISK_BYTES_PER_REQUEST) as disk:
        evidence = Evidence(add_callers(fastly))
        weather = fastly.script(Weather(evidence, seed), times=ALWAYS)
        with configured(fastly, CONFIG, "--audit-log", disk / "audit.jsonl", every_layer=every_layer) as service:
            run = _Run(service, disk, weather, evidence, seed, max_requests)
            run.phases(seconds, urlsplit(fastly.url).port)
            family = service.family()
            evidence.exit_code = service.stop()
            _wait_for(lambda: all(map(is_gone, family)))
            evidence.survivors = sum(not is_gone(process) for process in family)
            evidence.stderr, evidence.trail = service.stderr, (disk / "audit.jsonl").read_text()
        evidence.arrivals = [
            Arrival(each.verb, each.path, each.token, each.status, each.applied) for each in fastly.requests
        ]
        for caller in evidence.callers:
            evidence.items += (
                fastly.tokens[caller.token].customer.services[caller.service_id].items[caller.dictionary_id]
            )
    return evidence


class _Run:
    def __init__(self, service, disk, weather, evidence, seed, max_requests):
        self._service, self._disk, self._weather, self._evidence = service, disk, weather, evidence
        self._clients = Clients(service, evidence, seed)
        self._chance = random.Random(seed)
        self._max_requests = max_requests

    def phases(self, seconds, fastly_port):
        _say("warming up")
        # These load what is loaded on first use.
        for kind in ("search", "read", "writes at once", "result bomb", "change"):
            self._clients.send(kind)
        self._evidence.usages.append(usage.at_start(self._service, fastly_port))

        # A reload would hide a leak, so the first storm is all on the listener that was just measured.
        _say("a storm on one listener")
        self._storm(seconds / 2, [self._kill_children, self._fill_disk])
        # On a busy machine a bomb in a crowd can run out of time before it reaches the limit that it is aimed at.
        _wait_for(lambda: not [self._clients.send(bomb) for bomb in unfelt_bombs(self._evidence)])
        _say("the overload")
        for wave in range(max(2, seconds // SECONDS_PER_WAVE)):
            self._overload(wave)
        self._rest("after a storm and the overload")

        _say("a storm with reloads")
        self._storm(seconds / 2, [self._reload, self._kill_children, self._reload_on_a_full_disk], until_complete=True)
        self._rest("after a storm with reloads")

    def _rest(self, moment):
        _wait_for(self._clients.settle)
        # A child that was started for a caller who then hung up waits, beyond the pool's size, for the next caller.
        for _ in range(MAX_RUNNING):
            self._clients.send("read")
        self._evidence.usages.append(usage.at_rest(self._service, moment, self._evidence.usages[0]))

    def _storm(self, seconds, mishaps, *, until_complete=False):
        end = time.monotonic() + seconds
        with self._traffic():
            while True:
                for mishap in self._chance.sample(mishaps, len(mishaps)):
                    time.sleep(self._chance.uniform(0.5, 0.5 + min(4, seconds / 10)))
                    mishap()
                if time.monotonic() > end:
                    break
            if until_complete:
                _wait_for(lambda: not missing_faults(self._evidence))

    @contextmanager
    def _traffic(self):
        def keep_sending():
            while not over.wait(CLIENTS / MAX_REQUESTS_PER_SECOND) and self._clients.sent < self._max_requests:
                self._clients.send()

        over = threading.Event()
        self._weather.stormy = True
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_sending) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                over.set()
        self._weather.stormy = False
        for client in clients:
            client.result()

    def _kill_children(self):
        """Starting, ready or running, until a caller has been told."""
        was_told = self._watch_for(KILLED)

        def kill_one():
            if children := usage.node_children(self._service):
                with suppress(psutil.NoSuchProcess):
                    self._chance.choice(children).kill()
                    self._evidence.count("killed child")
            return was_told()

        _wait_for(kill_one)

    def _fill_disk(self, meanwhile=lambda: time.sleep(1)):
        with host.filled(self._disk):
            self._evidence.count("full disk")
            _wait_for(self._watch_for(AUDIT_REFUSAL))
            meanwhile()

    def _reload(self, name="reload"):
        verdict = self._service.command("reload")
        if verdict.returncode:
            self._evidence.failed_reloads.append(f"{name}: {verdict.stderr}")
        else:
            self._evidence.count(name)

    def _reload_on_a_full_disk(self):
        self._fill_disk(lambda: self._reload("reload on a full disk"))

    def _overload(self, wave):
        def send(kind):
            together.wait()
            self._clients.send(kind, wave)

        kinds = ["slow"] * OVERLOAD + ["search"] * 5  # A few tokens may still be waiting out a 429 to their check.
        together = threading.Barrier(len(kinds))
        with ThreadPoolExecutor(len(kinds)) as pool:
            list(pool.map(send, kinds))

    def _watch_for(self, words):
        exchanges, seen = self._evidence.exchanges, len(self._evidence.exchanges)
        return lambda: any(words in exchange.error for exchange in exchanges[seen:])


def _wait_for(condition):
    """Gives up in silence: the checks report what did not happen."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.25)


def _say(phase):
    print(f"{phase} ...", file=sys.stderr, flush=True)
