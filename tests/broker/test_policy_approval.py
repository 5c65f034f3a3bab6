"""Which changes the policy holds for approval."""

import pytest
from pydantic import ValidationError

from fastlymcpd.broker.request.raw import build_raw_call
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.config.approval import ApprovalSettings
from fastlymcpd.config.base import ConfigError
from tests.broker.test_policy import policy
from tests.support.calls import make_caller

CALLER = make_caller("request", "token", token_id="ours", customer_id="customer")


def write(verb, path, effect, body=None):
    return build_raw_call(load_catalog(), verb, path, None, body), effect


def activation(service):
    return write("PUT", f"/service/{service}/version/2/activate", Effect.LIVE)


WRITES = {
    "clone": write("PUT", "/service/a/version/1/clone", Effect.DRAFT),
    "purge": write("POST", "/service/a/purge/key", Effect.PURGE),
    "purge_all": write("POST", "/service/a/purge_all", Effect.IRREVERSIBLE),
    "activate": activation("a"),
    "staged_edit": write("DELETE", "/service/a/version/2/backend/b", Effect.LIVE),
    "delete": write("DELETE", "/service/a", Effect.IRREVERSIBLE),
    "unknown": write("POST", "/unknown", Effect.IRREVERSIBLE),
}


@pytest.mark.parametrize(
    ("approve", "held"),
    [
        ([], ""),
        (["draft"], "clone unknown"),
        (["purge"], "purge purge_all unknown"),
        (["live"], "purge_all activate staged_edit delete unknown"),
        (["irreversible"], "purge_all delete unknown"),
        (["*.delete*", "draft"], "clone staged_edit delete unknown"),
    ],
)
def test_a_list_covers_its_effects_its_patterns_and_unknown_writes(approve, held):
    judge = policy(approve=approve)
    assert [name for name, each in WRITES.items() if judge.approval_needed(CALLER, [each])] == held.split()


def test_the_reason_names_the_setting_and_the_write():
    assert policy(approve=["live"]).approval_needed(CALLER, iter(WRITES.values())) == (
        'policy.approve lists "live", which covers PurgeApi.purgeAll'
    )


def test_only_services_on_which_a_change_goes_live_count_towards_the_limit():
    judge = policy(approve_above_services=2)
    two = [activation("a"), activation("a"), activation("b"), write("PUT", "/service/c/version/1/clone", Effect.DRAFT)]
    assert judge.approval_needed(CALLER, two) == ""
    domain = write("POST", "/domain-management/v1/domains", Effect.LIVE, {"fqdn": "example.com", "service_id": "c"})
    for third in (activation("c"), write("DELETE", "/service/c", Effect.IRREVERSIBLE), domain):
        assert judge.approval_needed(CALLER, [*two, third]) == (
            "policy.approve_above_services is 2, and the change goes live on 3 services"
        )
    assert "no known method" in judge.approval_needed(CALLER, [WRITES["unknown"]])


@pytest.mark.parametrize("restriction", [{"approve": ["live"]}, {"approve_above_services": 0}])
@pytest.mark.parametrize(("token_id", "held"), [("ours", True), ("theirs", False), (None, True)])
def test_a_rule_holds_its_own_callers_and_unknown_ones(restriction, token_id, held):
    caller = make_caller("request", "token", token_id=token_id)
    reason = policy(rules=[{"tokens": ["ours"], **restriction}]).approval_needed(caller, iter([activation("a")]))
    assert reason.startswith("policy.rules[0].approve") == held


@pytest.mark.parametrize(("entry", "message"), [("Live", 'Did you mean "live"'), ("*.list*", "no method that writes")])
def test_an_entry_that_covers_no_write_is_a_config_error(entry, message):
    with pytest.raises(ConfigError, match=message):
        policy(approve=[entry])


def test_approvers_must_say_what_kind_of_name_they_are():
    ApprovalSettings(approvers=["user:a1", "subject:ann@example.com", "group:CDN team", "key:ci"])
    for approver in ("a1", "user:", "user:ann@example.com", "token:a1", "group: "):
        with pytest.raises(ValidationError, match="user:ID"):
            ApprovalSettings(approvers=[approver])
