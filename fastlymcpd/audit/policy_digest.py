"""A digest of the settings that say who may do what, for telling when they changed and whether replicas agree."""

import hashlib
import json

from fastlymcpd.config.settings import Settings


def policy_digest(settings: Settings) -> str:
    """Defaults are left out, so a release that adds a setting does not change it."""
    tables = settings.model_dump(mode="json", include={"policy", "approval", "identity"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps(tables, sort_keys=True).encode()).hexdigest()
