"""Plans and applies through the in-process tools, and snippets that many tests plan."""

DEPLOY = """const deploy = async (service_id, name = "images") => {
  const {active_version} = await serviceApi.getServiceDetail({service_id});
  const draft = await versionApi.cloneServiceVersion({service_id, version_id: active_version.number});
  const v = {service_id, version_id: draft.number};
  await backendApi.createBackend({...v, name, address: "images.example.com"});
  await versionApi.activateServiceVersion(v);
};
"""


def deploy(*services):
    """Clones each service's active version, adds the backend `images` and activates it, all in parallel."""
    return f"{DEPLOY}await Promise.all({[service.id for service in services]}.map((id) => deploy(id)));"


async def plan(tools, code, caller=None, **arguments):
    planned = await tools.use("plan", caller, code=code, **arguments)
    assert "summary" in planned, planned
    return planned


async def apply(tools, planned, caller=None):
    return await tools.use("apply", caller, change=planned["change"], summary=planned["summary"])


def writes(fastly):
    return [(request.verb, request.path) for request in fastly.requests if request.verb != "GET"]
