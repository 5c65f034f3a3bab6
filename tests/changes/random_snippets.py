"""Seeded random snippets that change every area of one small account.

A move is one line of JavaScript. `$key` draws from three names, of which the account starts with two, so moves often
meet each other's targets, and often fail. Each move's error is caught, and the snippet returns how each one ended.
"""

import json
import random
import re
from dataclasses import dataclass

from tests.support.fastly import random_text

PRELUDE = """
const seen = {};
const attempt = async (n, move) => {
  try { seen[n] = (await move()) ?? "ok"; } catch (error) { seen[n] = error.status ?? error.message; }
};
const running = async (service_id, name) =>
  (await serviceApi.getService({service_id})).environments.find((each) => each.name === name)?.active_version;
const clone = async (service_id) => {
  const {active_version} = await serviceApi.getServiceDetail({service_id});
  const draft = await versionApi.cloneServiceVersion({service_id, version_id: active_version?.number ?? 3});
  return {service_id, version_id: draft.number};
};
const dict = {service_id: ids.shop, dictionary_id: ids.dictionary}, acl = {service_id: ids.shop, acl_id: ids.acl};
const kv = {store_id: ids.kv}, config = {config_store_id: ids.config}, waf = {workspace_id: ids.workspace};
const shop = {service_id: ids.shop};
"""


def lines(text):
    """A line that is indented further goes on with the one before it."""
    return re.sub(r"\n {6,}", " ", text).strip().split("\n    ")


# Edits of the version `v`.
EDITS = {
    "versioned": lines("""
    await backendApi.createBackend({...v, name: $key, address: "h$n.example.com", port: $n});
    await backendApi.updateBackend({...v, backend_name: $key, port: $n, override_host: "h$n.example.com"});
    await backendApi.updateBackend({...v, backend_name: $key, name: $key});
    await backendApi.updateBackend({...v, backend_name: $key, address: "192.0.2.$n", ssl_check_cert: false});
    await backendApi.deleteBackend({...v, backend_name: $key});
    const name = $key, {port} = await backendApi.getBackend({...v, backend_name: name});
      await backendApi.deleteBackend({...v, backend_name: name});
      await backendApi.createBackend({...v, name, address: "again.example.com", port: port + 1}); return port;
    for (const {name, weight} of await backendApi.listBackends(v))
      await backendApi.updateBackend({...v, backend_name: name, weight: weight - 1});
    await Promise.all([1, 2].map((n) => domainApi.createDomain({...v, name: `d${n}-$n.example.com`})));
    await conditionApi.createCondition({...v, name: $key, type: "REQUEST", statement: $text, priority: "$n"});
    await conditionApi.updateCondition({...v, condition_name: $key, statement: $text, comment: $text});
    await conditionApi.deleteCondition({...v, condition_name: $key});
    const now = await settingsApi.getServiceSettings(v);
      await settingsApi.updateServiceSettings({...v, general_default_ttl: now["general.default_ttl"] + $n});
    const name = $key; await vclApi.createCustomVcl({...v, name, content: $text});
    const vcl_name = $key, {content} = await vclApi.getCustomVcl({...v, vcl_name});
      await vclApi.updateCustomVcl({...v, vcl_name, content: content + $text});
    await directorBackendApi.createDirectorBackend({...v, director_name: "pool", backend_name: "origin"});
    await directorBackendApi.deleteDirectorBackend({...v, director_name: "pool", backend_name: "origin"});
    const {id} = await dictionaryApi.createDictionary({...v, name: "d$n"});
      await dictionaryItemApi.createDictionaryItem(
      {service_id: v.service_id, dictionary_id: id, item_key: $key, item_value: $text});
    const {id} = await aclApi.createAcl({...v, name: "acl$n"});
      await aclEntryApi.createAclEntry({service_id: v.service_id, acl_id: id, acl_entry: {ip: "192.0.2.$n"}});
    const {id} = await snippetApi.createSnippet({...v, name: "s$n", type: "recv", dynamic: "1", content: $text});
      await snippetApi.updateSnippetDynamic({service_id: v.service_id, id, content: $text});
    const n = $serial, {id} = n % 5 ? {id: ids.config} : await configStoreApi.createConfigStore({name: `linked${n}`});
      await resourceApi.createResource({...v, name: "link$serial", resource_id: id});
    """),
    "logging": lines("""
    await loggingS3Api.createLogAwsS3({...v, name: $key, bucket_name: "b$n", access_key: $secret, secret_key: $secret});
    await loggingS3Api.updateLogAwsS3({...v, logging_s3_name: $key, secret_key: $secret, period: $n});
    await loggingS3Api.updateLogAwsS3({...v, logging_s3_name: $key, compression_codec: "gzip"});
    await loggingS3Api.updateLogAwsS3({...v, logging_s3_name: $key, gzip_level: 5});
    await loggingS3Api.updateLogAwsS3({...v, logging_s3_name: $key, name: $key});
    await loggingS3Api.deleteLogAwsS3({...v, logging_s3_name: $key});
    const {access_key, secret_key} = await loggingS3Api.getLogAwsS3({...v, logging_s3_name: $key});
      await loggingS3Api.createLogAwsS3({...v, name: $key, bucket_name: "copy", access_key, secret_key});
    """),
}

