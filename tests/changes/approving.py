"""What the end-to-end tests of approval share."""

import json
from dataclasses import dataclass, replace

from tests.support.fastly import StandIn

# Only these accounts need approval, so one server shows each protection on and off.
GUARDED, LIMITED = "guarded", "limited"
POLICY = f"""
[[policy.rules]]
customers = ["{GUARDED}"]
approve = ["live"]
[[policy.rules]]
customers = ["{LIMITED}"]
approve_above_services = 2
"""


@dataclass
class Shop:
    """A user of an account, and a service there whose version 1 is active and whose version 2 is a draft."""

    api: StandIn
    token: object
    service: object

    @classmethod
    def open(cls, api, customer_id=GUARDED):
        token = api.add_token(replace(api.add_customer(), id=customer_id))
        service = api.add_service("shop", token.customer)
        service.clone(1).add("backend", name="images", address="images.example.com")
        return cls(api, token, service)

    def colleague(self, **fields):
        return self.api.add_token(self.token.customer, **fields)

    @property
    def version(self):
        return json.dumps({"service_id": self.service.id, "version_id": 2})

    @property
    def activate(self):
        return f"await versionApi.activateServiceVersion({self.version})"

    @property
    def is_live(self):
        return self.service.active.number == 2

    def plan(self, server, code=None):
        """Gives the arguments for `apply`."""
        return to_apply(server.call(self.token, "plan", code=code or self.activate).data)

    def apply(self, server, planned, token=None, **options):
        return server.call(token or self.token, "apply", **planned | options).data


def to_apply(plan):
    assert "summary" in plan, plan
    return {"change": plan["change"], "summary": plan["summary"]}
