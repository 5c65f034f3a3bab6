"""This process's own limits. See getrlimit(2)."""

import resource
from contextlib import suppress


def raise_file_limit(at_most: int | None = None) -> int:
    """Raises the soft limit on descriptors towards the hard one, and returns it. The usual 1,024 is for select(2)."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, at_most or hard)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
