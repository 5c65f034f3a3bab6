"""Fifty tokens, and the clients that use them."""

import http.client
import json
import random
import threading
import time
from contextlib import closing

from tests.soak.evidence import Caller, Exchange, StoredChange
from tests.soak.snippets import KINDS, WRITES, planned_snippet, snippet
from tests.soak.weather import deal
from tests.support.fastly import random_text
from tests.support.server import LEGACY, MODERN, read_response, tool_call

CUSTOMERS, TOKENS_EACH = 10, 5
MIX = [kind for kind, (share, _) in KINDS.items() for _ in range(share)] + ["search"] + ["change"] * 5
HANG_UP_SECONDS = (0, 0.002, 0.02, 0.2, 0.6)


def add_callers(fastly):
    callers = []
    for customer in [fastly.add_customer() for _ in range(CUSTOMERS)] * TOKENS_EACH:
        token, service = fastly.add_token(customer), fastly.add_service(f"canary-{len(callers):02}", customer)
        service.comment = f"ghp_{random_text(36)}"
        dictionary_id = service.active.add("dictionary", name="flags")["id"]
        callers.append(Caller(token.id, token.secret, service.id, dictionary_id, service.name, service.comment))
    return callers


class Clients:
    """Safe across threads. The seed fixes what the nth request is; the machine decides how requests overlap."""

    def __init__(self, service, evidence, seed):
        self._service, self._evidence, self._seed = service, evidence, seed
        self._kinds = deal(MIX, f"{seed} kinds")
        self._callers = deal(range(len(evidence.callers)), f"{seed} callers")
        self._dealing = threading.Lock()
        self._unsettled = []  # the exchanges that gave a plan, each with whether it was to be applied
        self.sent = 0

    def send(self, kind=None, wave=None):
        with self._dealing:
            self.sent += 1
            tag, index, kind = f"req-{self.sent:06}", next(self._callers), kind or next(self._kinds)
        caller, chance = self._evidence.callers[index], random.Random(f"{self._seed} {tag}")
        if kind == "change":
            return self._change(tag, index, chance)
        return self._exchange(tag, index, kind, _message(kind, tag, caller, chance), chance, wave)

    def settle(self):
        """Resumes the changes that a fault interrupted, and notes how each is stored. True once all have ended."""
        unsettled, self._unsettled = self._unsettled, []
        for planned, wanted in unsettled:
            change_id = planned.report["change"]
            reply = self._apply(planned) if wanted else self._use(planned, "changes", change=change_id)
            stored = reply.report or {}
            if stored.get("status", "running") in ("running", "interrupted"):
                self._unsettled.append((planned, wanted))
                continue
            states = {step["edits"][0]["name"]: step.get("state", "pending") for step in stored["steps"]}
            verb = "DELETE" if planned.kind == "undo" else "PUT"
            self._evidence.changes.append(StoredChange(change_id, planned.tag, verb, stored["status"], states))
        return not self._unsettled

    def _change(self, tag, index, chance):
        """Plans. Most plans are then applied, a few with a hang-up first, and most of those are undone."""
        caller = self._evidence.callers[index]
        code = planned_snippet(tag, caller.service_id, caller.dictionary_id)
        planned = self._exchange(tag, index, "plan", tool_call("plan", code=code))
        if not self._keep(planned, wanted=chance.random() < 0.9):
            return planned
        if chance.random() < 0.3:
            self._exchange(tag, index, "hang-up", tool_call("apply", **_naming(planned)), chance)
        if (self._apply(planned).report or {}).get("status") in ("applied", "failed") and chance.random() < 0.7:
            undo = self._use(planned, "undo", change=planned.report["change"])
            if self._keep(undo, wanted=True):
                self._apply(undo)
        return planned

    def _keep(self, planned, *, wanted):
        """True if there is a plan, and it is to be applied."""
        if planned.served:
            self._evidence.planned.append(planned.report["change"])
            self._unsettled.append((planned, wanted))
        return planned.served and wanted

    def _apply(self, planned):
        return self._use(planned, "apply", **_naming(planned))

    def _use(self, planned, tool, **arguments):
        return self._exchange(planned.tag, planned.caller, tool, tool_call(tool, **arguments))

    def _exchange(self, tag, index, kind, message, chance=None, wave=None):
        caller = self._evidence.callers[index]
        began, status, body, hung_up = time.monotonic(), None, "", False
        try:
            with closing(self._service.begin(caller.token, message)) as connection:
                if hung_up := kind == "hang-up":
                    time.sleep(chance.choice(HANG_UP_SECONDS))
                else:
                    response = read_response(connection)
                    status, body = response.status, json.dumps(response.json)
        except (OSError, http.client.HTTPException, ValueError, IndexError) as error:
            body = repr(error)
        exchange = Exchange(tag, index, kind, status, body, time.monotonic() - began, hung_up, wave)
        self._evidence.exchanges.append(exchange)
        return exchange


def _naming(planned):
    return {name: planned.report[name] for name in ("change", "summary")}


def _message(kind, tag, caller, chance):
    # Asking for progress makes the response an event stream.
    manner = {"revision": chance.choice((LEGACY, MODERN)), "meta": chance.choice((None, {"progressToken": tag}))}
    if kind == "search":
        return tool_call("search", query="purge a url", **manner)
    letters = chance.sample(list(WRITES), chance.randint(1, len(WRITES)))
    return tool_call("execute", code=snippet(kind, tag, caller.service_id, letters), **manner)
