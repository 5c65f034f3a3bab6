"""Fifty tokens, and the clients that use them."""

import http.client
import json
import random
import threading
import time
from contextlib import closing

from tests.soak.evidence import Caller, Exchange
from tests.soak.snippets import KINDS, WRITES, snippet
from tests.soak.weather import deal
from tests.support.fastly import random_text
from tests.support.server import LEGACY, MODERN, read_response, tool_call

CUSTOMERS, TOKENS_EACH = 10, 5
MIX = [kind for kind, (share, _) in KINDS.items() for _ in range(share)] + ["search"]
HANG_UP_SECONDS = (0, 0.002, 0.02, 0.2, 0.6)


def add_callers(fastly):
    callers = []
    for customer in [fastly.add_customer() for _ in range(CUSTOMERS)] * TOKENS_EACH:
        token, service = fastly.add_token(customer), fastly.add_service(f"canary-{len(callers):02}", customer)
        service.comment = f"ghp_{random_text(36)}"
        callers.append(Caller(token.id, token.secret, service.id, service.name, service.comment))
    return callers


class Clients:
    """Safe across threads. The seed fixes what the nth request is; the machine decides how requests overlap."""

    def __init__(self, service, evidence, seed):
        self._service, self._evidence, self._seed = service, evidence, seed
        self._kinds = deal(MIX, f"{seed} kinds")
        self._callers = deal(range(len(evidence.callers)), f"{seed} callers")
        self._dealing = threading.Lock()
        self.sent = 0

    def send(self, kind=None, wave=None):
        with self._dealing:
            self.sent += 1
            tag, index, kind = f"req-{self.sent:06}", next(self._callers), kind or next(self._kinds)
        caller, chance = self._evidence.callers[index], random.Random(f"{self._seed} {tag}")
        message = _message(kind, tag, caller, chance)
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


def _message(kind, tag, caller, chance):
    # Asking for progress makes the response an event stream.
    manner = {"revision": chance.choice((LEGACY, MODERN)), "meta": chance.choice((None, {"progressToken": tag}))}
    if kind == "search":
        return tool_call("search", query="purge a url", **manner)
    letters = chance.sample(list(WRITES), chance.randint(1, len(WRITES)))
    return tool_call("execute", code=snippet(kind, tag, caller.service_id, letters), **manner)
