"""The catalog's operations by name, and options to call them with."""

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Encoding, Location

CATALOG = load_catalog()
CALLABLE = [each for each in CATALOG.operations if not each.unavailable]
AWKWARD = "a b/c&d=e+f%20g?h#i'j(k)*!~é😀"


def operation(name):
    """By `Class.method`, or by the method alone where only one class has it."""
    [found] = [each for each in CATALOG.operations if name in (each.name, each.method)]
    return found


def params_in(*locations):
    return [(each, param) for each in CALLABLE for param in each.params if param.location in locations]


def sample_value(param):
    """Each option gets a value of its own, so that two that are swapped are noticed."""
    if param.allowed_values:
        return list(param.allowed_values[:2]) if param.type.startswith("[") else param.allowed_values[0]
    if param.encoding is Encoding.KV_BATCH:
        return [{"key": AWKWARD, "text": AWKWARD}]
    if param.location is Location.BODY and param.type != "String":
        return {"data": {"text": AWKWARD, "nothing": None, "list": [1, 2.5, True]}}
    if param.location is Location.HEADER and param.type != "Number":
        return f"{param.name} a&b"
    if param.encoding in (Encoding.KEY, Encoding.URL):
        return "www.example.com/a//b"
    if param.encoding is Encoding.PRESENCE:
        return 1
    if param.type.startswith("["):
        return [f"{param.name} &", "b"]
    values = {
        "String": f"{param.name} {AWKWARD}",
        "Number": sum(param.name.encode()),
        "Boolean": True,
        "Date": "2030-01-02T03:04:05.000Z",
    }
    return values.get(param.type, {"status": 429})


def required_options(operation):
    return {param.name: sample_value(param) for param in _params(operation) if param.required}


def all_options(operation):
    return {param.name: sample_value(param) for param in _params(operation)}


def _params(operation):
    return operation.cases[0].params if operation.cases else operation.params
