"""What the server holds, and whether it grows."""

from contextlib import ExitStack

from tests.bench import baseline
from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, absolute, growth
from tests.bench.timing import CONCURRENCY, in_parallel, settle
from tests.support.server import tool_call

EXECUTIONS = 10_000


def ready_child(rig):
    yield _ready_child(rig, rig.node, "")
    yield _ready_child(rig, rig.packaged_node, " (packaged)")


def _ready_child(rig, node, which):
    with rig.server(node=node) as server:
        settle(server)
        if not (children := [child for spawner in server.listener().children() for child in spawner.children()]):
            raise CannotMeasure("no child is ready")
        private = Figure(max(child.memory_full_info().uss for child in children), "MB")
    return absolute(f"A ready child, private, Node {baseline.version(node)}{which}", private, ("<", 25))


def memory(rig):
    last = rig.scaled(EXECUTIONS)
    first = last // 10
    with rig.server() as server, ExitStack() as stack:
        clients = [stack.enter_context(rig.client(server)) for _ in range(CONCURRENCY)]
        listener = server.listener()
        clients[0].send(tool_call("search", query="purge"))  # so that the index is in memory, as it is in use
        _execute(clients, first)
        early = _lasting_bytes(listener)
        _execute(clients, last - first)
        late = _lasting_bytes(listener)
        resident = listener.memory_info().rss
    rig.note("Memory: each execution makes one API call. Growth is that of the listener and the spawner together.")
    yield absolute(f"Listener, resident after {last:,} executions", Figure(resident, "MB"), ("<", 150))
    reference = Figure(early, "MB", f"at the {first:,}th")
    yield growth(f"Resident at the {last:,}th execution", Figure(late, "MB"), reference, ("<", 5))


def _execute(clients, count):
    turns = iter(range(count))

    def take_turns(client):
        for _ in turns:
            client.execute("return (await serviceApi.listServices()).length")

    in_parallel([lambda client=client: take_turns(client) for client in clients])
    settle(clients[0].server)


def _lasting_bytes(listener):
    return sum(process.memory_info().rss for process in [listener, *listener.children()])
