"""The stand-in itself: its thread, its record of requests and its scripts."""

import asyncio
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

from aiohttp import web

from .exchange import Exchange
from .faults import POLL_SECONDS
from .kinds import operations
from .state import Customer, Token
from .wire import Request, random_text

MAX_REQUEST_BYTES = 64 * 2**20
MAX_LINE_BYTES = 2**20
BACKLOG = 1024


@dataclass
class _Script:
    action: object
    wanted: tuple
    times: float


class StandIn:
    """With `ssl`, a server's SSLContext, it speaks HTTPS. Without `record` it keeps no requests, for long runs."""

    def __init__(self, port=0, *, ssl=None, record=True):
        self.url = None
        self.customer = Customer("Example Inc")
        self.requests = []
        self.latency = 0  # seconds before each answer, or a function from the Request to them
        self._port, self._ssl, self._record = port, ssl, record
        self.tokens = {}  # by secret; each leads to its account
        self._scripts = []

    def __enter__(self):
        operations()  # reads the catalog now, so that the first request does not wait for it
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), name="stand-in", daemon=True)
        self._thread.start()
        self.url, self._stop = started.result()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        """Drops every connection and refuses new ones, as an outage would. The state stays."""
        if self._thread.is_alive():
            self._stop()
            self._thread.join()

    def add_customer(self, name=None):
        return Customer(name or f"Customer {random_text(6)}")

    def add_token(self, customer=None, *, automation=False, **fields):
        """`fields` are those of Token: scope, services, expires_at, shows_customer, writes_left, user_id, ..."""
        token = Token(customer or self.customer, **{"user_id": None if automation else random_text()} | fields)
        self.tokens[token.secret] = token
        return token

    def add_service(self, name=None, customer=None, *, versions=1, active=True):
        """The last version has a domain and the backend "origin", and is a draft unless `active`."""
        customer = customer or self.customer
        service = customer.create_service(name or f"service-{len(customer.services) + 1}")
        for _ in range(versions - 1):
            service.versions[-1].locked = True
            service.add_version()
        service.versions[-1].add("domain", name=f"{service.name}.example.com")
        service.versions[-1].add("backend", name="origin", address="origin.example.com", port=443, use_ssl=True)
        if active:
            service.activate(versions)
        return service

    def script(self, action, verb=None, path=None, *, token=None, times=1):
        self._scripts.append(_Script(action, (verb, path, token), times))
        return action

    def clear_scripts(self):
        self._scripts = []

    def received(self, verb=None, path=None, *, token=None):
        return [request for request in self.requests if request.matches(verb, path, token)]

    def wait_for(self, verb=None, path=None, *, token=None, count=1, timeout=30):
        """Returns the matching requests once `count` of them have arrived, answered or not."""
        end = time.monotonic() + timeout
        while len(found := self.received(verb, path, token=token)) < count:
            if time.monotonic() > end:
                seen = [f"{request.verb} {request.target}" for request in self.requests[-20:]]
                raise TimeoutError(f"{len(found)} of {count} requests for {verb} {path} arrived; the last were {seen}")
            time.sleep(POLL_SECONDS)
        return found

    async def until(self, *wanted, **options):
        return await asyncio.to_thread(self.wait_for, *wanted, **options)

    async def _serve(self, started):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle, access_log=None, max_line_size=MAX_LINE_BYTES, max_field_size=MAX_LINE_BYTES)
        try:
            listener = await loop.create_server(server, "127.0.0.1", self._port, ssl=self._ssl, backlog=BACKLOG)
        except OSError as error:
            started.set_exception(error)
            return
        url = f"{'https' if self._ssl else 'http'}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        started.set_result((url, lambda: loop.call_soon_threadsafe(stopping.set)))
        await stopping.wait()
        listener.close()
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0)  # lets the sockets close; asyncio.run then cancels the stalled requests

    async def _handle(self, connection):
        peer = connection.transport.get_extra_info("peername") if connection.transport else None
        try:
            body = await connection.clone(client_max_size=MAX_REQUEST_BYTES).read()
        except ConnectionError:
            return web.Response(status=400)
        request = Request(connection.method, connection.raw_path, connection.headers, body, peer[1] if peer else 0)
        exchange = Exchange(connection, request, self.tokens)
        # The script is taken before the request shows, so that a test that has seen it can script the next.
        action = self._take_script(request) or exchange.apply()
        if self._record:
            self.requests.append(request)
        if seconds := self.latency(request) if callable(self.latency) else self.latency:
            await asyncio.sleep(seconds)
        return await action.act(exchange)

    def _take_script(self, request):
        for script in self._scripts:
            if script.times > 0 and request.matches(*script.wanted):
                script.times -= 1
                return script.action
        return None
