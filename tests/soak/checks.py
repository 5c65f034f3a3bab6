"""What must hold after a run. Each check takes the evidence and yields its complaints."""

import re
from collections import Counter, defaultdict
from statistics import median

from fastlymcpd.config.base import MIB
from tests.soak.snippets import MARK, PLANNED_KEY, TAG, WRITES
from tests.soak.weather import FAULTS, REDIRECTED

MAX_RUNNING = 8  # and as many may wait
OVERLOAD = 10 * 2 * MAX_RUNNING
# An allocator keeps some of what a peak made it take.
MEMORY_SLACK_BYTES = 24 * MIB

AUDIT_REFUSAL = "the audit trail can't be written"
KILLED = "killed from outside"
NOT_RECORDED = "not all on record"
QUEUE_FULL = "Too many executions"

_CANARY = re.compile(r"canary-\d\d")
_SERVICE = re.compile(r"/service/(\w{22})(?:/|$)")
_INJECTED = [
    *(f"{fault} of a {what}" for fault in FAULTS for what in ("read", "write")),
    *("killed child", "full disk", "reload", "reload on a full disk"),
]
# Words of the error that each bomb must have got, at least once.
_FELT = {
    "heap bomb": "out of memory",
    "buffer bomb": "out of memory",
    "CPU bomb": "timed out|CPU time",
    "console bomb": "Output too large",
}


def every_request_is_answered(evidence):
    for exchange in evidence.exchanges:
        if exchange.hung_up:
            continue
        if exchange.status not in (200, 429, 503) or not (exchange.served or exchange.error):
            yield f"{exchange.tag} ({exchange.kind}) got {exchange.status}: {exchange.body[:200]}"
        elif exchange.served and exchange.kind != "search" and exchange.tag not in exchange.body:
            yield f"{exchange.tag} ({exchange.kind}) got a result that is not its snippet's: {exchange.body[:200]}"


def the_service_has_no_fault_of_its_own(evidence):
    yield from (f"an internal error: {record}" for record in evidence.records("internal_error"))
    for record in evidence.records("execution"):
        if record["outcome"] in ("crashed", "sandbox_violation"):
            yield f"an execution ended as {record['outcome']}: {record['requestId']}"
    yield from (f"on stderr: {line}" for line in re.findall(".*(?:Traceback|another starts).*", evidence.stderr))
    yield from (f"a failed {reload}" for reload in evidence.failed_reloads)
    if evidence.exit_code != 0:
        yield f"the supervisor exited with {evidence.exit_code}"


def callers_see_only_their_own_data(evidence):
    secret = re.compile("|".join(text for caller in evidence.callers for text in (caller.token, caller.secret)))
    for exchange in evidence.exchanges:
        seen = {*TAG.findall(exchange.body), *_CANARY.findall(exchange.body)}
        if foreign := seen - {exchange.tag, evidence.callers[exchange.caller].canary}:
            yield f"{exchange.tag} was shown {sorted(foreign)}"
        if secret.search(exchange.body):
            yield f"{exchange.tag} was shown a secret in clear"
    if secret.search(evidence.trail + evidence.stderr):
        yield "a secret was logged"
    owners = {caller.service_id: caller.token for caller in evidence.callers}
    owners |= {exchange.tag: evidence.callers[exchange.caller].token for exchange in evidence.exchanges}
    for arrival in evidence.arrivals:
        if any(owners[name] != arrival.token for name in _SERVICE.findall(arrival.path) + TAG.findall(arrival.path)):
            yield f"{arrival.path} came with another caller's token"


def no_write_arrives_twice(evidence):
    counts = Counter(mark[0] for mark, _ in writes_received(evidence))
    yield from (f"{mark} arrived {count} times" for mark, count in counts.items() if count > 1)
    counts = Counter((arrival.verb, key) for key, arrival in planned_writes_received(evidence))
    yield from (f"{verb} {key} arrived {count} times" for (verb, key), count in counts.items() if count > 1)
    for arrival in evidence.arrivals:
        is_marked = MARK.search(arrival.path) or PLANNED_KEY.search(arrival.path)
        if arrival.path == REDIRECTED or (arrival.verb != "GET" and not is_marked):
            yield f"no snippet asked for {arrival.verb} {arrival.path}"


