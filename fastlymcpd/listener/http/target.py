"""The request target, taken as it was sent: nothing is decoded or folded before it is compared."""

import re
from dataclasses import dataclass

from fastlymcpd.auth.refusal import Category, Refusal

_CHARACTER = r"(?:[A-Za-z0-9._~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})"
_TARGET = re.compile(
    rf"(?:(?i:https?)://(?P<authority>[A-Za-z0-9_.:\[\]-]++))?(?P<path>/{_CHARACTER}*+)?(?:\?(?:{_CHARACTER}|\?)*+)?"
)
_OAUTH_PATHS = ("/register", "/authorize", "/token")


@dataclass(frozen=True, slots=True)
class Target:
    path: str
    authority: str | None  # of an absolute URL, where it replaces Host

    @property
    def is_oauth(self) -> bool:
        """Whether this is where a client looks for an OAuth server, as many do after a 401."""
        return "/.well-known/" in self.path or self.path in _OAUTH_PATHS


def parse_target(method: str, raw: str) -> Target:
    if (method, raw) == ("OPTIONS", "*"):
        return Target(raw, None)
    found = _TARGET.fullmatch(raw)
    if not found or not (found["path"] or found["authority"]):
        raise Refusal(Category.TARGET_MALFORMED, "The request target is not a valid path. Check the server's URL.")
    return Target(found["path"] or "/", found["authority"])
