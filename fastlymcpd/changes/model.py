"""A change as data: the writes of one snippet, with what they replace.

This is also the stored format, so a field may be added with a default, but never renamed or given another meaning.
Values are kept in the clear here. The store encrypts them, and `view.py` hides secrets before anyone sees them.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call, FilePin, FileValue, StoredCall
from fastlymcpd.catalog.model import Effect

Values = dict[str, JsonValue]
Read = Callable[[Call], Awaitable[Response]]
"""Sends a read under the caller's policy, and gives Fastly's response unsealed. Raises CallError if none came."""


class Status(StrEnum):
    PLANNED = "planned"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    APPLIED = "applied"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    STALE = "stale"
    REJECTED = "rejected"
    EXPIRED = "expired"


class StepState(StrEnum):
    PENDING = "pending"
    SENDING = "sending"  # stored just before the request leaves
    DONE = "done"
    FAILED = "failed"  # Fastly refused it
    UNKNOWN = "unknown"  # it may have reached Fastly, and no answer came


class Actor(BaseModel):
    """Someone who planned, approved or applied a change."""

    id: str  # `subject:NAME`, `key:NAME`, `user:ID`, `token:ID`, `principal:ID` or `root`
    token_id: str | None = None
    user_id: str | None = None
    customer_id: str | None = None
    subject: str | None = None
    login: str | None = None
    key: str | None = None
    groups: list[str] = []

    @property
    def label(self) -> str:
        """For people to read: a subject is often an opaque id."""
        return f"{self.id} ({self.login})" if self.login and self.login != self.subject else self.id


class InVersion(BaseModel):
    """The version of a record that is addressed by its own id, as it was before the write."""

    service_id: str
    number: int
    locked: bool


class Edit(BaseModel):
    """One record or item that a write makes, changes or deletes. A batch has one for each item."""

    kind: str  # in plain words, such as "backend" or "dictionary item"
    name: str
    target: str  # the path that reads it
    before: Values | None = None  # None if it did not exist; for an update, the fields that are sent
    after: Values | None = None  # None if it is deleted
    unread: str = ""  # why `before` is not known
    lost: str = ""  # why `before` is not enough to restore it
    write_only: bool = False  # an item of a write-only dictionary, so its value is a secret
    contents: list[str] | None = None  # the paths of what is deleted with a container, if they could be listed
    route: str = ""  # names its kind in the catalog
    awaits_id: bool = False  # Fastly has not told its id, so `target` is its collection
    renamed_from: str = ""  # its path before the write
    in_version: InVersion | None = None
    # Fields that the request does not name: those that Fastly changes along with it, and a new record's defaults.
    also_before: Values = Field(default_factory=dict)
    also_after: Values = Field(default_factory=dict)
    resets: list[str] = Field(default_factory=list)  # fields that lose their value because the request leaves them out


class Container(BaseModel):
    """The dictionary, ACL, store or the like that a step's edits are in."""

    kind: str
    id: str
    name: str  # empty if it could not be read


class Activation(BaseModel):
    """What a step does to the version that an environment runs."""

    environment: str = "production"
    before: int | None
    after: int | None  # None for a deactivation


class NewVersion(BaseModel):
    number: int  # as the snippet saw it: in a plan, a forecast
    source: int | None  # None unless it is a clone
    actual: int | None = None  # the number that Fastly gave
    highest_before: int = 0  # the service's highest version when the apply began


class Step(BaseModel):
    """One write."""

    index: int
    operation: str
    request: StoredCall  # in a plan it may hold markers and forecast version numbers
    effect: Effect
    service_id: str | None = None
    version: int | None = None  # the version that it addresses, as the snippet saw it
    wave: int = 0  # steps of one wave were made in parallel; a wave waits for those before it
    edits: list[Edit] = Field(default_factory=list)
    no_undo: str = ""  # for a live step: why `undo` will leave it out
    container: Container | None = None  # only a plan looks it up
    activation: Activation | None = None
    new_version: NewVersion | None = None
    markers: dict[str, list[str | int]] = Field(default_factory=dict)  # each one that it gives, and where in the reply
    undoes: list[int] = Field(default_factory=list)  # steps of the change that `Change.undoes` names
    replaces_files: list[FileValue] = Field(default_factory=list)  # the input files that those steps sent

    draft_digest: str = ""  # for an activation: of its version's diff, once the apply has built that version
    state: StepState = StepState.PENDING
    status: int | None = None
    reply: JsonValue = None
    error: str = ""

    @property
    def answer_is_lost(self) -> bool:
        """Also if a look-up found no sign of it, since Fastly may have carried it out later."""
        unanswered = self.status is None or not 300 <= self.status < 500
        return self.state in (StepState.SENDING, StepState.UNKNOWN) or (self.state is StepState.FAILED and unanswered)


class ServiceState(BaseModel):
    """A service as the change first saw it."""

    name: str
    active: int | None = None
    staged: int | None = None
    compute: bool = False  # its versions have a package


class PinnedDiff(BaseModel):
    """Fastly's diff from the active version to one that a plan activates, or clones and activates."""

    service_id: str
    base: int
    version: int
    text: str


class NotReversed(BaseModel):
    """A step that an undo leaves out, whole or in part."""

    step: int
    what: str
    reason: str


class Approval(BaseModel):
    by: Actor
    at: float
    digest: str  # of the change as it was approved


class OpenForm(BaseModel):
    """The approval form that a client was sent, and has not answered."""

    id: str
    principal: str  # the id of the one who was asked
    digest: str
    expires: float


class Change(BaseModel):
    id: str = Field(default_factory=lambda: "chg_" + secrets.token_hex(8))
    origin: Literal["execute", "plan", "undo"]
    status: Status
    author: Actor
    created: float = Field(default_factory=time.time)
    code: str = ""  # as it was sent
    inputs: str = ""  # the snippet's, as JSON
    files: list[FilePin] = Field(default_factory=list)  # the input files that a plan read or sends
    reason: str = ""
    summary: str = ""
    services: dict[str, ServiceState] = Field(default_factory=dict)
    diffs: list[PinnedDiff] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
    undoes: str | None = None
    not_reversed: list[NotReversed] = Field(default_factory=list)
    needs_approval: str = ""  # why, if it does
    approval: Approval | None = None
    form: OpenForm | None = None
    rejected_by: Actor | None = None
    applied_by: Actor | None = None
    problems: list[str] = Field(default_factory=list)  # why it is stale, failed or interrupted

    @property
    def digest(self) -> str:
        """Identifies the exact requests, and the diffs that were shown with them."""
        content = [self.id, [step.request for step in self.steps], [diff.text for diff in self.diffs]]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