# What is done with a service `id`. `$edits` are some of the above.
RELEASES = {
    "deploy": lines("""
    const v = await clone(id); $edits await versionApi.activateServiceVersion(v);
    const v = await clone(id); $edits await versionApi.validateServiceVersion(v);
      await versionApi.activateServiceVersion(v);
    const v = await clone(id); $edits
    const v = {service_id: id, version_id: 4}; $edits await versionApi.activateServiceVersion(v);
    const {number} = await versionApi.cloneServiceVersion({service_id: id, version_id: 4});
      const v = {service_id: id, version_id: number}; $edits await versionApi.activateServiceVersion(v);
    await versionApi.activateServiceVersion({service_id: id, version_id: 3});
    await versionApi.deactivateServiceVersion({service_id: id, version_id: await running(id, "production") ?? 3});
    await serviceApi.updateService({service_id: id, comment: (await serviceApi.getService({service_id: id})).comment
      + $text});
    """),
    "staging": lines("""
    const v = await clone(id); $edits
      await versionApi.activateServiceVersionEnvironment({...v, environment_name: "staging"}); $edits
    const v = {service_id: id, version_id: await running(id, "staging") ?? 4}; $edits
    const v = {service_id: id, version_id: await running(id, "staging") ?? 4}; $edits $edits
    await versionApi.activateServiceVersion({service_id: id, version_id: await running(id, "staging") ?? 4});
    await versionApi.deactivateServiceVersionEnvironment(
      {service_id: id, version_id: await running(id, "staging") ?? 4, environment_name: "staging"});
    """),
}

