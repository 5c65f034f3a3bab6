"""Makes writes on the stand-in with their edits on record, and undoes them."""

import json

from fastlymcpd.broker.request.raw import build_raw_call
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes import edits
from fastlymcpd.changes.markers import resolve
from fastlymcpd.changes.model import Actor, Change, NewVersion, Status, Step, StepState
from fastlymcpd.changes.planner import Planner
from fastlymcpd.changes.services import ACTIVATES, DEACTIVATES, MAKES_VERSION, Address, read_versions
from fastlymcpd.changes.undo import reverse
from tests.support.fastly import live_snapshot


def raw(verb, path, body=None, params=None, headers=()):
    call = build_raw_call(load_catalog(), verb, path, params, body)
    call.request.headers.update(headers)
    return call


class Account:
    """A new customer of the stand-in. `do` adds a write to the change, and `other` is a write by someone else."""

    def __init__(self, fastly, client):
        self.fastly, self.customer, self.catalog = fastly, fastly.add_customer(), load_catalog()
        self.service = fastly.add_service("shop", self.customer, versions=2)
        self.change = Change(origin="execute", status=Status.APPLIED, author=Actor(id="user:test"))
        self.reads = []
        self._client, self._token, self._cache = client, fastly.add_token(self.customer).secret, edits.ReadCache()

    @property
    def live(self):
        return live_snapshot(self.customer)

    async def send(self, call):
        return await self._client.send(call.request, self._token, timeout_seconds=60, max_bytes=2**26)

    async def read(self, call):
        assert not call.writes
        self.reads.append(call)
        return await self.send(call)

    async def other(self, *request, **options):
        return _reply(await self.send(raw(*request, **options)))

    def add_dictionary(self, items=(), **fields):
        """Gives its path, and its items."""
        made = self.service.active.add("dictionary", name="flags", **fields)["id"]
        self.service.items[made].update(items)
        return f"/service/{self.service.id}/dictionary/{made}", self.service.items[made]

    async def edits_of(self, call):
        return await edits.read_edits(self.catalog, call, self.read)

    async def do(self, *request, **options):
        call = raw(*request, **options)
        address = Address.of(call)
        step = Step(
            index=len(self.change.steps),
            operation=call.name,
            request=call.stored(),
            effect=call.operation.effect if call.operation else Effect.IRREVERSIBLE,
            service_id=address.service_id,
            version=address.version,
            state=StepState.DONE,
        )
        if address.version and call.name not in MAKES_VERSION:
            service = await read_versions(self.catalog, address.service_id, self.send)
            if call.name in (*ACTIVATES, *DEACTIVATES):
                step.activation = service.activation(call)
            elif step.effect is Effect.DRAFT:
                step.effect = service.effect_of_editing(address.version)
        planned = await edits.read_edits(self.catalog, call, self.read, self._cache)
        step.reply = reply = _reply(await self.send(call))
        step.edits = edits.completed(self.catalog, call, planned, reply)
        self._cache.note(self.catalog, step.edits)
        if call.name in MAKES_VERSION:
            step.new_version = NewVersion(number=reply["number"], source=address.version, actual=reply["number"])
        self.change.steps.append(Step.model_validate_json(step.model_dump_json()))  # as the store gives it back
        return reply

    async def undo(self, already_undone=()):
        """The reasons for what was left out."""
        plan = Change(origin="undo", status=Status.PLANNED, author=self.change.author)
        planner = Planner(self.catalog, plan, self.read)
        self.not_reversed = await reverse(self.catalog, self.change, set(already_undone), planner.read, planner.hold)
        self.plan = plan
        for step in plan.steps:
            step.reply = _reply(await self.send(resolve(self.catalog, plan, step)))
        return [each.reason for each in self.not_reversed]

    @property
    def sent(self):
        return [step.operation.partition(".")[2] for step in self.plan.steps]


def _reply(response):
    assert response.status < 300, response.body
    return json.loads(response.body or "null")
