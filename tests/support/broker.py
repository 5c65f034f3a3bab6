"""A real broker in front of the stand-in, called the way a child calls it."""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import pytest

from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Encoding, Location
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.shield.fields import FieldCipher
from tests.support.calls import ample_resources, make_caller

AMPLE_SECONDS = 120


def placeholders(operation):
    """Options with which the operation can be sent."""

    def value(param):
        if param.encoding is Encoding.KV_BATCH:
            return [{"key": "x", "text": "x"}]
        if param.location is Location.BODY:
            return "x" if "octet" in operation.content_type else {}
        return next(iter(param.allowed_values), 1 if param.type == "Number" else "x")

    required = {param.name: value(param) for param in operation.params if param.required}
    return required | ({"service_id": "x", "granularity": "day"} if operation.cases else {})


class Run:
    """One execution's Session. Names are "Class.method", and options are keywords."""

    def __init__(self, session):
        self.session = session

    async def answer(self, name, /, **options):
        return await self.session.call(*name.split("."), json.dumps(options).encode())

    async def call(self, name, /, **options):
        answer = await self.answer(name, **options)
        return {"json": json.loads, "text": bytes.decode, "bytes": bytes}[answer.type](answer.data)

    async def failure(self, name, /, **options):
        with pytest.raises(CallError) as raised:
            await self.answer(name, **options)
        return raised.value

    def start(self, name, /, **options):
        return asyncio.create_task(self.call(name, **options))

    async def page(self, name, /, **options):
        api_class, method = name.split(".")
        return await self.call("fastly.page", **{"class": api_class, "method": method, "options": options})

    async def paginate(self, name, /, **options):
        items = []
        while options is not None:
            page = await self.page(name, **options)
            items += page["items"]
            options = page["next"]
        return items

    @property
    def writes(self):
        return [(write.call, write.status) for write in self.session.writes]


class Brokers:
    """`async with Brokers(...)`; closes all that it made. `token` is the caller's unless another is given."""

    def __init__(self, fastly, audit):
        self.token = fastly.add_token()
        self.controls = Controls(Path(os.environ["STATE_DIRECTORY"]))
        self._url, self._audit = fastly.url, audit
        self._stack = contextlib.AsyncExitStack()
        self.resources = self._stack.enter_context(contextlib.closing(ample_resources()))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def broker(self, *, log=None, api=(), **sections):
        api = {"url": self._url, "realtime_url": self._url, **dict(api)}
        settings = Settings.model_validate({"api": api, **sections})
        client = await self._stack.enter_async_context(FastlyClient(settings.api))
        return Broker(
            settings,
            load_catalog(),
            Policy(settings.policy, load_catalog()),
            client,
            log or self._audit,
            self.resources,
            self.controls,
        )

    def session(self, broker, token=None, /, *, seconds=AMPLE_SECONDS, seal=True, **caller):
        token = token or self.token
        known = {
            "token": token.secret,
            "token_id": token.id,
            "user_id": token.user_id,
            "customer_id": token.customer.id,
        }
        session = broker.session(
            broker.link(make_caller("request-1", **known | caller), Deadline(seconds)),
            fields=FieldCipher.for_token(token.secret) if seal else None,
        )
        self._stack.push_async_callback(session.close)
        return Run(session)

    async def run(self, **settings):
        return self.session(await self.broker(**settings))