# The moves of two areas touch nothing in common, so they can run in parallel.
MOVES = {
    "dictionaries": lines("""
    await dictionaryItemApi.createDictionaryItem({...dict, item_key: $key, item_value: $text});
    await dictionaryItemApi.upsertDictionaryItem({...dict, dictionary_item_key: $key, item_value: $text});
    await dictionaryItemApi.deleteDictionaryItem({...dict, dictionary_item_key: $key});
    const item = {...dict, dictionary_item_key: $key}, {item_value} = await dictionaryItemApi.getDictionaryItem(item);
      await dictionaryItemApi.updateDictionaryItem({...item, item_value: item_value + $text}); return item_value;
    await Promise.all(["a", "c", $text + "k"].map((dictionary_item_key) =>
      dictionaryItemApi.upsertDictionaryItem({...dict, dictionary_item_key, item_value: $text})));
    await dictionaryItemApi.bulkUpdateDictionaryItem({...dict, bulk_update_dictionary_list_request: {items: $items}});
    await fastly.request({method: "PUT", path: `/service/${ids.shop}/dictionary/${ids.dictionary}/item/` + $key,
      body: {item_value: $text}});
    """),
    "acls": lines("""
    await aclEntryApi.createAclEntry({...acl, acl_entry: {ip: "10.0.0.$serial", comment: $text}});
    await aclEntryApi.updateAclEntry({...acl, acl_entry_id: ids.entries[$old], acl_entry: {negated: 1, subnet: 32}});
    await aclEntryApi.deleteAclEntry({...acl, acl_entry_id: ids.entries[$old]});
    const entry = {...acl, acl_entry_id: ids.entries[$old]}, {ip, comment} = await aclEntryApi.getAclEntry(entry);
      await aclEntryApi.deleteAclEntry(entry);
      await aclEntryApi.createAclEntry({...acl, acl_entry: {ip, comment: comment + $text}});
    const {id} = await aclEntryApi.createAclEntry({...acl, acl_entry: {ip: "10.1.0.$serial"}});
      await aclEntryApi.updateAclEntry({...acl, acl_entry_id: id, acl_entry: {comment: $text}});
    const {id} = await aclEntryApi.createAclEntry({...acl, acl_entry: {ip: "10.2.0.$serial"}});
      await aclEntryApi.deleteAclEntry({...acl, acl_entry_id: id});
    await aclEntryApi.bulkUpdateAclEntries({...acl, bulk_update_acl_entries_request: {entries: [
      {op: "create", ip: "10.3.0.$serial", subnet: 32}, {op: "update", id: ids.entries[$old], comment: $text}]}});
    await aclEntryApi.bulkUpdateAclEntries({...acl, bulk_update_acl_entries_request: {entries: [
      {op: "delete", id: ids.entries[$old]}]}});
    """),
    "dynamic snippets": lines("""
    await snippetApi.updateSnippetDynamic({...shop, id: ids.snippet, content: $text});
    const {content} = await snippetApi.getSnippetDynamic({...shop, id: ids.snippet});
      await snippetApi.updateSnippetDynamic({...shop, id: ids.snippet, content: content + $text}); return content;
    """),
    "kv": lines("""
    await kvStoreItemApi.kvStoreUpsertItem({...kv, key: $key, body: $text});
    await kvStoreItemApi.kvStoreUpsertItem({...kv, key: $key, body: $text, metadata: "m$n"});
    await kvStoreItemApi.kvStoreUpsertItem({...kv, key: $key, body: $text, add: true});
    await kvStoreItemApi.kvStoreUpsertItem({...kv, key: $key, body: $text, append: true});
    await kvStoreItemApi.kvStoreDeleteItem({...kv, key: $key});
    const body = await kvStoreItemApi.kvStoreGetItem({...kv, key: $key});
      await kvStoreItemApi.kvStoreUpsertItem({...kv, key: "copies/" + $key, body}); return body;
    await kvStoreItemApi.kvStoreUpsertBatch({...kv, items: [{key: $key, value: $text}, {key: "k$n", value: $text}]});
    await kvStoreApi.kvStorePut({...kv, kv_store_request_create_or_update: {name: "kv$serial"}});
    const {id} = await kvStoreApi.kvStoreCreate({kv_store_request_create_or_update: {name: "kv$serial"}});
      await kvStoreItemApi.kvStoreUpsertItem({store_id: id, key: $key, body: $text});
    """),
    "config stores": lines("""
    await configStoreItemApi.createConfigStoreItem({...config, item_key: $key, item_value: $text});
    await configStoreItemApi.upsertConfigStoreItem({...config, config_store_item_key: $key, item_value: $text});
    await configStoreItemApi.deleteConfigStoreItem({...config, config_store_item_key: $key});
    const item = {...config, config_store_item_key: $key};
      const {item_value} = await configStoreItemApi.getConfigStoreItem(item);
      await configStoreItemApi.updateConfigStoreItem({...item, item_value: item_value + $text}); return item_value;
    await configStoreItemApi.bulkUpdateConfigStoreItem(
      {...config, bulk_update_config_store_list_request: {items: $items}});
    await configStoreApi.updateConfigStore({...config, name: "config$serial"});
    const {id} = await configStoreApi.createConfigStore({name: "config$serial"});
      await configStoreItemApi.bulkUpdateConfigStoreItem(
      {config_store_id: id, bulk_update_config_store_list_request: {items: $items}});
      await configStoreItemApi.upsertConfigStoreItem({...config, config_store_item_key: "next", item_value: id});
    """),
    "secret stores": lines("""
    await secretStoreItemApi.createSecret({store_id: ids.secrets, secret: {name: $key, secret: btoa($secret)}});
    await secretStoreItemApi.recreateSecret({store_id: ids.secrets, secret: {name: $key, secret: btoa($secret)}});
    await secretStoreItemApi.deleteSecret({store_id: ids.secrets, secret_name: $key});
    const {id} = await secretStoreApi.createSecretStore({secret_store: {name: "secrets$serial"}});
      await secretStoreItemApi.createSecret({store_id: id, secret: {name: $key, secret: btoa($secret)}});
    """),
    "products": lines("""
    await productWebsocketsApi.enableProductWebsockets(shop);
    await productWebsocketsApi.disableProductWebsockets(shop);
    await productWebsocketsApi.getProductWebsockets(shop); await productFanoutApi.enableProductFanout(shop);
    await productDdosProtectionApi.enableProductDdosProtection(shop);
    await productDdosProtectionApi.disableProductDdosProtection(shop);
    await productDdosProtectionApi.setProductDdosProtectionConfiguration(
      {...shop, ddos_protection_request_update_configuration: {mode: "block"}});
    await productNgwafApi.enableProductNgwaf({...shop, ngwaf_request_enable: {...waf, traffic_ramp: "$n"}});
    """),
    "waf": lines("""
    await ngwafWorkspacesApi.updateWorkspace({...waf, workspace: {mode: "block", description: $text}});
    const list = {...waf, list_id: ids.list}, {entries} = await ngwafListsApi.getWorkspaceList(list);
      await ngwafListsApi.updateWorkspaceList({...list, list: {entries: [...entries, "192.0.2.$n"]}}); return entries;
    await ngwafListsApi.deleteWorkspaceList({...waf, list_id: ids.list});
    await ngwafRulesApi.updateWorkspaceRule({...waf, rule_id: ids.rule, rule: {enabled: false, description: $text}});
    await ngwafRulesApi.deleteWorkspaceRule({...waf, rule_id: ids.rule});
    const {id} = await ngwafWorkspacesApi.createWorkspace({workspace: {name: "w$serial", mode: "log"}});
      await ngwafRulesApi.createWorkspaceRule({workspace_id: id, rule: {type: "request", description: $text}});
    const {id} = await ngwafSignalsApi.createWorkspaceSignal({...waf, signal: {name: "signal$serial"}});
      await ngwafSignalsApi.updateWorkspaceSignal({...waf, signal_id: id, signal: {description: $text}});
    """),
    "dns": lines("""
    await dnsZonesApi.updateDnsZone({zone_id: ids.zone, zone: {description: $text}});
    await dnsZonesApi.deleteDnsZone({zone_id: ids.zone});
    const {id} = await dnsZonesApi.createDnsZone({zone: {name: "z$serial.example.com", type: "secondary"}});
      await dnsZonesApi.updateDnsZone({zone_id: id, zone: {description: $text}});
    const {id} = await dmDomainsApi.createDmDomain({request_body_for_create: {fqdn: "d$serial.example.com"}});
      await dmDomainsApi.updateDmDomain({domain_id: id, request_body_for_update: shop});
    """),
    "tls": lines("""
    const {data} = await tlsConfigurationsApi.getTlsConfig({tls_configuration_id: ids.tls});
      await tlsConfigurationsApi.updateTlsConfig({tls_configuration_id: data.id, tls_configuration:
      {data: {type: "tls_configuration", attributes: {name: data.attributes.name + $text}}}});
    const {data} = await tlsCertificatesApi.createTlsCert({tls_certificate:
      {data: {type: "tls_certificate", attributes: {name: "cert$serial", cert_blob: $text}}}});
      await tlsActivationsApi.createTlsActivation({tls_activation: {data: {type: "tls_activation",
      relationships: {tls_certificate: {data: {type: "tls_certificate", id: data.id}}}}}});
    """),
    "alerts": lines("""
    const {name, description} = await alertsApi.getAlertDefinition({definition_id: ids.alert});
      await alertsApi.updateAlertDefinition({definition_id: ids.alert, definition: {name, description: description
      + $text, metric: "status_5xx", evaluation_strategy: {type: "above_threshold", period: "5m", threshold: $n}}});
    await alertsApi.deleteAlertDefinition({definition_id: ids.alert});
    await alertsApi.createAlertDefinition({definition: {...shop, name: $text, source: "stats", metric: "status_4xx"}});
    """),
    "raw": lines("""
    const {id} = await fastly.request({method: "POST", path: "/observability/dashboards", body: {name: $text}});
      await fastly.request({method: "PATCH", path: `/observability/dashboards/${id}`, body: {description: $text}});
    const path = `/observability/dashboards/${ids.dashboard}`, {name} = await fastly.request({method: "GET", path});
      await fastly.request({method: "PATCH", path, body: {name: name + $text}}); return name;
    await fastly.request({method: "DELETE", path: `/observability/dashboards/${ids.dashboard}`});
    """),
    "purges": lines("""
    await purgeApi.purgeTag({...shop, surrogate_key: "k$n"});
    await purgeApi.purgeAll(shop);
    """),
    "new services": lines("""
    const {id} = await serviceApi.createService({name: "new$serial"}), v = {service_id: id, version_id: 1};
      await domainApi.createDomain({...v, name: "new$serial.example.com"});
      await backendApi.createBackend({...v, name: "origin", address: "origin.example.com"});
      await versionApi.activateServiceVersion(v);
    """),
}
SERVICES = ("shop", "blog")
TEXTS = ("x", "two words", "0", "a&b=c+d%20", 'line\n"quoted" \\', "é漢😀", '{"json": 1}')


