"""The lists that one execution has read: answers `fastly.page`, and notices a list that was left half read."""

import hashlib
import json
import time
from dataclasses import dataclass, field

from fastlymcpd.broker import paging
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.model import Operation
from fastlymcpd.sandbox.protocol import Reply


@dataclass(slots=True)
class _Listing:
    """All the pages of one method under one filter. Positions and pages are kept as digests, to stay small."""

    operation: Operation
    more_seen: bool = False
    end_seen: bool = False
    went_in_circles: bool = False
    successors: dict[bytes, bytes] = field(default_factory=dict)
    page_before: dict[bytes, bytes] = field(default_factory=dict)

    def advance(self, position: bytes, successor: bytes) -> bool:
        """False if the successor leads back here."""
        step: bytes | None = successor
        while step is not None and step != position:
            step = self.successors.get(step)
        if step is None:
            self.successors[position] = successor
        self.went_in_circles |= step is not None
        return step is None


class Listings:
    """Each call adds one entry at most, so api.max_calls bounds the tables."""

    def __init__(self) -> None:
        self._listings: dict[bytes, _Listing] = {}

    @property
    def hints(self) -> list[str]:
        hints = []
        for listing in self._listings.values():
            method = listing.operation.snippet_name
            if listing.went_in_circles:
                hints.append(f"{method} offered a page again, so fastly.paginate stopped. The list may be incomplete.")
            elif listing.more_seen and not listing.end_seen:
                hints.append(
                    f"{method} has more pages than were read. To read them all: "
                    f"for await (const item of fastly.paginate({method}, options)) {{ ... }}"
                )
        return list(dict.fromkeys(hints))

    def notice(self, call: Call, response: Response) -> None:
        """For a page that the snippet asked for itself."""
        if call.operation and call.operation.paging and call.request.verb != "HEAD":
            listing = self._listing(call, call.operation)
            following = self._next(call, call.operation, response, paging.outline(response.body))
            listing.more_seen |= following is not None and following.certain
            listing.end_seen |= following is None

    def page(self, call: Call, response: Response, answer: Reply) -> Reply:
        """`{items, next}`, where `next` is the options that get the next page."""
        try:
            document = json.loads(answer.data) if answer.type == "json" else ""
            if (items := paging.items_of(document)) is None:
                raise ValueError("no list")
            options = None
            if call.operation and call.operation.paging:
                items, options = self._turn_page(call, call.operation, response, document, items)
            return Reply("json", json.dumps({"items": items, "next": options}, allow_nan=False).encode())
        except (ValueError, RecursionError):
            raise CallError(
                f"The reply of {call.name} is not a list, so fastly.paginate can't go through it.",
                hint="Call the method directly.",
            ) from None

    def _turn_page(
        self, call: Call, operation: Operation, response: Response, document: object, items: list[object]
    ) -> tuple[list[object], dict[str, object] | None]:
        listing = self._listing(call, operation)
        position = _digest(query_fields(call.request).get(paging.wire_name(operation, operation.page_option), ""))
        content = hashlib.sha256(response.body).digest()
        if listing.page_before.get(position) == content:
            # The last page was full, the next was a guess, and this endpoint ignores the page number.
            listing.end_seen = True
            return [], None
        following = self._next(call, operation, response, document)
        if following is None or not listing.advance(position, _digest(str(following.position))):
            listing.end_seen = True
            return items, None
        if not following.certain:
            listing.page_before[_digest(str(following.position))] = content
        aliases = next(param.aliases for param in operation.params if param.name == operation.page_option)
        options = {name: value for name, value in call.page_options.items() if name not in aliases}
        return items, options | {operation.page_option: following.position}

    def _next(self, call: Call, operation: Operation, response: Response, document: object) -> paging.Next | None:
        page = paging.Page(query_fields(call.request), response.headers.get("link"), document)
        return paging.next_page(operation, page, time.time())

    def _listing(self, call: Call, operation: Operation) -> _Listing:
        varying = [paging.wire_name(operation, name) for name in (operation.page_option, operation.page_size_option)]
        filters = sorted(pair for pair in query_fields(call.request).items() if pair[0] not in varying)
        return self._listings.setdefault(_digest(repr((call.path, filters))), _Listing(operation))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
