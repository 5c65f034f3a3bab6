"""The `search` tool: a query in, the best few methods out."""

import re

from fastlymcpd.catalog import describe
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.describe import Json
from fastlymcpd.catalog.model import Location, Operation
from fastlymcpd.catalog.search.index import Hit, SearchIndex
from fastlymcpd.catalog.search.recipes import Recipe, load_recipes
from fastlymcpd.catalog.usage import Usage
from fastlymcpd.tools.answers import MAX_QUERY_CHARS, WhyRefused, echo, failure, marks

MAX_MATCHES = 10
FEW_MATCHES = 2
SUGGESTIONS = (
    *("service", "domain", "backend", "purge", "tls", "logging", "dictionary", "acl", "vcl", "cache", "stats"),
    *("historical", "billing", "usage", "waf", "pool", "healthcheck", "snippet", "condition", "header"),
    *("request_settings", "response_object"),
)

_ABOUT_PAGING = re.compile(r"paginat|paging|next page|all pages", re.IGNORECASE)


class SearchTool:
    def __init__(self, catalog: Catalog) -> None:
        self._index = SearchIndex(catalog)
        self._usage = Usage(catalog)
        self._recipes = load_recipes(catalog, self._usage)
        self._described: dict[str, Json] = {}  # at most one for each operation

    def run(self, query: str, refusal: WhyRefused) -> Json:
        query = query.strip()
        if not query:
            return failure('The query is empty. Say what you want to do, such as "purge a URL".')
        if len(query) > MAX_QUERY_CHARS:
            return failure(f"The query is over {MAX_QUERY_CHARS} characters. Say it in a few words.")
        found = self._index.search(query)
        hits = [hit for hit in found.hits if not hit[0].unavailable]
        matches = [self._match(hit, refusal) for hit in hits[:MAX_MATCHES]]
        notes = [hit[0].unavailable for hit in found.hits[:MAX_MATCHES] if hit[0].unavailable]
        if _ABOUT_PAGING.search(query):
            notes.append("To read every page of a list, inspect fastly.paginate.")
        hint = " ".join([_counts(query, len(hits)), *notes, "fastly.request reaches endpoints that have no method."])
        result: Json = {"ok": True, "matches": matches, "total": len(hits), "hint": hint}
        if recipe := self._recipes.get(found.goal):
            result["recipe"] = _recipe(recipe, refusal)
        if len(hits) <= FEW_MATCHES:
            result["suggestions"] = list(SUGGESTIONS)
        return result

    def _match(self, hit: Hit, refusal: WhyRefused) -> Json:
        # Of methods that fit equally well, show one that the caller may use.
        shown = next((operation for operation in hit if not refusal(operation)), hit[0])
        if shown.name not in self._described:
            self._described[shown.name] = self._describe(shown)
        match = self._described[shown.name] | marks(shown, refusal)
        if len(hit) > 1:
            match["similar"] = [operation.method for operation in hit if operation is not shown]
        return match

    def _describe(self, operation: Operation) -> Json:
        described: Json = {
            "apiClass": operation.api_class,
            "method": operation.method,
            **describe.route(operation),
            "summary": describe.summary(operation),
            "requiredParams": [param.name for param in operation.params if param.required],
            "pathParams": [param.name for param in operation.params if param.location is Location.PATH],
            "hasServiceIdParam": any(param.name == "service_id" for param in operation.params),
            "usage": self._usage.snippet(operation),
        }
        if scope := describe.scope(operation):
            described["scope"] = scope
        if operation.writes:
            described["writes"] = True
        return described


def _recipe(recipe: Recipe, refusal: WhyRefused) -> Json:
    refused = {step.operation.method: why for step in recipe.steps if (why := refusal(step.operation))}
    described = {
        "goal": recipe.goal,
        "steps": [step.code for step in recipe.steps],
        "note": recipe.note,
        "refused": refused,
    }
    return {key: value for key, value in described.items() if value}


def _counts(query: str, total: int) -> str:
    subject = echo(query, "the query")
    if not total:
        return f"No method matches {subject}. Try other words."
    if total <= MAX_MATCHES:
        return f"Found {total} for {subject}, best first. inspect gives a method's other options."
    return f"Showing the best {MAX_MATCHES} of {total} for {subject}. inspect gives a method's other options."
