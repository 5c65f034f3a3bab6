"""What the scripted models say. Each tool call is made from the replies so far, as the library passed them on."""

import os

URL = os.environ["MCP_URL"]
HEADERS = {"Fastly-Key": os.environ["FASTLY_API_TOKEN"], "Fastly-MCP-Max-Result-Bytes": "40000"}
TASK = "Add the backend images.example.com to the service shop."

FIND = 'return (await serviceApi.listServices()).find((service) => service.name === "shop")'
CHANGE = """\
const s = { service_id: "%(id)s" };
const draft = await versionApi.cloneServiceVersion({ ...s, version_id: %(version)d });
const v = { ...s, version_id: draft.number };
await backendApi.%(method)s({ ...v, name: "images", address: "images.example.com" });
await versionApi.activateServiceVersion(v);"""


def next_call(replies):
    """A tool and its arguments, or None when the task is done."""
    match replies:
        case []:
            return "search", {"query": "create a backend"}
        case [found]:
            return "inspect", {"method": found["matches"][0]["method"]}
        case [_, _]:
            return "execute_read_only", {"code": FIND}
        case [_, inspected, read]:
            return "plan", {"code": CHANGE % (read["result"] | {"method": inspected["method"]}), "reason": TASK}
        case [_, _, _, planned]:
            return "apply", {"change": planned["change"], "summary": planned["summary"]}
    return None
