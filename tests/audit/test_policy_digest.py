import tomllib

from fastlymcpd.audit.policy_digest import policy_digest
from fastlymcpd.config.settings import Settings

DENY = 'policy.deny = ["PurgeApi.purgeAll"]\n'


def digest(text):
    return policy_digest(Settings.model_validate(tomllib.loads(text)))


def test_it_changes_with_whatever_says_who_may_do_what():
    configs = [
        "",
        DENY,
        'policy.rules = [{tokens = ["t1"], read_only = true}]',
        'policy.rules = [{tokens = ["t2"], read_only = true}]',
        'approval.by = "another"',
        'identity.allowed_customers = ["c1"]',
    ]
    assert len(set(map(digest, configs))) == len(configs)


def test_it_ignores_other_settings_and_spelled_out_defaults():
    assert digest(f"http.port = 1\npolicy.read_only = false\napproval.by = 'requester'\n{DENY}") == digest(DENY)
