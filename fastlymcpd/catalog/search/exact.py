"""The operations that a text names outright: by method, by class, or by path."""

import re

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import HTTP_INFO_SUFFIX, Operation
from fastlymcpd.catalog.suggest import MAX_WORD_CHARS, fold

VERBS = ("GET", "POST", "PUT", "PATCH", "DELETE")
TWIN = fold(HTTP_INFO_SUFFIX)

_CALL = re.compile(r"(?:return |await |(?:new )?Fastly\.)*([\w. -]+?)(?:\(\)(\.\w+))?(?:\(.*)?;?", re.ASCII | re.DOTALL)
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]+[A-Z][A-Za-z0-9]*")
_REQUEST = re.compile(
    rf"(?:({'|'.join(VERBS)})\s+)?(?:(?:https?://)?(?:api|rt)\.fastly\.com)?(/[^\s?#]*|[\w-]+/[^\s?#]*)(?:[?#]\S*)?",
    re.ASCII | re.IGNORECASE,
)


def called_name(text: str) -> str:
    """A name or a call, folded: `await new Fastly.AclApi().listAcls({})` is `aclapilistacls`. Else empty."""
    call = _CALL.fullmatch(text.strip("`'\""))
    name = call[1] + (call[2] or "") if call else ""
    return fold(name) if len(name) <= MAX_WORD_CHARS else ""


class ExactNames:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._methods: dict[str, list[Operation]] = {}
        self._classes: dict[str, list[Operation]] = {}
        for operation in catalog.methods:
            api_class, method = fold(operation.api_class), fold(operation.method)
            for name in (method, api_class + method):
                self._methods.setdefault(name, []).append(operation)
            for name in (api_class, api_class.removesuffix("api")):
                self._classes.setdefault(name, []).append(operation)

    def by_method(self, text: str) -> list[Operation]:
        return self._methods.get(called_name(text).removesuffix(TWIN), [])

    def by_class(self, text: str) -> list[Operation]:
        return self._classes.get(called_name(text), [])

    def by_fragment(self, text: str) -> list[Operation]:
        """Only for text in camel case: `listBack` can be nothing but a part of a name."""
        if not _CAMEL_CASE.fullmatch(text):
            return []
        found = (operation for operation in self._catalog.methods if text.lower() in operation.method.lower())
        return sorted(found, key=lambda operation: len(operation.method))

    def by_path(self, text: str) -> list[Operation]:
        """A placeholder in a template, whatever its name or style, fits as an id does."""
        request = _REQUEST.fullmatch(text.strip("`'\""))
        if not request or not text.isprintable():
            return []
        path = "/" + request[2].removeprefix("/")
        verbs = [request[1].upper()] if request[1] else VERBS
        found = [match for verb in verbs for match in self._catalog.match(verb, path)]
        return [operation for operation, _ in sorted(found, key=lambda match: len(match[1]))]
