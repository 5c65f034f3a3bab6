"""One change, made through a real server in an account of its own, so that many can meet one fault together."""

from collections import Counter

from tests.support.fastly import Stall, live_snapshot
from tests.support.plans import deploy
from tests.support.server import tool_call
from tests.support.waiting import wait_until

# Its writes, in order.
WRITES = {
    "clone": ("PUT", "*/clone"),
    "backend": ("POST", "*/backend"),
    "activation": ("PUT", "*/activate"),
    "item": ("PUT", "*/item/a"),
    "deletion": ("DELETE", "*/item/b"),
    "purge": ("POST", "*/purge/k"),
}
READS = {"check": ("GET", "/service/*"), "validation": ("GET", "*/validate")}


class Rollout:
    def __init__(self, fastly):
        self._fastly = fastly
        self.customer = fastly.add_customer()
        self.token = fastly.add_token(self.customer)
        self.shop = fastly.add_service("shop", self.customer, versions=2)
        flags = self.shop.active.add("dictionary", name="flags")["id"]
        self.items = self.shop.items[flags]
        self.items |= {"a": "old", "b": "old"}
        self._at_first = live_snapshot(self.customer)
        self.code = f"""{deploy(self.shop)}
            const service_id = '{self.shop.id}', flags = {{service_id, dictionary_id: '{flags}'}};
            await dictionaryItemApi.upsertDictionaryItem({{...flags, dictionary_item_key: 'a', item_value: 'new'}});
            await dictionaryItemApi.deleteDictionaryItem({{...flags, dictionary_item_key: 'b'}});
            await purgeApi.purgeTag({{service_id, surrogate_key: 'k'}});"""
        self.change = self.summary = self.connection = None

    def plan(self, server):
        planned = server.call(self.token, "plan", code=self.code, timeout_seconds=60).data
        self.change, self.summary = planned["change"], planned["summary"]
        self.shop.clone(2)  # A colleague takes the number that the plan foresaw.
        return self

    def script(self, action, step):
        return self._fastly.script(action, *(WRITES | READS)[step], token=self.token)

    def begin(self, server):
        """Calls `apply`, and does not wait for its answer."""
        self.connection = server.begin(self.token, tool_call("apply", change=self.change, summary=self.summary))

    def begin_until(self, server, step, action):
        """Returns once that step's request has met the action."""
        seen = len(self._fastly.received(*(WRITES | READS)[step], token=self.token))
        self.script(action, step)
        self.begin(server)
        self.wait_for(step, count=seen + 1)
        return action

    def stall(self, server, step, *, applied=False):
        return self.begin_until(server, step, Stall(applied=applied))

    def wait_for(self, step, count=1):
        return self._fastly.wait_for(*(WRITES | READS)[step], token=self.token, count=count)[-1]

    def apply(self, server):
        return server.call(self.token, "apply", change=self.change, summary=self.summary).data

    def stored(self, server):
        return server.call(self.token, "changes", change=self.change).data

    def wait_until(self, server, status):
        wait_until(lambda: self.stored(server).get("status") == status)

    @property
    def sent(self):
        """A write that met a rate limit was not taken, and is left out."""
        received = self._fastly.received(token=self.token)
        return [(each.verb, each.path) for each in received if each.verb != "GET" and each.status != 429]

    def states(self, server):
        """Of its steps. Also checks that no write was sent twice, and that the store has just those that were."""
        states = [step.get("state", "pending") for step in self.stored(server)["steps"]]
        assert [write for write, count in Counter(self.sent).items() if count > 1] == []
        assert [state != "pending" for state in states] == [index < len(self.sent) for index in range(len(states))]
        return states

    def assert_applied(self, server):
        assert (self.stored(server)["status"], self.states(server)) == ("applied", ["done"] * len(WRITES))
        assert (self.shop.active.number, sorted(self.shop.active.resources["backend"])) == (4, ["images", "origin"])
        assert (dict(self.items), len(self.customer.purges), len(self.shop.versions)) == ({"a": "new"}, 1, 4)

    def assert_undo_restores(self, server):
        undo = server.call(self.token, "undo", change=self.change).data
        if "change" in undo:
            undone = server.call(self.token, "apply", change=undo["change"], summary=undo["summary"]).data
            assert undone["status"] == "applied", undone
        assert live_snapshot(self.customer) == self._at_first, undo
