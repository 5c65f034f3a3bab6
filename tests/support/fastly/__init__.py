"""A stateful stand-in for the Fastly API and its realtime origin: a real HTTP server on loopback.

It serves from a thread of its own, so sync and async tests use it alike. The `fastly` fixture gives a fresh one, and
`python -m tests.support.fastly` runs one as a process. It needs only aiohttp and fastlymcpd's catalog.

    with StandIn() as fastly:          # fastly.url serves for both --api-url and --realtime-url

Accounts. Without a customer, `add_token` and `add_service` use `fastly.customer`.

    token = fastly.add_token()         # .secret goes in Fastly-Key; also .id, .user_id, .customer.id
    other = fastly.add_token(fastly.add_customer(), scope="global:read", expires_at=time.time() + 60)
    fastly.add_token(automation=True)  # has no user; shows_customer=False keeps customer_id out of /tokens/self
    token.revoke()

State, to seed and to check.

    service = fastly.add_service("shop", versions=3)   # the last is active and locked, with a backend and a domain
    draft = service.clone(3)
    draft.add("backend", name="b", address="b.example.com")
    draft.add_logging("s3")                            # returns the endpoint, with random credentials
    service.version(4).resources["backend"]["b"], service.active.number, service.items[dictionary_id]
    fastly.customer.purges, .kv_stores[id].values, .secret_stores[id].values, .private_keys, .operations
    fastly.customer.add("/ngwaf/v1/workspaces", name="w")   # any other record; they are in .records[path][id]
    service.staged, .snippets[id], .products[name], fastly.customer.config_items[store_id]
    service.validation_errors = ["Syntax error"]       # validation and activation now fail for this service

Comparing accounts. Snapshots hold no dates or ids, so two accounts that were built alike are equal.

    snapshot(fastly.customer)                          # everything, with drafts and purges
    live_snapshot(fastly.customer)                     # without drafts, version numbers and purges
    twin = copy.deepcopy(fastly.customer)              # a second account with the same ids; add_token(twin) reaches it

What it was sent.

    fastly.requests                                    # every Request, in order of arrival
    fastly.received("POST", "/service/*/purge/*")      # those that match; paths are globs over the raw path
    fastly.wait_for("PUT", "*/clone", count=2)         # blocks; `await fastly.until(...)` does not

Scripted answers and faults. The first live script that matches takes the request, before its token is checked.

    fastly.script(Reply(503, {"msg": "down"}), "GET", "/service", times=2)     # once by default
    fastly.script(Reply(200, b"...", {"Content-Type": "text/plain"}, gzip=True), path="/any", times=ALWAYS)
    stall = fastly.script(Stall(), "POST")             # until stall.release(); or Stall(seconds=0.2)
    fastly.script(Reset(applied=True), "POST", token=token)
    fastly.script(Truncate()), fastly.script(redirect(url)), fastly.script(rate_limited(retry_after=1))
    fastly.script(Mix(seed=1, rate=0.2), times=ALWAYS)
    fastly.clear_scripts()
    fastly.latency = 0.05                              # delays every answer; or a function of the Request

Every operation of the catalog is served: by a `@route` function where one fits, and otherwise by records.py, with the
shapes of kinds.py and facts.py and the refusals of rules.py. Any other path gets Fastly's HTML 404.
"""

from .facts import LOGGING_CREDENTIALS
from .faults import ALWAYS, Mix, Reset, Stall, Truncate, rate_limited, redirect
from .server import StandIn
from .snapshots import live_snapshot, snapshot
from .state import Customer, Purge, Service, Token, Version
from .wire import Reply, Request, random_text

__all__ = [
    "ALWAYS",
    "LOGGING_CREDENTIALS",
    "Customer",
    "Mix",
    "Purge",
    "Reply",
    "Request",
    "Reset",
    "Service",
    "Stall",
    "StandIn",
    "Token",
    "Truncate",
    "Version",
    "live_snapshot",
    "random_text",
    "rate_limited",
    "redirect",
    "snapshot",
]
