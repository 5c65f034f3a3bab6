"""Executions whose sender is a Planner or a Recorder, called the way a child calls them."""

import json

from fastlymcpd.changes.markers import resolve
from fastlymcpd.changes.model import Actor, Change, Status, StepState
from fastlymcpd.changes.planner import Planner
from fastlymcpd.changes.recorder import Recorder
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.shield.fields import FieldCipher
from tests.support.broker import AMPLE_SECONDS, Run
from tests.support.calls import make_caller
from tests.support.options import CATALOG, operation


class Snippet(Run):
    """`await snippet.createBackend(name="b", ...)` calls a method by its name alone."""

    def __init__(self, broker, token, make_sender):
        caller = make_caller("request-1", token.secret, token_id=token.id, customer_id=token.customer.id)
        author = Actor(id="root", customer_id=token.customer.id)
        self.change = Change(origin="plan", status=Status.PLANNED, author=author)
        self.link = broker.link(caller, Deadline(AMPLE_SECONDS))
        self.sender = make_sender(self.change, self.link)
        super().__init__(broker.session(self.link, fields=FieldCipher.for_token(token.secret), sender=self.sender))

    def __getattr__(self, method):
        return lambda **options: self.call(operation(method).name, **options)

    @property
    def steps(self):
        return self.change.steps

    async def send_steps(self):
        """Sends a plan's steps one by one, with none of the checks of an apply."""
        for step in self.steps:
            response = await self.link.send(resolve(CATALOG, self.change, step))
            assert response.status < 300, (step.operation, response.body)
            step.state, step.reply = StepState.DONE, json.loads(response.body or "null")
            if step.new_version:
                step.new_version.actual = step.reply["number"]


def executing(broker, token):
    return Snippet(broker, token, lambda _change, link: link.sender)


def planning(broker, token):
    return Snippet(broker, token, lambda change, link: Planner(CATALOG, change, link.send))


def recording(broker, token, store, check=lambda _call, _effect: None, *, record=True, exact_effects=False):
    def recorder(change, link):
        options = {"record": record, "exact_effects": exact_effects}
        return Recorder(CATALOG, change, link.sender, link.send, store, check, **options)

    return Snippet(broker, token, recorder)


def at(service, version):
    return {"service_id": service.id, "version_id": version}
