"""[approval]: who says yes to a change that the policy holds for approval."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Strict

from fastlymcpd.config.base import Section
from fastlymcpd.config.identity import FASTLY_ID

_APPROVER = re.compile(rf"user:{FASTLY_ID.pattern}|(subject|group|key):\S(.*\S)?")


def _approver(text: str) -> str:
    if not _APPROVER.fullmatch(text):
        raise ValueError("must be user:ID (a Fastly user's id, not a login), subject:NAME, group:NAME or key:NAME")
    return text


class ApprovalSettings(Section):
    by: Literal["requester", "another"] = "requester"
    approvers: Annotated[tuple[Annotated[str, AfterValidator(_approver)], ...], Strict(False)] = ()
