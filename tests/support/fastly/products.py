"""The switches that enable a product on a service, and each product's configuration."""

from .kinds import match
from .routing import route
from .wire import Refusal, Reply, no_route

ACCOUNT_PRODUCT = "/enabled-products/v1/{product}"
PRODUCT = ACCOUNT_PRODUCT + "/services"
CONFIGURATIONS = {
    "bot_management": {"contentguard": "off"},
    "ddos_protection": {"mode": "log"},
    "ngwaf": {"workspace_id": None, "traffic_ramp": "100"},
}


def _require_known(call):
    if not match(call.request.verb, call.request.path):
        raise no_route()


def _show(call, product, service):
    _require_known(call)
    if product not in service.products:
        raise Refusal(400, {"type": "", "title": "no product on service", "status": 400, "errors": None, "detail": ""})
    return {
        "product": {"id": product, "object": "product"},
        "service": {"id": service.id, "object": "service"},
        "_links": {"self": call.request.path},
    }


def _configure(call, configuration):
    configuration |= {name: str(value) for name, value in call.fields.items() if name in configuration}


@route("GET", PRODUCT)
def list_enabled_services(call, product):
    _require_known(call)
    return {
        "product": {"id": product, "object": "product"},
        "customer": {"id": call.customer.id, "object": "customer"},
        "services": [service.id for service in call.customer.services.values() if product in service.products],
        "_links": {"self": call.request.path},
    }


@route("GET", PRODUCT + "/{service}")
def get_product(call, product, service):
    return _show(call, product, service)


@route("PUT", PRODUCT + "/{service}")
def enable_product(call, product, service):
    _require_known(call)
    _configure(call, service.products.setdefault(product, dict(CONFIGURATIONS.get(product, {}))))
    return _show(call, product, service)


@route("DELETE", PRODUCT + "/{service}")
def disable_product(call, product, service):
    _require_known(call)
    service.products.pop(product, None)
    return Reply(204)


@route("GET", PRODUCT + "/{service}/configuration")
@route("PATCH", PRODUCT + "/{service}/configuration")
def serve_configuration(call, product, service):
    shown = _show(call, product, service)
    _configure(call, service.products[product])
    return shown | {"configuration": dict(service.products[product])}


@route("GET", ACCOUNT_PRODUCT)
@route("PUT", ACCOUNT_PRODUCT)
@route("DELETE", ACCOUNT_PRODUCT)
def serve_account_product(call, product):
    _require_known(call)
    enabled = call.customer.records["/enabled-products"]
    if call.request.verb == "DELETE":
        enabled.pop(product, None)
        return Reply(204)
    if call.request.verb == "PUT":
        enabled[product] = {"product": product}
    if product not in enabled:
        raise Refusal(400, {"type": "", "title": "no product on customer", "status": 400, "errors": None, "detail": ""})
    return {
        "product": {"id": product, "object": "product"},
        "customer": {"id": call.customer.id, "object": "customer"},
        "_links": {"self": call.request.path},
    }
