"""What the scripted models say. Each tool call is made from the replies so far, as the library passed them on."""

import os

from jsonschema import validate

URL = os.environ["MCP_URL"]
HEADERS = {"Fastly-Key": os.environ["FASTLY_API_TOKEN"], "Fastly-MCP-Max-Result-Bytes": "40000"}
TASK = "Add the backend images.example.com to the service shop."

FIND = 'return (await serviceApi.listServices()).find((service) => service.name === "shop")'
CHANGE = """\
const s = { service_id: inputs.id };
const draft = await versionApi.cloneServiceVersion({ ...s, version_id: inputs.version });
const v = { ...s, version_id: draft.number };
await backendApi.%s({ ...v, name: "images", address: "images.example.com" });
await versionApi.activateServiceVersion(v);"""


def next_call(replies, schemas):
    """A tool and its arguments, or None at the end. Like a real model, it keeps to the schemas that it was shown."""
    if call := _choose(replies):
        tool, arguments = call
        validate(arguments, schemas[tool])
    return call


def _choose(replies):
    match replies:
        case []:
            return "search", {"query": "create a backend"}
        case [found]:
            return "inspect", {"method": found["matches"][0]["method"]}
        case [_, _]:
            return "execute_read_only", {"code": FIND}
        case [_, inspected, read]:
            inputs = {name: read["result"][name] for name in ("id", "version")}
            return "plan", {"code": CHANGE % inspected["method"], "inputs": inputs, "reason": TASK}
        case [_, _, _, planned]:
            return "apply", {"change": planned["change"], "summary": planned["summary"]}
    return None