def fill_account(fastly, customer):
    """Gives the ids that snippets use. Version 3 of each service is active. Version 4 is a draft, or is staged."""
    shop, blog = (fastly.add_service(name, customer, versions=3) for name in SERVICES)
    for version in (shop.active, blog.active):
        version.add("director", name="pool")
        for name in "ab":
            version.add("backend", name=name, address=f"{name}.example.com", hostname=f"{name}.example.com")
            version.add("condition", name=name, type="REQUEST", statement="true")
            version.add("vcl", name=name, content=f"# {name}\n")
            version.add_logging("s3", name=name, bucket_name="logs")
    dictionary, acl = (shop.active.add(kind, name="edge")["id"] for kind in ("dictionary", "acl"))
    snippet = shop.active.add("snippet", name="edge", type="recv", dynamic="1")["id"]
    shop.snippets[snippet] = "# first\n"
    shop.clone(3).add("domain", name="draft.example.com")
    blog.stage(blog.clone(3).number)
    shop.products["websockets"] = {}

    def add(path, **fields):
        return customer.add(path, **fields)["id"]

    kv, secrets = customer.add_kv_store(), customer.add_secret_store()
    config, workspace = (
        add("/resources/stores/config", name="config"),
        add("/ngwaf/v1/workspaces", name="w", mode="log"),
    )
    for name in "ab":
        shop.items[dictionary][name] = customer.config_items[config][name] = f"old {name}"
        kv.put(name, b"old", metadata="first" if name == "a" else None)
        secrets.put(name, random_text().encode())
    entries = {name: add(f"/service/{shop.id}/acl/{acl}/entry", ip=f"192.0.2.{n}") for n, name in enumerate("ab")}
    strategy = {"type": "above_threshold", "period": "5m", "threshold": 1}
    ids = {"shop": shop.id, "blog": blog.id, "dictionary": dictionary, "acl": acl, "entries": entries}
    ids |= {"snippet": snippet, "kv": kv.id, "secrets": secrets.id, "config": config, "workspace": workspace}
    return ids | {
        "list": add(f"/ngwaf/v1/workspaces/{workspace}/lists", name="l", type="ip", entries=["192.0.2.1"]),
        "rule": add(f"/ngwaf/v1/workspaces/{workspace}/rules", type="request", enabled=True),
        "zone": add("/dns/v1/zones", name="example.com.", type="secondary"),
        "tls": add("/tls/configurations", name="default"),
        "alert": add("/alerts/definitions", name="5xx", source="stats", metric="errors", evaluation_strategy=strategy),
        "dashboard": add("/observability/dashboards", name="board"),
    }


