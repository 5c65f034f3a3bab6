"""`search`, beside the cheapest round trip that the server has."""

from statistics import median

from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, multiple
from tests.bench.timing import seconds
from tests.support.server import rpc, tool_call, tool_reply

VERBS = ("list", "add", "change", "remove", "show me", "how do I create", "find", "turn on", "rename", "check")
THINGS = (
    *("a backend", "the service's domains", "dictionary items", "an S3 logging endpoint", "TLS certificates"),
    *("a KV store key", "health checks", "ACL entries", "API tokens", "a VCL snippet", "rate limiters", "WAF rules"),
    *("the active version", "traffic stats", "users", "cache settings", "request headers", "secrets", "invoices"),
)
# Each is asked once, so that no cache of answers could help.
QUERIES = [f"{verb} {thing}" for verb in VERBS for thing in THINGS]


def search(rig):
    def ask(query):
        reply = tool_reply(client.send(tool_call("search", query=query)))
        if not reply.data.get("matches"):
            raise CannotMeasure(f"searching for '{query}' gave {reply.text[:300]}")

    def list_tools():
        if not client.send(rpc("tools/list")).get("result"):
            raise CannotMeasure("tools/list failed")

    with rig.server() as server, rig.client(server) as client:
        ask("warm up by purging a URL")
        queries = QUERIES[: rig.scaled(len(QUERIES))]
        ours, theirs = zip(*[(seconds(lambda q=q: ask(q)), seconds(list_tools)) for q in queries], strict=True)
    reference = Figure(median(theirs), "ms", "`tools/list`")
    yield multiple("`search`, median", Figure(median(ours), "ms"), reference, ("<=", 2))
