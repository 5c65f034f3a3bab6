"""Parts of the catalog as JSON for a model to read."""

import json
import re
from collections.abc import Callable, Iterable

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Field, Location, Operation, Param

Json = dict[str, object]

MAX_SUMMARY_CHARS = 160
MAX_DEFAULT_CHARS = 100  # some log formats run to kilobytes
MAX_BODY_DEPTH = 6
MAX_OUTLINE_DEPTH = 5
MAX_OUTLINE_BYTES = 2_500
MAX_OUTLINED_FIELDS = 60  # a wider model inside a response, as the statistics are, is only named
EVIDENCE_CHARS = 20

_SCOPE_CUES = {
    "aggregated": ("aggregated across all", "information aggregated across"),
    "all-services": ("for each of your fastly services", "for each of your services", "groups the results by service"),
    "single-service": ("for a single service", "for a given service", "stats from a service", "from a service for"),
}
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) ")
_LINK = re.compile(r"\[([^\]]+)\]\([^)\s]+\)")
_SAYS_NOTHING = re.compile(
    r"(?:(?:An? )?(?:Alphanumeric string|Integer) identifying (?:an?|the) [\w ]{1,24}|A freeform descriptive note"
    r"|(?:The name|Name) (?:of|for) (?:the|this) [\w-]+)\.?",
    re.I,
)
_STATES_A_RULE = re.compile(r"\b(?:required?|requires|must|cannot|can't|only|deprecated|not both|exclusive)\b", re.I)
_EITHER_OR = re.compile(r"\b(?:(?:use|specify|provide|requires) either|requires one of)\b(.+?)\bor\b(.+)", re.I)


def _sentences(operation: Operation) -> list[str]:
    return _SENTENCE_END.split(" ".join(operation.description.split()))


def summary(operation: Operation) -> str:
    first = _sentences(operation)[0]
    return first if len(first) <= MAX_SUMMARY_CHARS else first[: MAX_SUMMARY_CHARS - 1] + "…"


def route(operation: Operation) -> Json:
    return {} if operation.made_of else {"httpMethod": operation.verb, "httpPath": operation.path}


def scope(operation: Operation) -> Json | None:
    """Whether the description says that it covers one service, each of them, or their sum."""
    text = " ".join(operation.description.split())
    for tag, cues in _SCOPE_CUES.items():
        for cue in cues:
            if (at := text.lower().find(cue)) >= 0:
                return {"tag": tag, "evidence": text[max(0, at - EVIDENCE_CHARS) : at + len(cue) + EVIDENCE_CHARS]}
    return None


def constraints(operation: Operation) -> list[Json]:
    """The description's instructions to give either these options or those."""
    names = {param.name for param in operation.params}
    found: list[Json] = []
    for sentence in _sentences(operation):
        if choice := _EITHER_OR.search(sentence):
            sides = [dict.fromkeys(re.findall(r"\w+", side)) for side in choice.groups()]
            groups = [[word for word in side if word in names] for side in sides]
            if all(groups):
                found.append({"kind": "oneOf", "groups": groups, "sourceText": sentence})
    return found


def request_fields(catalog: Catalog, type_name: str) -> list[Field]:
    """The fields of a model that a request may hold."""
    fields = catalog.fields(type_name.strip("[]"))
    # A JSON:API reference is of no use without its id, though the spec calls that read-only.
    is_reference = {field.name for field in fields} == {"type", "id"}
    return [field for field in fields if is_reference or not field.read_only]


def in_full(text: str) -> str:
    """A description without its links' URLs; empty if it says no more than the option's name does."""
    return "" if _SAYS_NOTHING.fullmatch(text) else _LINK.sub(r"\1", " ".join(text.split()))


def in_brief(text: str) -> str:
    """The first sentence, and any other that says what a call must or can't have."""
    first, *others = _SENTENCE_END.split(in_full(text))
    return " ".join([first, *filter(_STATES_A_RULE.search, others)])


def param(catalog: Catalog, option: Param | Field, wording: Callable[[str], str], inside: tuple[str, ...] = ()) -> Json:
    described: Json = {
        "name": option.name,
        "type": option.type,
        "required": option.required,
        "description": wording(option.description),
    }
    if option.allowed_values:
        described["allowedValues"] = list(option.allowed_values)
    if isinstance(option, Param) and 0 < len(option.default) <= MAX_DEFAULT_CHARS:
        described["default"] = option.default
    model = option.type.strip("[]")
    # A form has no nested objects, whatever the spec says of a director's `backends`.
    is_flat = (
        isinstance(option, Param) and option.location is Location.FORM and option.encoding is not Encoding.BRACKETS
    )
    if (
        not is_flat
        and model not in inside
        and len(inside) < MAX_BODY_DEPTH
        and (fields := request_fields(catalog, model))
    ):
        described["fields"] = [param(catalog, field, wording, (*inside, model)) for field in fields]
    return described


def cases(operation: Operation) -> list[Json]:
    """How the options differ when one of them has a certain value."""
    usual = {option.name: option for option in operation.params}
    described = []
    for case in operation.cases:
        changed = [option for option in case.params if option != usual[option.name]]
        differences: Json = {
            "when": {case.option: case.value},
            "required": [option.name for option in changed if option.required > usual[option.name].required],
            "refused": sorted(usual.keys() - {option.name for option in case.params}),
            "allowedValues": {option.name: list(option.allowed_values) for option in changed if option.allowed_values},
        }
        described.append({key: value for key, value in differences.items() if value})
    return described


def outline(catalog: Catalog, type_name: str) -> object:
    """The type with its models spelt out as `{field: type}`, as deep as is still short."""
    for depth in range(MAX_OUTLINE_DEPTH, 0, -1):
        shape = _outline(catalog, type_name, depth, is_top=True)
        if size(shape) <= MAX_OUTLINE_BYTES:
            break
    return shape


def _outline(catalog: Catalog, type_name: str, depth: int, *, is_top: bool = False) -> object:
    if type_name.startswith("["):
        element = _outline(catalog, type_name[1:-1], depth, is_top=is_top)
        return type_name if isinstance(element, str) else [element]
    if type_name.startswith("{String: "):
        value = _outline(catalog, type_name.removeprefix("{String: ")[:-1], depth)
        return type_name if isinstance(value, str) else {"*": value}
    fields = catalog.fields(type_name)
    if not fields or not depth or (len(fields) > MAX_OUTLINED_FIELDS and not is_top):
        return type_name
    return {field.name: _values(field.allowed_values) or _outline(catalog, field.type, depth - 1) for field in fields}


def _values(allowed: Iterable[str | int]) -> str:
    return "|".join(map(str, allowed))


def size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))
