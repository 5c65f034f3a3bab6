"""What large messages cost the listener and its other callers, and what a large trail costs `audit`."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastlymcpd.audit.record import to_json, to_record
from fastlymcpd.linux import proc
from tests.bench.replies import HEAVY, KEYED
from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, absolute
from tests.bench.timing import in_parallel
from tests.support.audit import api_call
from tests.support.server import COMMAND, tool_call, tool_reply

EXECUTIONS, READS = 32, 8
TRAIL_BYTES = 90_000_000
PATIENT = "sandbox.timeout_seconds = 80\n"
SEARCH_PAUSE_SECONDS = 0.01

# Each snippet returns true. The stand-in has no service "none", so those writes arrive whole and get a 404.
LOADS = {
    "`paginate` over 3.7 MB": f"""
        let count = 0;
        const options = {{service_id: "{HEAVY.service_id}"}};
        for await (const _ of fastly.paginate(versionApi.listServiceVersions, options)) count++;
        return count === {HEAVY.count}""",
    "a 7 MB `fastly.request`": """
        const body = Array.from({length: 400000}, (_, id) => ({id, a: 1}));
        const sent = fastly.request({method: "POST", path: "/none", body});
        return sent.catch(error => error.status === 404 || error.message)""",
    "eight 3 MB form bodies": """
        const vcl = {service_id: "none", version_id: 1, name: "main", content: "{ };".repeat(750000)};
        const calls = Array.from({length: 8}, () => vclApi.createCustomVcl(vcl).catch(error => error.status));
        return (await Promise.all(calls)).every(status => status === 404)""",
    f"sealing {KEYED.count:,} credentials": f"""
        const backends = await backendApi.listBackends({{service_id: "{KEYED.service_id}", version_id: 1}});
        return backends.every(backend => backend.ssl_client_key.startsWith("{{ENC"))""",
    "a 25 MB KV write and read": """
        const store = await fastly.request({method: "POST", path: "/resources/stores/kv", body: {name: "large"}});
        const item = {store_id: store.id, key: "k"};
        await kvStoreItemApi.kvStoreUpsertItem({...item, body: new Uint8Array(25e6).fill(200)});
        return (await kvStoreItemApi.kvStoreGetItem(item)).length === 25e6""",
}
LARGE_RESULT = "return Array.from({length: 500000}, () => [[], 1])"


def replies_memory(rig):
    executions = rig.scaled(EXECUTIONS)
    code = f"""
        const read = async () => {{ {HEAVY.counting_code} }};
        return Promise.all(Array.from({{length: {READS}}}, read))"""
    with rig.server(f"{PATIENT}admission.max_executions = {EXECUTIONS}") as server:

        def execute(customer):
            with rig.client(server, customer["token"]) as client:
                client.execute(code, [HEAVY.count] * READS)

        in_parallel([lambda each=each: execute(each) for each in rig.fastly.customers[:executions]])
        listener = server.listener()
        workers = [each for each in listener.children() if "fastlymcpd.resources.worker" in each.cmdline()]
        work = f"{executions} executions, each with {READS} replies of 3.7 MB at once"
        yield absolute(f"Listener's peak under {work}", Figure(_peak_bytes(listener.pid), "MB"), ("<", 600))
        peak = sum(_peak_bytes(worker.pid) for worker in workers)
        yield absolute(f"Its {len(workers)} workers' peaks together", Figure(peak, "MB"), None)


def fairness(rig):
    with rig.server(f"{PATIENT}results.max_bytes = 4000000") as server, rig.client(server) as loaded:
        for name, code in LOADS.items():
            yield _search_wait(rig, server, name, lambda code=code: loaded.execute(code, True))

        def large_result():
            # Not parsed here, which would hold up the thread that searches.
            if len(server.post(rig.token, tool_call("execute", code=LARGE_RESULT)).body) < 3_000_000:
                raise CannotMeasure("the large result did not come whole")

        yield _search_wait(rig, server, "checking a 3.5 MB result", large_result)
    rig.note("A search's wait is the whole listener's CPU time from request to answer. The longest is shown.")


def _search_wait(rig, server, name, load):
    clock = (~server.listener().pid << 3) | 2  # what clock_getcpuclockid(3) gives
    waits = []
    with rig.client(server, rig.fastly.customers[1]["token"]) as other, ThreadPoolExecutor(1) as thread:
        other.send(tool_call("search", query="purge"))
        loading = thread.submit(load)
        while not (waits and loading.done()):
            started = time.clock_gettime(clock)
            answer = other.send(tool_call("search", query="purge"))
            waits.append(time.clock_gettime(clock) - started)
            if tool_reply(answer).is_error:
                raise CannotMeasure(f"search failed under {name}")
            time.sleep(SEARCH_PAUSE_SECONDS)
        loading.result()
    return absolute(f"Another caller's `search` under {name}", Figure(max(waits), "ms"), ("<", 100))


def audit_memory(rig):
    size, calls = rig.scaled(TRAIL_BYTES), 0
    phases = (api_call(request_id="REQUEST", phase="begin", status=None), api_call(request_id="REQUEST"))
    write = "".join(to_json(to_record(each, time.time())) + "\n" for each in phases)
    with tempfile.TemporaryDirectory(prefix="fastlymcpd-bench-") as scratch:
        with (path := Path(scratch, "audit.jsonl")).open("w") as trail:
            for calls in range(1, size // len(write) + 1):
                trail.write(write.replace("REQUEST", f"{calls:07}"))
        with subprocess.Popen([COMMAND, "audit", "--file", path], stdout=subprocess.PIPE) as audit:
            # Read while it still runs: the peak that wait4 reports starts from that of the process that forked it.
            rows, peak = 0, 0
            for rows, _ in enumerate(audit.stdout):
                if rows == calls // 2:
                    peak = _peak_bytes(audit.pid)
    if rows != calls:
        raise CannotMeasure(f"audit showed {rows} of {calls} calls")
    yield absolute(f"`fastlymcpd audit` on {size / 1e6:.0f} MB, peak", Figure(peak, "MB"), ("<", 100))


def _peak_bytes(pid):
    return int(proc.status(pid)["VmHWM"].split()[0]) * 1024
