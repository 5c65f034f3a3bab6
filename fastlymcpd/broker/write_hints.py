"""Hints about writes that Fastly accepted: failed items of a batch, fields left out, and a low quota."""

import json
import re
import time

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import shown
from fastlymcpd.broker.failures import rate_limit_of, when_to_retry
from fastlymcpd.broker.numbers import whole_number
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.nulls import is_empty_update

LOW_QUOTA = 100
MAX_HINTS = 10
# Fastly's Terraform provider waits 7 seconds before it uses a clone.
FRESH_CLONE_SECONDS = 15
CLONE = "VersionApi.cloneServiceVersion"

_HAS_ERRORS = re.compile(rb'"errors"\s*:\s*\[\s*[^\s\]]')


class WriteHints:
    """One for each execution."""

    def __init__(self) -> None:
        self._hints: dict[str, None] = {}
        self._quota: dict[str, int] = {}
        self._cloned_at: dict[tuple[str | None, str], float] = {}

    @property
    def hints(self) -> list[str]:
        hints = list(self._hints)[:MAX_HINTS]
        if len(self._hints) > MAX_HINTS:
            hints.append(f"{len(self._hints) - MAX_HINTS} more hints about writes are not shown.")
        if (remaining := self._quota.get("remaining", LOW_QUOTA)) < LOW_QUOTA:
            hints.append(
                f"The write quota is nearly spent: {remaining} left. {when_to_retry(self._quota)} "
                "Batch methods make many changes in one call."
            )
        return hints

    def notice(self, call: Call, response: Response, failed: str | None) -> None:
        if not call.writes:
            return
        if call.hint:
            self._hints[call.hint] = None
        if is_empty_update(call):
            self._hints[f"{call.name} was sent with no field to change. An undefined option is left out."] = None
        if "remaining" in (quota := rate_limit_of(response.headers)):
            self._quota = quota
        if call.name == CLONE:
            self._cloned_at[call.service_id, str(_document(response).get("number"))] = time.monotonic()
        elif failed:
            self._hints[
                f"{call.name} answered HTTP {response.status}, but {failed}. "
                "The reply says why. Send only the failed items again."
            ] = None

    def just_cloned(self, call: Call) -> bool:
        """Whether the call names a version that this execution cloned moments ago."""
        cloned_at = self._cloned_at.get((call.service_id, call.path_values.get("version_id", "")))
        return cloned_at is not None and time.monotonic() - cloned_at < FRESH_CLONE_SECONDS


def failed_items(response: Response) -> str | None:
    if response.status != 207 and not _HAS_ERRORS.search(response.body):
        return None
    document = _document(response)
    if isinstance(errors := document.get("errors"), list) and errors:
        return f"{len(errors)} of its items failed (see `errors`)"
    # Outside a 207, a `status_code` is a setting, such as a redirect's.
    lists = {name: items for name, items in document.items() if isinstance(items, list) and response.status == 207}
    for name, items in lists.items():
        for field in ("status_code", "status"):
            statuses = [whole_number(item.get(field)) or 0 for item in items if isinstance(item, dict)]
            if failed := sum(status >= 400 for status in statuses):
                return f"{failed} of its {len(items)} items failed (see `{field}` in {shown(name)})"
    return None


def _document(response: Response) -> dict[str, object]:
    try:
        document = json.loads(response.body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {"data": document}