def every_write_is_in_the_trail(evidence):
    """Its `end` record may be lost, if a listener stops while the disk is full. Its `begin` record may not."""
    token_ids = {caller.token: caller.token_id for caller in evidence.callers}
    records = {
        (mark[0], record["phase"]): record
        for record in evidence.records("api_call")
        if record["write"] and (mark := MARK.search(" ".join(record["resources"].values())))
    }
    for mark, arrival in writes_received(evidence):
        begin, end = records.get((mark[0], "begin")), records.get((mark[0], "end"))
        if begin is None:
            yield f"{mark[0]} has no begin record"
        elif (begin["tokenId"], begin["operation"]) != (token_ids[arrival.token], WRITES[mark["letter"]][0]):
            yield f"{mark[0]} is on record as another's, or as another call: {begin}"
        if end and end["status"] not in (arrival.status, "unknown"):
            yield f"{mark[0]} was answered {arrival.status}, and is on record as {end['status']}"
    begun = Counter(record.get("changeId") for record in evidence.records("api_call") if record["phase"] == "begin")
    sent = Counter((key.partition("_")[0], arrival.verb) for key, arrival in planned_writes_received(evidence))
    for change in evidence.changes:
        if begun[change.id] < sent[change.tag, change.verb]:
            yield f"{change.id} sent {sent[change.tag, change.verb]} writes, and has {begun[change.id]} begin records"


def every_write_is_in_its_result(evidence):
    arrived, paths = defaultdict(dict), defaultdict(set)
    for mark, arrival in writes_received(evidence):
        arrived[mark["tag"]][WRITES[mark["letter"]][0]] = arrival.status
        paths[mark["tag"]].add(arrival.path)
    for exchange in evidence.exchanges:
        if exchange.status is None:
            continue
        report = exchange.report or {}
        listed = {write["call"]: write["status"] for write in report.get("writes", [])}
        if missing := paths[exchange.tag] - {write.get("target") for write in report.get("writes", [])}:
            yield f"{exchange.tag}: `writes` has no target {sorted(missing)}"
        if paths[exchange.tag] and "change" not in report and NOT_RECORDED not in report.get("hint", ""):
            yield f"{exchange.tag} wrote, and names no change"
        for call, status in arrived[exchange.tag].items():
            if listed.get(call, "nothing") not in (status, "unknown"):
                yield f"{exchange.tag}: {call} was answered {status}, and `writes` says {listed.get(call, 'nothing')}"
        for call, status in listed.items():
            if isinstance(status, int) and call not in arrived[exchange.tag]:
                yield f"{exchange.tag}: {call} never arrived, and `writes` says {status}"


def every_change_is_stored_as_it_happened(evidence):
    """A plan that nobody applied has only pending steps, so a write that planning sent shows here too."""
    yield from (f"{each} never ended" for each in set(evidence.planned) - {change.id for change in evidence.changes})
    arrivals = {(arrival.verb, key): arrival for key, arrival in planned_writes_received(evidence)}
    states = {(change.verb, key): state for change in evidence.changes for key, state in change.states.items()}
    for write in arrivals.keys() | states.keys():
        arrival, state = arrivals.get(write), states.get(write, "missing")
        if arrival is None:
            possible = ("pending", "failed")  # A listener may stop between storing a step and sending it.
        else:
            possible = ("done", "unknown") if arrival.applied else ("failed", "unknown")
        if state not in possible:
            yield f"{' '.join(write)} is {state} in the store, and Fastly saw {arrival}"
    for change in evidence.changes:
        if (change.status == "applied") != (set(change.states.values()) == {"done"}):
            yield f"{change.id} is {change.status}, and its steps are {change.states}"


def the_account_is_as_the_changes_say(evidence):
    items = set(evidence.items)
    states = {(change.verb, key): state for change in evidence.changes for key, state in change.states.items()}
    for key in items | {key for _, key in states}:
        made, undone = states.get(("PUT", key)), states.get(("DELETE", key))
        if "unknown" not in (made, undone) and (key in items) != (made == "done" and undone != "done"):
            yield f"{key} is {'there' if key in items else 'gone'}; its write is {made}, and its undo {undone}"


def resources_return(evidence):
    start, *later = evidence.usages
    for usage in later:
        if not usage.is_back_to(start):
            yield f"{usage}, from {start}"
        if usage.memory_bytes > start.memory_bytes + MEMORY_SLACK_BYTES:
            yield f"memory grew by {(usage.memory_bytes - start.memory_bytes) // MIB} MiB {usage.moment}"
    if evidence.survivors:
        yield f"{evidence.survivors} processes outlived the supervisor"


