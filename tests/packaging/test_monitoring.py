"""The alert rules under promtool, and the rules and the dashboard on a real Prometheus that scrapes a real server."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
import yaml

from tests.support.fastly import Reset, StandIn
from tests.support.server import Endpoint, Server, rpc
from tests.support.tracing import require
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

MONITORING = Path(__file__).parents[2] / "packaging/monitoring"
ALERTS = MONITORING / "alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]

# For each alert: a series, its values while all is well, and its values in trouble. A value lasts a minute.
STAYS, ONCE = "0x40", "0x20 1x20"
CASES = {
    "FastlymcpdDown": ("up{", "1x27 0 1x10", "1x20 0x20"),
    "FastlymcpdNotReady": ("fastlymcpd_ready{", "1x29 0 1x10", "1x20 0x20"),
    "FastlymcpdSandboxViolation": ("fastlymcpd_sandbox_violations_total{", "1x20 0x20", ONCE),
    "FastlymcpdWriteOutcomeUnknown": ('fastlymcpd_api_calls_total{kind="write",result="unknown",', "3x40", ONCE),
    "FastlymcpdAuditRecordsLost": ("fastlymcpd_audit_records_dropped{", STAYS, ONCE),
    "FastlymcpdReloadFailed": ("fastlymcpd_reloads_failed{", "0x28 1 1 0x10", ONCE),
    "FastlymcpdPoliciesDiffer": ('fastlymcpd_policy_info{sha256="new",', "_x25 1x15", "1x40"),
    "FastlymcpdFrozen": ("fastlymcpd_freezes{", "1x20 0x20", ONCE),
    "FastlymcpdFreezesNotShared": ("fastlymcpd_controls_in_sync{", "1x29 0 1x10", "1x20 0x20"),
    "FastlymcpdCallersTurnedAway": ('fastlymcpd_executions_total{outcome="queue_full",', STAYS, ONCE),
    "FastlymcpdInternalError": ("fastlymcpd_internal_errors_total{", STAYS, ONCE),
}
HEALTHY = {
    'fastlymcpd_policy_info{sha256="old",job="fastlymcpd",instance="b"}': "1x40",
    'fastlymcpd_api_calls_total{kind="read",result="unknown",job="fastlymcpd",instance="b"}': "0+1x40",
    'fastlymcpd_executions_total{outcome="error",job="fastlymcpd",instance="b"}': "0+1x40",
    'up{job="another",instance="b"}': STAYS,
}


def promtool(*arguments):
    done = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_alone_in_its_trouble_and_is_otherwise_silent(tmp_path):
    def case(name, series, values, firing):
        inputs = HEALTHY | {series + 'job="fastlymcpd",instance="a"}': values}
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1}] * firing
        return {
            "name": f"{name} on {values}",
            "input_series": [{"series": key, "values": value} for key, value in inputs.items()],
            "interval": "1m",
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "30m",
                    "exp_samples": expected,
                }
            ],
        }

    assert CASES.keys() == RULES.keys()
    tests = [
        case(name, series, values, firing)
        for name, (series, *both) in CASES.items()
        for firing, values in enumerate(both)
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.fixture(scope="module")
def api():
    with StandIn() as api:
        yield api


@pytest.fixture(scope="module")
def server(api):
    with Server(api, config='metrics.port = 0\nmetrics.host = "127.0.0.2"') as server:
        yield server


@pytest.fixture(scope="module")
def query(server, tmp_path_factory):
    """Asks a Prometheus that has scraped the server at least twice."""
    directory = tmp_path_factory.mktemp("prometheus")
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [
            {"job_name": "fastlymcpd", "static_configs": [{"targets": [urlsplit(server.metrics.url).netloc]}]}
        ],
    }
    (directory / "config.yml").write_text(json.dumps(config))
    flags = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    with subprocess.Popen([require("prometheus"), *flags], cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            sockets = psutil.Process(process.pid).net_connections
            (port,) = wait_until(lambda: [each.laddr.port for each in sockets() if each.status == psutil.CONN_LISTEN])
            prometheus = Endpoint(f"http://127.0.0.1:{port}/")

            def query(expression):
                expression = expression.replace("$instance", ".+").replace("$__rate_interval", "5m")
                response = prometheus.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
                assert response.status == 200, response.body
                return response.json["data"]["result"]

            wait_until(lambda: prometheus.request("GET", "/-/ready").status == 200)
            wait_until(lambda: query("count_over_time(fastlymcpd_ready[5m]) > 1"))
            yield query
        finally:
            process.kill()


def test_metrics_host_is_the_only_address(server):
    assert server.metrics.url.startswith("http://127.0.0.2:")
    with pytest.raises(ConnectionRefusedError):
        Endpoint(server.metrics.url.replace("127.0.0.2", "127.0.0.1")).request("GET")


def test_whatever_an_alert_or_a_panel_selects_is_exported_from_the_start(query):
    variables = [str(variable["query"]) for variable in DASHBOARD["templating"]["list"]]
    text = "\n".join([*QUERIES, *variables, *(rule["expr"] for rule in RULES.values())])
    selectors = set(re.findall(r"\b(?:fastlymcpd_\w+|process_\w+|up\b)(?:\{.*?\})?", text))
    assert len(selectors) > 25
    assert [selector for selector in selectors if not query(selector)] == []


def test_the_first_unknown_write_alerts_and_every_panel_shows_data_under_its_legend(query, server, api):
    token = api.add_token()
    assert query("ALERTS") == []
    before = {(each["metric"].pop("__name__"), str(each["metric"])) for each in query('{__name__=~"fastlymcpd_.+"}')}
    api.script(Reset(), "POST", "/service")
    server.execute(token, "await serviceApi.listServices(); await serviceApi.createService({name: 'shop'})")
    server.post(None, rpc("ping"))
    (alert,) = wait_until(lambda: query('ALERTS{alertstate="firing"}'))
    assert alert["metric"]["alertname"] == "FastlymcpdWriteOutcomeUnknown"
    for target in (target for panel in DASHBOARD["panels"] for target in panel["targets"]):
        (first, *_) = wait_until(lambda target=target: query(target["expr"]))
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= first["metric"].keys()
    assert {
        (each["metric"].pop("__name__"), str(each["metric"])) for each in query('{__name__=~"fastlymcpd_.+"}')
    } == before
