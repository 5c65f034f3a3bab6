"""Fastly's ways of paging a list."""

from math import ceil
from urllib.parse import urlencode

from .wire import JSON_API, Reply, problem

DEFAULT_PAGE_SIZE = 20
MAX_PAGE_SIZE = 100


def _numbered(call, records, number_name, size_name):
    """One page, counted from 1, with the URLs of its neighbours."""
    number = max(call.number(number_name, 1), 1)
    size = min(call.number(size_name, DEFAULT_PAGE_SIZE) or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    last = max(ceil(len(records) / size), 1)
    base = f"http://{call.request.headers['Host']}{call.request.path}"
    links = {
        relation: f"{base}?{urlencode(call.request.query | {number_name: page, size_name: size})}"
        for relation, page in {"first": 1, "prev": number - 1, "next": number + 1, "last": last}.items()
        if 1 <= page <= last
    }
    meta = {"current_page": number, "per_page": size, "record_count": len(records), "total_pages": last}
    return records[(number - 1) * size : number * size], links, meta


def by_link(call, records, show):
    """`page` and `per_page`: a bare array, and a Link header if there are other pages."""
    page, links, meta = _numbered(call, records, "page", "per_page")
    header = ", ".join(f'<{url}>; rel="{relation}"' for relation, url in links.items())
    return Reply(200, [show(record) for record in page], {"Link": header if meta["total_pages"] > 1 else None})


def by_json_api(call, records):
    page, links, meta = _numbered(call, records, "page[number]", "page[size]")
    body = {"data": page, "links": {"prev": None, "next": None} | links, "meta": meta}
    return Reply(200, body, {"Content-Type": JSON_API})


def by_page(call, records):
    """`page` and `per_page`, with the counts in the body."""
    page, _, meta = _numbered(call, records, "page", "per_page")
    return {"data": page, "meta": meta}


def by_cursor(call, records, **meta):
    cursor = call.request.query.get("cursor") or "at0"
    if not cursor.removeprefix("at").isdecimal():
        raise problem(400, "Bad request", "The cursor is not valid")
    start, limit = int(cursor.removeprefix("at")), call.number("limit", MAX_PAGE_SIZE) or MAX_PAGE_SIZE
    more = {"next_cursor": f"at{start + limit}"} if start + limit < len(records) else {}
    return {"data": records[start : start + limit], "meta": {"limit": limit} | meta | more}


def by_page_and_limit(call, records, first):
    page, limit = max(call.number("page", first) - first, 0), call.number("limit", MAX_PAGE_SIZE) or MAX_PAGE_SIZE
    return {"data": records[page * limit : (page + 1) * limit], "meta": {"limit": limit, "total": len(records)}}
