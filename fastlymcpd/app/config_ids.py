"""Finds entries that should name a caller or a service, and can't. A rule with one silently never applies."""

import re
from collections.abc import Iterator

from fastlymcpd.auth.keys import is_sign_in_token
from fastlymcpd.config.settings import Settings
from fastlymcpd.shield.scanner import holds_secret

_FASTLY_TOKEN = re.compile(r"[\w-]{32}")  # an id has 22 characters, or fewer
_PLACEHOLDER = re.compile(r"<.*>|\$.*|\{\{.*|(?i:(.*[_-])?(customer|token|user|service)[_-]id)|SUBJECT")
_LONGEST_SECRET = 4096


def looks_secret(text: str) -> bool:
    return bool(_FASTLY_TOKEN.fullmatch(text)) or is_sign_in_token(text) or holds_secret(text[:_LONGEST_SECRET])


def mistaken_ids(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each key, and what is wrong with it. No secret is quoted."""
    for key, entries in _lists(settings):
        kind = key.rpartition(".")[2]
        for index, entry in enumerate(entries):
            if _PLACEHOLDER.fullmatch(entry):
                yield f"{key}[{index}]", "is a placeholder, which matches nothing. Put the real value there."
            elif kind == "keys" and entry in settings.identity.keys:
                continue
            # A provider's subjects can have any shape.
            elif kind != "subjects" and looks_secret(entry):
                wanted = "the key's name" if kind == "keys" else "the id; a token's is in `fastlymcpd audit`"
                yield (
                    f"{key}[{index}]",
                    f"looks like a secret, so it matches nothing. Revoke it, since others can read the config, and "
                    f"put {wanted}.",
                )
            elif kind == "keys":
                yield f"{key}[{index}]", "is not a name in [identity.keys], so it matches nothing."


def _lists(settings: Settings) -> Iterator[tuple[str, list[str]]]:
    yield "identity.allowed_customers", settings.identity.allowed_customers
    yield "policy.services", list(settings.policy.services or ())
    users = [each.removeprefix("user:") if each.startswith("user:") else "" for each in settings.approval.approvers]
    yield "approval.approvers", users
    for table, rows in (("policy.rules", settings.policy.rules), ("identity.grants", settings.identity.grants)):
        for index, row in enumerate(rows):
            for name in ("customers", "tokens", "users", "services", "subjects", "keys"):
                yield f"{table}[{index}].{name}", list(getattr(row, name, None) or ())
