"""The `inspect` tool: all that is known of one method. Also takes a class, a type, a path or `fastly.request`."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from fastlymcpd.catalog import advisor, describe
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.describe import Json
from fastlymcpd.catalog.fastly_global import FASTLY_FUNCTIONS, TWIN_NOTE, paging
from fastlymcpd.catalog.model import Field, Operation
from fastlymcpd.catalog.search.exact import TWIN, ExactNames, called_name
from fastlymcpd.catalog.suggest import fold
from fastlymcpd.catalog.suggest_method import meant_method
from fastlymcpd.catalog.usage import Usage
from fastlymcpd.tools.answers import MAX_QUERY_CHARS, WhyRefused, echo, failure, marks

MAX_CANDIDATES = 5
MIN_SIMILARITY = 0.75
MAX_PARAMS_BYTES = 2_000  # options that would take more are described in brief
MAX_ECHOED_FIELDS = 8  # more response fields than this that repeat an option are left out
MAX_TYPE_BYTES = 12_000  # a type that would take more is shown without its descriptions


class InspectTool:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._names = ExactNames(catalog)
        self._usage = Usage(catalog)

    def run(self, method: str, refusal: WhyRefused) -> Json:
        name = method.strip()
        if not name:
            return failure("The name is empty. Give a method, such as listServices or ServiceApi.listServices.")
        if len(name) > MAX_QUERY_CHARS:
            return failure(f"The name is over {MAX_QUERY_CHARS} characters. Give a method, such as listServices.")
        called = called_name(name)
        if found := self._names.by_method(name) or self._names.by_path(name):
            if len(found) > 1:
                return _choices(
                    f"{echo(name, 'The name')} fits several methods. Inspect one of:", [each.name for each in found]
                )
            return self._method(found[0], refusal, is_twin=called.endswith(TWIN))
        if function := FASTLY_FUNCTIONS.get(called.removeprefix("fastly").removesuffix(TWIN)):
            return {"ok": True, **function}
        if option := self._option(name):
            return option
        if fields := self._catalog.fields(name.strip("[]")):
            return self._type(name.strip("[]"), fields)
        if methods := self._names.by_class(name):
            return _class(methods, refusal)
        missing = f"No method is named {echo(name, 'that')}."
        if near := self._nearest(name):
            return _choices(f"{missing} The nearest are:", near)
        return failure(f"{missing} Use search to find one.")

    def _method(self, operation: Operation, refusal: WhyRefused, *, is_twin: bool) -> Json:
        if operation.unavailable:
            return failure(operation.unavailable)
        is_advisor = operation is advisor.ADVISOR
        response = advisor.RESULT_FIELDS if is_advisor else describe.outline(self._catalog, operation.return_type)
        params = [describe.param(self._catalog, param, describe.in_full) for param in operation.params]
        notes = [TWIN_NOTE] if is_twin and not is_advisor else []
        if describe.size(params) > MAX_PARAMS_BYTES:
            params = [describe.param(self._catalog, param, describe.in_brief) for param in operation.params]
            notes.append(f"Descriptions are shortened: inspect {operation.method}.OPTION for a whole one.")
        if operation.writes and isinstance(response, dict):
            echoed = {param.name for param in operation.params if response.get(param.name) and not param.required}
            if len(echoed) > MAX_ECHOED_FIELDS:
                response = {field: shape for field, shape in response.items() if field not in echoed}
                notes.append("The response also has a field for each option that it stores.")
        optional = {
            "effect": operation.effect,
            "noUndo": operation.no_undo,
            "constraints": describe.constraints(operation),
            "cases": describe.cases(operation),
            "responseFields": None if isinstance(response, str) else response,
            "paging": paging(operation, self._usage.options(operation)),
            "note": " ".join(notes),
        }
        return {
            "ok": True,
            "apiClass": operation.api_class,
            "method": operation.method,
            **describe.route(operation),
            "description": describe.in_full(operation.description),
            "writes": operation.writes,
            **marks(operation, refusal),
            "returnType": operation.return_type,
            "params": params,
            **{key: value for key, value in optional.items() if value},
            "example": self._usage.snippet(operation),
        }

    def _option(self, name: str) -> Json | None:
        """`createBackend.port`, described in full."""
        method, _, wanted = name.rpartition(".")
        for operation in self._names.by_method(method):
            for param in operation.params:
                if param.name == wanted:
                    described = describe.param(self._catalog, param, describe.in_full)
                    return {
                        "ok": True,
                        "apiClass": operation.api_class,
                        "method": operation.method,
                        "params": [described],
                    }
        return None

    def _type(self, name: str, fields: Sequence[Field]) -> Json:
        described = {field.name: f"{field.type}. {field.description}".strip() for field in fields}
        fits = describe.size(described) <= MAX_TYPE_BYTES
        return {"ok": True, "type": name, "fields": described if fits else describe.outline(self._catalog, name)}

    def _nearest(self, name: str) -> list[str]:
        """The method meant, then those that contain the name or are spelt like it, within any class that it names."""
        owner, _, method = name.partition("(")[0].rpartition(".")
        wanted = fold(method).removesuffix(TWIN)
        if not wanted:
            return []
        if wanted.endswith("api"):
            return _spelt_like(wanted, {fold(api_class): api_class for api_class in self._catalog.classes})
        in_class = self._names.by_class(owner)
        among = [operation for operation in in_class or self._catalog.methods if not operation.unavailable]
        meant = meant_method(self._catalog, in_class[0].api_class if in_class else "", method)
        found = [
            *(operation.name for operation in self._names.by_method(method)),
            *([meant.name] if meant else []),
            *(operation.name for operation in among if wanted in operation.method.lower()),
            *_spelt_like(wanted, {operation.method.lower(): operation.name for operation in among}),
            *(operation.name for operation in in_class),
        ]
        return list(dict.fromkeys(found))[:MAX_CANDIDATES]


def _spelt_like(wanted: str, names: Mapping[str, str]) -> list[str]:
    return [names[close] for close in get_close_matches(wanted, names, MAX_CANDIDATES, MIN_SIMILARITY)]


def _class(methods: Sequence[Operation], refusal: WhyRefused) -> Json:
    listed = [
        {
            "method": operation.method,
            "summary": operation.unavailable or describe.summary(operation),
            **({"writes": True} if operation.writes else {}),
            **marks(operation, refusal),
        }
        for operation in methods
    ]
    return {"ok": True, "apiClass": methods[0].api_class, "global": methods[0].global_name, "methods": listed}


def _choices(message: str, names: list[str]) -> Json:
    return {**failure(f"{message} {', '.join(names)}."), "candidates": names}