@dataclass(frozen=True)
class Snippet:
    """The stages run in turn. The lanes of a stage run in parallel, and the moves of a lane in turn."""

    stages: list[list[list[str]]]

    def __str__(self):
        def stage(lanes):
            if len(lanes) == 1:
                return "\n".join(lanes[0])
            parallel = "".join("(async () => {\n" + "\n".join(lane) + "\n})(),\n" for lane in lanes)
            return f"await Promise.all([{parallel}]);"

        return "\n".join(map(stage, self.stages))

    def code(self, ids):
        return f"const ids = {json.dumps(ids)};{PRELUDE}{self}\nreturn seen;"


class _Writer:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._serial = 0
        self._area = list(MOVES)[seed % len(MOVES)]  # so that a few seeds cover them all

    def snippet(self):
        """Each has few areas, so that later stages come back to what earlier ones did."""
        pick = self._random
        areas = list(dict.fromkeys([self._area, pick.choice(SERVICES), *pick.sample([*MOVES, *SERVICES], 2)]))
        stages = [pick.sample(areas, size) for size in pick.sample((1, 1, 2, len(areas)), 4)]
        return Snippet([[[self._move(area) for _ in range(pick.randint(1, 3))] for area in lanes] for lanes in stages])

    def _move(self, area):
        if area in SERVICES:
            release = self._random.choice(self._random.choice(list(RELEASES.values())))
            return self._attempt(f"const id = ids.{area}; {release}")
        return self._attempt(self._random.choice(MOVES[area]))

    def _attempt(self, move):
        self._serial += 1
        serial = self._serial
        body = re.sub(r"\$([a-z]+)", lambda found: self._value(found[1], serial), move)
        return f"await attempt({serial}, async () => {{ {body} }});"

    def _value(self, name, serial):
        pick = self._random
        match name:
            case "edits":
                kinds = pick.choices(list(EDITS.values()), [len(each) for each in EDITS.values()], k=pick.randint(1, 3))
                return " ".join(self._attempt(pick.choice(each)) for each in kinds)
            case "items":
                operations = ("upsert", "upsert", "upsert", "create", "update", "delete")
                items = [{"op": pick.choice(operations), "item_key": key} for key in pick.sample("abcd", 2)]
                return json.dumps([each | {"item_value": pick.choice(TEXTS)} for each in items])
            case "secret":
                return json.dumps(pick.randbytes(12).hex())
        choices = {"key": "aabc", "old": "ab", "text": TEXTS, "n": range(1, 100), "serial": [serial]}
        return json.dumps(pick.choice(choices[name]))


def random_snippet(seed):
    return _Writer(seed).snippet()
