"""Which operations a verb and a path could mean. Policy depends on the answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from fastlymcpd.catalog.model import Encoding, Location, Operation, Param

Match = tuple[Operation, dict[str, str]]


def template(operation: Operation) -> list[str | Param]:
    """The segments of the operation's path: a literal, or the option that goes there."""
    params = {f"{{{param.wire_name}}}": param for param in operation.params if param.location is Location.PATH}
    return [params.get(segment, segment) for segment in operation.path.split("/")[1:]]


def _takes_the_rest(part: str | Param) -> bool:
    return isinstance(part, Param) and part.encoding in (Encoding.KEY, Encoding.URL)


@dataclass(slots=True)
class _Node:
    literals: dict[str, "_Node"] = field(default_factory=dict)
    variable: "_Node | None" = None
    ending_here: list[Operation] = field(default_factory=list)
    taking_the_rest: list[Operation] = field(default_factory=list)

    def add(self, operation: Operation, parts: list[str | Param]) -> None:
        if not parts:
            self.ending_here.append(operation)
        elif _takes_the_rest(parts[0]):
            self.taking_the_rest.append(operation)
        elif isinstance(parts[0], Param):
            self.variable = self.variable or _Node()
            self.variable.add(operation, parts[1:])
        else:
            self.literals.setdefault(parts[0], _Node()).add(operation, parts[1:])

    def find(self, segments: list[str]) -> Iterator[Operation]:
        """At each segment from the left, a literal takes priority over a variable, as in most routers."""
        if not segments:
            yield from self.ending_here
            return
        if literal := self.literals.get(unquote(segments[0])):
            yield from literal.find(segments[1:])
        if self.variable and segments[0]:
            yield from self.variable.find(segments[1:])
        if segments != [""]:
            yield from self.taking_the_rest


def _values(operation: Operation, segments: list[str]) -> dict[str, str]:
    values = {}
    for index, part in enumerate(template(operation)):
        if isinstance(part, Param):
            text = "/".join(segments[index:]) if _takes_the_rest(part) else segments[index]
            values[part.name] = text if part.encoding is Encoding.URL else unquote(text)
    return values


def _readings(path: str) -> Iterator[list[str]]:
    yield path.split("/")[1:]
    # A lenient server might normalise stray or encoded slashes in a path that matches no route.
    # Match the normalised path too, so that it can't be used to evade a policy rule.
    tidied = [segment for segment in path.replace("%2F", "/").replace("%2f", "/").split("/") if segment]
    yield tidied
    yield [*tidied, ""]


class Routes:
    def __init__(self, operations: Iterable[Operation]) -> None:
        self._roots: dict[str, _Node] = {}
        for operation in operations:
            self._roots.setdefault(operation.verb, _Node()).add(operation, template(operation))

    def match(self, verb: str, path: str) -> list[Match]:
        root = self._roots.get("GET" if verb.upper() == "HEAD" else verb.upper())
        if root is None or not path.startswith("/"):
            return []
        for segments in _readings(path):
            if found := list(root.find(segments)):
                return [(operation, _values(operation, segments)) for operation in found]
        return []
