"""Real jobs at Fastly's real latency, beside the round trips that must follow each other and beside Fastly's CLI."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import median

import pytest

from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, Row, multiple
from tests.bench.timing import in_parallel, seconds, settle
from tests.support.fastly import StandIn
from tests.support.fastly_cli import Cli, open_cli
from tests.support.plans import deploy
from tests.support.server import Server

ROUNDS = 3
CLI_PROCESSES = 8
NOTE = (
    f"Jobs: the stand-in delays every answer by the latency that the row names. Each is the median of {ROUNDS} runs "
    "after one that warms up, and the account is checked afterwards. Fastly's CLI runs with only loopback."
)


@dataclass(frozen=True)
class Bench:
    fastly: StandIn
    server: Server
    token: str
    cli: Cli
    rounds: int

    def call(self, tool, token=None, **arguments):
        reply = self.server.call(token or self.token, tool, **arguments)
        if reply.is_error:
            raise CannotMeasure(f"{tool} gave {reply.text[:300]}")
        return reply.data

    def execute(self, code):
        self.call("execute", code=code)

    def plan_and_apply(self, code):
        plan = self.call("plan", code=code)
        if (status := self.call("apply", change=plan["change"], summary=plan["summary"])["status"]) != "applied":
            raise CannotMeasure(f"a change's status was {status}")

    def run_cli(self, *arguments):
        return self.cli.run(self.fastly.url, self.token, *arguments)

    def median(self, prepare, work, check):
        """`prepare` makes a fresh subject for each run, and `check` says whether the job was done."""
        taken = []
        for _ in range(self.rounds + 1):
            subject = prepare()
            settle(self.server)
            taken.append(seconds(lambda subject=subject: work(subject)))
            if not check(subject):
                raise CannotMeasure("a job ended without doing its work")
        return median(taken[1:])

    def services(self, count):
        return [self.fastly.add_service() for _ in range(count)]


@contextmanager
def _bench(rig, latency, config=""):
    rig.note(NOTE)
    try:
        with tempfile.TemporaryDirectory() as home, open_cli(Path(home)) as cli, StandIn() as fastly:
            fastly.latency = latency
            with replace(rig, fastly=fastly).server(config) as server:
                yield Bench(fastly, server, fastly.add_token().secret, cli, 1 if rig.quick else ROUNDS)
    except pytest.skip.Exception as reason:
        raise CannotMeasure(str(reason)) from None


def _deployed(services):
    return all("images" in service.active.resources["backend"] for service in services)


def _round_trips(count, latency):
    return Figure(count * latency, "ms", f"for {count} round trips")


def fleet(rig):
    def with_cli(service):
        chosen = ("--service-id", service.id)
        backend = ("--name=images", "--address=images.example.com")
        bench.run_cli("service", "backend", "create", *chosen, "--version=active", "--autoclone", *backend)
        bench.run_cli("service", "version", "activate", *chosen, "--version=latest")

    def all_with_cli(services):
        with ThreadPoolExecutor(CLI_PROCESSES) as pool:
            list(pool.map(with_cli, services))

    work = "Clone, add a backend and activate on 20 services; 200 ms"
    with _bench(rig, 0.2) as bench:
        ours = bench.median(lambda: bench.services(20), lambda each: bench.execute(deploy(*each)), _deployed)
        theirs = bench.median(lambda: bench.services(20), all_with_cli, _deployed)
    yield multiple(work, Figure(ours, "ms"), _round_trips(4, 0.2), ("<=", 1.5))
    yield multiple(work, Figure(ours, "ms"), Figure(theirs, "ms", f"Fastly's CLI, {CLI_PROCESSES} at once"), None)


def keys(rig, count=500):
    def write(store):
        put = f"kvStoreItemApi.kvStoreUpsertItem({{store_id: '{store.id}', key: `key-${{n}}`, body: 'value'}})"
        bench.execute(f"await Promise.all(Array.from({{length: {count}}}, (_, n) => {put}))")

    def write_with_cli(store):
        bench.run_cli("kv-store-entry", "create", "--store-id", store.id, "--dir", bench.cli.home / "keys")

    def timed(work):
        return bench.median(bench.fastly.customer.add_kv_store, work, lambda store: len(store.values) == count)

    with _bench(rig, 0.2, "changes.record = false") as bench:
        (bench.cli.home / "keys").mkdir()
        for number in range(count):
            (bench.cli.home / f"keys/key-{number}").write_text("value")
        unrecorded, theirs = timed(write), Figure(timed(write_with_cli), "ms", "Fastly's CLI")
    with _bench(rig, 0.2) as bench:
        recorded = timed(write)
    yield multiple(f"{count} KV keys, a call each, no history; 200 ms", Figure(unrecorded, "ms"), theirs, ("<=", 1))
    yield multiple(f"{count} KV keys, a call each, with history; 200 ms", Figure(recorded, "ms"), theirs, ("<=", 2))


def backends(rig, each=20):
    def write(drafts):
        bench.execute(
            f"""await Promise.all({[service_id for service_id, _ in drafts]}.flatMap((service_id) =>
              Array.from({{length: {each}}}, (_, n) => backendApi.createBackend(
                {{service_id, version_id: 2, name: `b${{n}}`, address: "a.example.com"}}))))"""
        )

    with _bench(rig, 0.4) as bench:
        ours = replace(bench, rounds=1).median(
            lambda: [(service.id, service.clone(1)) for service in bench.services(5)],
            write,
            lambda drafts: all(len(draft.resources["backend"]) > each for _, draft in drafts),
        )
    work = "100 backends over 5 services, grouped by service; 400 ms"
    yield multiple(work, Figure(ours, "ms"), _round_trips(each, 0.4), ("<=", 1.5))


def colleague(rig):
    with _bench(rig, 0.5) as bench:
        [service] = bench.services(1)
        dictionary = f"service_id: '{service.id}', dictionary_id: '{service.active.add('dictionary', name='d')['id']}'"
        item = f"{dictionary}, dictionary_item_key: `k${{n}}`, item_value: 'v'"
        upsert = f"dictionaryItemApi.upsertDictionaryItem({{{item}}})"
        theirs = f"await Promise.all(Array.from({{length: 60}}, (_, n) => {upsert}))"
        ours = f"""const v = {{service_id: '{service.id}', version_id: 1}};
            v.version_id = (await versionApi.cloneServiceVersion(v)).number;
            for (let n = 0; n < 10; n++)
              await backendApi.createBackend({{...v, name: `b${{n}}`, address: "a.example.com"}});
            await versionApi.activateServiceVersion(v);"""

        def change():
            bench.fastly.wait_for("PUT", "*/item/*")
            return seconds(lambda: bench.execute(ours))

        other = bench.fastly.add_token()
        _, taken = in_parallel([lambda: bench.call("execute", other, code=theirs, timeout_seconds=60), change])
        order = ["/item/" in request.path for request in bench.fastly.requests if request.verb != "GET"]
    between = [len(list(run)) for is_theirs, run in groupby(order) if is_theirs][1:-1]
    work = "A 12-write change beside a colleague's 60 writes; 500 ms"
    yield multiple(work, Figure(taken, "ms"), _round_trips(12, 0.5), None)
    yield Row(
        "The colleague's writes between two of those, at most",
        Figure(max(between), ""),
        None,
        max(between),
        "",
        ("<=", 1),
    )


def planned_fleet(rig):
    with _bench(rig, 0.2) as bench:
        executed, planned = (
            bench.median(lambda: bench.services(40), lambda each, run=run: run(deploy(*each)), _deployed)
            for run in (bench.execute, bench.plan_and_apply)
        )
    work = "Plan and apply that change on 40 services; 200 ms"
    yield multiple(work, Figure(planned, "ms"), Figure(executed, "ms", "`execute`"), ("<=", 2))


def planned_items(rig):
    def prepare():
        [service] = bench.services(1)
        return service, service.active.add("dictionary", name="d")["id"]

    def timed(count):
        def write(subject):
            ids = json.dumps({"service_id": subject[0].id, "dictionary_id": subject[1]})
            bench.plan_and_apply(
                f"""const items = Array.from({{length: {count}}},
                  (_, n) => ({{op: "upsert", item_key: `/old/${{n}}`, item_value: `/new/${{n}}`}}));
                for (let n = 0; n < items.length; n += 1000) await dictionaryItemApi.bulkUpdateDictionaryItem(
                  {{...{ids}, bulk_update_dictionary_list_request: {{items: items.slice(n, n + 1000)}}}});"""
            )

        return bench.median(prepare, write, lambda subject: len(subject[0].items[subject[1]]) == count)

    with _bench(rig, 0.2) as bench:
        few, many = timed(500), timed(5000)
    work = "Plan and apply 5,000 dictionary items in batches; 200 ms"
    yield multiple(work, Figure(many, "ms"), Figure(few, "ms", "for 500"), ("<=", 12))
