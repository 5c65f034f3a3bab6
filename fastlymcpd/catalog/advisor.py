"""What `search` and `inspect` say of the advisor in sandbox/runner/context/compression-advisor.js."""

from fastlymcpd.catalog.model import Location, Operation, Origin, Param

_DESCRIPTION = """\
Rank services by the bandwidth that more gzip or Brotli compression could save, and say what to change. It only reads: \
the active version, hourly statistics, and the last 7 days of sampled logs, which need the Log Explorer product. \
Savings are estimates and upper bounds, so pass on each candidate's `confidence` and `caveats`. Shares are \
fractions of 1. If the snippet's time runs short, `complete` is false. Make a recommended change in a draft, with \
gzipApi.createGzipConfig or updateGzipConfig, and keep what the rule lists already."""

_SERVICE = {"id": "String", "name": "String", "type": "vcl|wasm", "active_version": "Number"}
_ERRORS = [{"source": "String", "error": "String", "status": "Number", "hint": "String"}]

RESULT_FIELDS = {
    "candidates": [
        {
            "priority": "Number",
            "service": _SERVICE,
            "configuration": {
                "status": "not_configured|covered|partially_covered|bypassed|not_applicable",
                "gzip_rules": "[String]",
                "missing_content_types": "[String]",
                "missing_extensions": "[String]",
            },
            "traffic": {
                "total_bandwidth_bytes": "Number",
                "candidate_share": "Number",
                "candidate_bandwidth_bytes": "Number",
                "candidate_content_types": [
                    {
                        "content_type": "String",
                        "share": "Number",
                        "rule_coverage": "none|some_spellings|conditional|unknown|gzip_only",
                    }
                ],
            },
            "projection": {"projected_savings_bytes": "Number", "projected_savings_share_of_service": "Number"},
            "confidence": "medium|low",
            "caveats": "[String]",
            "recommendation": {"action": "String", "content_types": "[String]", "additional_actions": "[Object]"},
        }
    ],
    "other_services": [
        {
            "service": _SERVICE,
            "reason": "covered|below_minimum|no_compressible_traffic|no_sampled_traffic|log_explorer_not_enabled|"
            "window_outside_log_retention|no_active_version|failed|time_budget",
            "errors": _ERRORS,
        }
    ],
    "complete": "Boolean",
    "caveats": "[String]",
}


def _option(name: str, type_name: str, description: str, *values: str, required: bool = False) -> Param:
    return Param(name, name, Location.QUERY, type_name, required, description, values)


ADVISOR = Operation(
    api_class="CompressionAdvisorApi",
    method="analyze",
    verb="",
    path="",
    origin=Origin.API,
    summary="Estimate compression savings",
    description=_DESCRIPTION,
    params=(
        _option("service_ids", "[String]", "From 1 to 10 services.", required=True),
        _option("from", "String", "A date (UTC) or an RFC 3339 time, at most 375 days ago.", required=True),
        _option("to", "String", "Where the window ends, in the same form.", required=True),
        _option("minimum_candidate_bandwidth_gb", "Number", "Rank only services with this many whole GB to compress."),
        _option("compression", "String", "What to estimate for; gzip if left out.", "gzip", "brotli"),
    ),
    return_type="Object",
    writes=False,
    added=True,
    made_of=(
        "ServiceApi.getServiceDetail",
        "HistoricalApi.getHistStatsServiceField",
        "InsightsApi.getLogInsights",
        "ObservabilityAggregationsForLogsApi.logAggregationsGet",
    ),
)
