"""The kinds of record that the catalog describes: their fields, their defaults and the types in which they are kept."""

import json
import re
from collections import defaultdict
from copy import deepcopy
from functools import cache

from fastlymcpd.catalog.catalog import load_catalog

from .facts import CREATED, DELETED, EVERY_LOGGING_ENDPOINT, FACTS, FLAGS, LISTS, NUMBERS, UPDATED, VERSIONED, Facts
from .wire import JSON_API, message, random_text, timestamp

# The older API answers 200 to every write, lists in bare arrays, and shows a field that is not set as null.
OLDER_API = ("/service/", "/user/", "/resources/stores/config/", "/customer/{}/contacts/")
SET_BY_FASTLY = {"id", CREATED, UPDATED, DELETED}
SET_BY_THE_PATH = {"service_id", "version"}


def template_of(operation):
    return re.sub(r"\{[^}]*\}", "{}", operation.path)


@cache
def operations():
    """The catalog's operations, by template and then by verb."""
    found = defaultdict(dict)
    for operation in load_catalog().operations:
        found[template_of(operation)][operation.verb] = operation
    return dict(found)


def match(verb, path):
    """The operation whose path has exactly these segments, or None. The catalog also forgives stray slashes."""
    for operation, _ in load_catalog().match(verb, path):
        wanted, given = operation.path.split("/"), path.split("/")
        if len(wanted) == len(given) and all(a == b or ("{" in a and b) for a, b in zip(wanted, given, strict=True)):
            return operation
    return None


def blank(type_name, depth=3):
    """An empty value of one of the catalog's types."""
    if type_name.startswith("["):
        return []
    if fields := load_catalog().fields(type_name):
        return {field.name: blank(field.type, depth - 1) for field in fields} if depth else {}
    return {} if type_name == "Object" or type_name.startswith("{") else None


def _model(type_name):
    """The types of a model's fields, or of its attributes if it is a JSON:API document."""
    types = {field.name: field.type for field in load_catalog().fields(type_name)}
    inner = types.get("data") or types.get("attributes")
    return _model(inner) if inner else types


class Kind:
    def __init__(self, template):
        self.template, self.facts = template, FACTS.get(template, Facts())
        self.name = template.removeprefix(VERSIONED)
        self.versioned = template.startswith(VERSIONED)
        self.older = f"{template}/".startswith(OLDER_API)
        self.key = self.facts.key or ("name" if self.versioned else "id")
        own, members = operations().get(template, {}), operations().get(template + "/{}", {})
        every = [*own.values(), *members.values()]
        self.json_api = any(JSON_API in (each.content_type, each.accept) for each in every)
        self.dates = self.facts.dates
        if self.dates is None:
            self.dates = (CREATED, UPDATED, DELETED) if self.older else (CREATED, UPDATED)
        self.types, stated = {}, {}
        for param in (param for each in every if each.writes for param in each.params):
            if param.location == "body":
                self.types |= _model(param.type)
            elif param.location == "form":
                self.types[param.wire_name.removesuffix("[]")] = param.type
                stated[param.wire_name] = param.default
        self._ignored = SET_BY_FASTLY | (SET_BY_THE_PATH if self.older else set())
        self.defaults = dict(self.facts.fields or {})
        self.defaults = self._find_defaults(members.get("GET") or own.get("POST") or own.get("GET"), stated)

    def _find_defaults(self, reader, stated):
        found = {}
        if self.older:
            found = dict.fromkeys(self.types)
        elif self.facts.fields is None and reader:
            found = {name: [] if kind.startswith("[") else None for name, kind in _model(reader.return_type).items()}
        if self.name.startswith("logging/"):
            found |= {name: self._stored(name, text) for name, text in stated.items() if text not in ("", "null")}
            found |= EVERY_LOGGING_ENDPOINT
        unwanted = self._ignored | set(self.facts.absent)
        return {name: value for name, value in found.items() if name not in unwanted} | self.defaults

    def new(self, fields):
        """A record with its defaults, id and dates. `fields` are kept as they are."""
        made = [*self.facts.shown_once, *(["id"] if self.facts.has_id else [])]
        made += [] if self.key == "name" else [self.key]
        dates = {name: None if name == DELETED else timestamp() for name in self.dates}
        return deepcopy(self.defaults) | {name: random_text() for name in made} | dates | fields

    def accept(self, sent):
        """What Fastly keeps of a request's fields. It ignores those it does not know, and a null resets one."""
        known = self.types.keys() | self.defaults.keys() | {*self.facts.write_only, "relationships"}
        return {
            name: deepcopy(self.defaults.get(name)) if value is None else self._stored(name, value)
            for name, value in sent.items()
            if name not in self._ignored and (name in known or not self.types)
        }

    def _stored(self, name, value):
        if not self.older:
            return value
        declared, default = self.types.get(name, ""), self.defaults.get(name)
        if declared.startswith("[") and isinstance(value, str):
            return _list_from(name, value)
        if isinstance(value, dict):
            return {key: _number(key, part) if key == "status" else part for key, part in value.items()}
        if isinstance(value, list):
            return value
        typed = self.facts.typed or name in NUMBERS or isinstance(default, int)
        if isinstance(default, bool) or (typed and declared == "Boolean"):
            return str(value).lower() in ("1", "true")
        if name in FLAGS or declared == "Boolean":
            return "1" if value in ("1", 1) else "0"
        if isinstance(default, int) or (typed and declared == "Number") or name in NUMBERS:
            return default if value == "" else _number(name, value)
        return str(value)


def _number(name, value):
    if not re.fullmatch(r"-?[0-9]+", str(value)):
        raise message(400, "Bad request", f"'{name}' must be a whole number")
    return int(value)


def _list_from(name, text):
    try:
        return json.loads(text) if text.startswith("[") else [text] if text else []
    except ValueError:
        raise message(400, "Bad request", f"'{name}' must be a list") from None


@cache
def kind_at(template):
    return Kind(LISTS.get(template, template))
