"""A result's account of its writes, from which a model can tell what is done and what is left."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fastlymcpd.broker.call_log import Write
from fastlymcpd.tools.result import encode

Entry = dict[str, object]

MAX_SERVICES = 100
MAX_SAMPLED_TARGETS = 10


def succeeded(write: Write) -> bool:
    return isinstance(write.status, int) and write.status < 300


def _may_have_happened(write: Write) -> bool:
    """A gateway's error does not say that Fastly took nothing."""
    return write.status >= 500 if isinstance(write.status, int) else write.status == "unknown"


def list_writes(writes: Sequence[Write], max_bytes: int) -> list[Entry]:
    """With as much detail as fits. The writes that succeeded lose theirs first."""
    return next((listed for listed in _listings(writes) if len(encode(listed)) <= max_bytes), None) or _counted(writes)


def _listings(writes: Sequence[Write]) -> Iterator[list[Entry]]:
    done, left = [each for each in writes if succeeded(each)], [each for each in writes if not succeeded(each)]
    yield [_entry(write) for write in writes]
    yield [_entry(write, with_target=not succeeded(write)) for write in writes]
    yield _counted(done) + [_entry(write) for write in left]
    sampled = _counted(left)
    for group in sampled:
        alike = (write for write in left if (write.call, write.status) == (group["call"], group["status"]))
        group["firstTargets"] = [write.target for write in alike if write.target][:MAX_SAMPLED_TARGETS]
    yield _counted(done) + sampled


def _entry(write: Write, *, with_target: bool = True) -> Entry:
    target = {"target": write.target, "name": write.name} if with_target else {}
    details = target | {"id": write.id, "version": write.version}
    return {"call": write.call, "status": write.status} | {k: v for k, v in details.items() if v is not None}


def _counted(writes: Iterable[Write]) -> list[Entry]:
    counts = Counter((write.call, write.status) for write in writes)
    return [{"call": call, "status": status, "count": count} for (call, status), count in counts.items()]


def by_service(writes: Sequence[Write]) -> list[Entry]:
    """What went live on each service, which drafts were left, and how many writes did not succeed."""
    services: defaultdict[str, list[Write]] = defaultdict(list)
    for write in writes:
        if service_id := write.path_values.get("service_id"):
            services[service_id].append(write)
    accounts = [{"serviceId": service_id, **_account(its)} for service_id, its in services.items()]
    rest = len(accounts) - MAX_SERVICES
    return accounts if rest <= 0 else [*accounts[:MAX_SERVICES], {"moreServices": rest}]


def _account(writes: Sequence[Write]) -> Entry:
    versions: dict[str, list[int]] = {"activated": [], "staged": [], "maybeActivated": [], "deactivated": []}
    drafts: dict[int, None] = {}
    counts: Counter[str] = Counter()
    for write in writes:
        given = write.path_values.get("version_id", "")
        version = write.version or (int(given) if given.isascii() and given.isdecimal() and len(given) < 10 else None)
        method = write.call.partition(".")[2]
        if _may_have_happened(write):
            counts["unknown"] += 1
            if version is not None and method.startswith("activateServiceVersion"):
                versions["maybeActivated"].append(version)
        elif not succeeded(write):
            counts["notSent" if write.status == "not_sent" else "failed"] += 1
        elif version is None:
            counts["purges" if write.call.startswith("PurgeApi.") else "liveWrites"] += 1
        elif method.startswith("deactivateServiceVersion"):
            versions["deactivated"].append(version)
        elif method.startswith("activateServiceVersion"):
            versions["staged" if write.path_values.get("environment_name") == "staging" else "activated"].append(
                version
            )
        else:
            drafts[version] = None
    in_use = {*versions["activated"], *versions["staged"], *versions["maybeActivated"]}
    versions["draftsLeft"] = [each for each in drafts if each not in in_use]
    return {name: numbers for name, numbers in versions.items() if numbers} | dict(counts)