def overload_is_refused_quickly_and_the_rest_served(evidence):
    """Quickly is judged against the same wave, so that a slow machine does not fail it."""
    if not (found := waves(evidence)):
        yield "there was no overload"
    for number, (served, refused, others) in found.items():
        if len(served) < MAX_RUNNING or not refused:
            yield f"wave {number}: {len(served)} were served and {len(refused)} refused"
        elif median(refused) >= median(served):
            yield f"wave {number}: a refusal took {median(refused):.2f} s and an execution {median(served):.2f} s"
        if not any(other.served for other in others):
            yield f"wave {number}: no search was served"
    for record in evidence.records("execution"):
        if record["outcome"] == "queue_full" and record["queueMs"] > 1000:
            yield f"{record['requestId']} waited {record['queueMs']} ms to hear that the queue was full"


def every_fault_happened(evidence):
    yield from (f"no {fault}" for fault in missing_faults(evidence))
    if not any(record["outcome"] == "cancelled" for record in evidence.records("execution")):
        yield "no hang-up cancelled an execution"
    reloads = evidence.faults.get("reload", 0)
    if len(evidence.records("startup")) <= reloads:  # One that started on a full disk may have lost its record.
        yield f"{reloads} reloads did not each start a listener"


CHECKS = (
    every_request_is_answered,
    the_service_has_no_fault_of_its_own,
    callers_see_only_their_own_data,
    no_write_arrives_twice,
    every_write_is_in_the_trail,
    every_write_is_in_its_result,
    every_change_is_stored_as_it_happened,
    the_account_is_as_the_changes_say,
    resources_return,
    overload_is_refused_quickly_and_the_rest_served,
    every_fault_happened,
)


def missing_faults(evidence):
    """Those that have not been injected, or that no caller has felt. It can be asked during a run."""
    exchanges = list(evidence.exchanges)
    errors = [exchange.error for exchange in exchanges]
    reads = [exchange for exchange in exchanges if exchange.kind == "read" and exchange.served]
    applies = [each.report for each in exchanges if each.kind == "apply" and each.report]
    happened = {fault: evidence.faults.get(fault) for fault in _INJECTED} | {
        "caller lost its child": any(KILLED in error for error in errors),
        "write was refused for the full disk": any(AUDIT_REFUSAL in error for error in errors),
        "result was cut": any(each.served and each.report.get("truncated") for each in exchanges),
        "read showed its caller's data": any(evidence.callers[each.caller].canary in each.body for each in reads),
        "plan was applied": any(each.get("status") == "applied" and "undoes" not in each for each in applies),
        "undo was applied": any(each.get("status") == "applied" and "undoes" in each for each in applies),
        "apply was stopped by a fault": any(each.get("status") in ("failed", "interrupted") for each in applies),
        "run of all fifty tokens": len({exchange.caller for exchange in exchanges}) == len(evidence.callers),
    }
    missing = [name for name, seen in happened.items() if not seen]
    return missing + [f"{bomb} was stopped" for bomb in unfelt_bombs(evidence)]


def unfelt_bombs(evidence):
    bombs = [exchange for exchange in evidence.exchanges if exchange.kind in _FELT]
    return sorted(_FELT.keys() - {each.kind for each in bombs if re.search(_FELT[each.kind], each.error)})


def writes_received(evidence):
    """Those of `execute`. The reads for its history have the same marks."""
    return [(mark, each) for each in evidence.arrivals if each.verb != "GET" and (mark := MARK.search(each.path))]


def planned_writes_received(evidence):
    """But for those that met a rate limit, which an apply sends again."""
    writes = (each for each in evidence.arrivals if each.verb != "GET" and each.status != 429)
    return [(key[0], each) for each in writes if (key := PLANNED_KEY.search(each.path))]


def waves(evidence):
    """For each wave: how long the served executions took, how long the refused ones, and the other requests."""
    found = defaultdict(lambda: ([], [], []))
    for exchange in evidence.exchanges:
        if exchange.wave is None:
            continue
        served, refused, others = found[exchange.wave]
        if exchange.kind == "search":
            others.append(exchange)
        elif exchange.served:
            served.append(exchange.seconds)
        elif QUEUE_FULL in exchange.error:
            refused.append(exchange.seconds)
    return found
