"""What a tool is: a schema, a handler, and the check of a call's arguments against the schema."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fastlymcpd.broker.caller import Caller
from fastlymcpd.tools.result import ToolResult

if TYPE_CHECKING:  # `stdio` lists the tools before it loads these
    from fastlymcpd.changes.approval import Ask
    from fastlymcpd.shield.shield import Shield

Progress = Callable[[float, str], Awaitable[None]]

_PYTHON_TYPES: Mapping[str, tuple[type, ...]] = {"string": (str,), "number": (int, float), "object": (dict, str)}


def _unquoted(value: object) -> object:
    """Some models put a number in quotes."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", value) else value


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    description: str
    type: Literal["string", "number", "object"] = "string"
    required: bool = True

    @property
    def schema(self) -> dict[str, object]:
        # Some clients close an object that does not say it is open, and the model can then send only `{}`.
        is_open = {"additionalProperties": True} if self.type == "object" else {}
        return {"type": self.type, "description": self.description, **is_open}


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    name: str
    description: str
    arguments: tuple[Argument, ...]
    read_only: bool
    destructive: bool
    open_world: bool  # it calls Fastly
    always_ask: bool = False  # asks clients that support it to confirm every call with the user

    @property
    def input_schema(self) -> dict[str, object]:
        """It has no `$schema`, since a validator refuses one that names a draft other than its own."""
        return {
            "type": "object",
            "properties": {each.name: each.schema for each in self.arguments},
            "required": [each.name for each in self.arguments if each.required],
        }

    def invalid(self, given: Mapping[str, object]) -> str | None:
        """What is wrong with a call's arguments. Unknown ones are ignored, since some clients add their own."""
        for argument in self.arguments:
            value = given.get(argument.name)
            if argument.type == "number":
                value = _unquoted(value)
            if type(value) not in _PYTHON_TYPES[argument.type] and (argument.required or value is not None):
                verb = "needs" if argument.required else "takes"
                article = "an" if argument.type == "object" else "a"
                return f"Input validation error: {self.name} {verb} `{argument.name}`, {article} {argument.type}."
        return None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call whose arguments fit its tool's schema."""

    arguments: Mapping[str, object]
    caller: Caller
    max_bytes: int  # the cap on its result: the server's, or a lower one that the caller asked for
    shield: "Shield | None" = None
    progress: Progress | None = None
    ask: "Ask | None" = None  # None if the client can't be asked

    def text(self, name: str) -> str:
        """As it was sent; empty if it was left out."""
        return str(self.arguments.get(name) or "")

    def number(self, name: str, default: float) -> float:
        value = _unquoted(self.arguments.get(name))
        return value if isinstance(value, int | float) else default

    async def opened(self, name: str) -> str:
        """A string argument with its shape wrappers opened. Raises WrapperError."""
        text = self.text(name)
        return await self.shield.open(text, name) if self.shield else text


Handler = Callable[[ToolCall], Awaitable[ToolResult]]
