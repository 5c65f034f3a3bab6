"""Finds the operation that a snippet names, or else the name that it probably meant."""

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import HTTP_INFO_SUFFIX, Operation
from fastlymcpd.catalog.suggest import nearest
from fastlymcpd.catalog.suggest_method import meant_method

RAW_CLASS = "fastly"
# Each compares hundreds of names on the event loop.
MAX_SUGGESTIONS = 10
SEARCH_HINT = "The search tool finds the method for a task."


class Names:
    """One for each execution."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._suggestions_left = MAX_SUGGESTIONS

    def find(self, api_class: str, method: str) -> Operation:
        """A twin's name gives the same operation. Raises CallError."""
        plain = method.removesuffix(HTTP_INFO_SUFFIX)
        if operation := self._catalog.get(api_class, plain):
            return operation
        hint = SEARCH_HINT
        self._suggestions_left -= 1
        if self._suggestions_left >= 0:
            hint = _suggestion(self._catalog, api_class, plain, method.removeprefix(plain)) + hint
        if api_class in self._catalog.classes:
            raise CallError(f"{api_class}.{_shown(method)} is not a method.", hint=hint)
        raise CallError(f"{_shown(api_class)} is not an API class.", hint=hint)


def unknown_raw_method(method: str) -> CallError:
    return CallError(
        f"{RAW_CLASS}.{_shown(method)} is not a method.",
        hint="There are fastly.request, fastly.requestWithHttpInfo, fastly.paginate, fastly.file "
        "and fastly.secretEquals.",
    )


def _suggestion(catalog: Catalog, api_class: str, method: str, suffix: str) -> str:
    near_class = api_class if api_class in catalog.classes else nearest(api_class, catalog.classes)
    if meant := meant_method(catalog, near_class or api_class, method):
        return f"Did you mean {meant.snippet_name}{'' if meant.made_of else suffix}? "
    siblings = [operation.method for operation in catalog.methods if operation.api_class == near_class]
    return f"{near_class} has: {', '.join(siblings)}. " if siblings else ""


def _shown(name: str) -> str:
    return shown(name).strip("`")
