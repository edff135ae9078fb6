"""JSON Schemas for editors, generated from the models. `cli.editing` calls this.

pydantic's own would describe values after parsing: a rate as a number, and no shorthand. These
describe files as the manual spells them. The loader also takes other spellings, and checks more.
"""

import inspect
from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, PlainValidator
from pydantic.fields import FieldInfo

from testbed.scenario import catalogue
from testbed.scenario.cabling import LinkKeys
from testbed.scenario.catalogue import Catalogue
from testbed.scenario.model import ScaleSettings, Scenario
from testbed.scenario.policy import Pfc, Policy
from testbed.scenario.sites import Pools, SiteSettings
from testbed.scenario.workloads.base import Workload
from testbed.support.units import Amount

Schema = dict[str, Any]

FORMATS: dict[str, type[BaseModel]] = {"scenario": Scenario, "policy": Policy}
_TEXT: Schema = {"type": ["string", "number"]}
_SWITCH: Schema = {"enum": [True, False, "on", "off", "yes", "no"]}
# Only zero, and a probability such as 1e-3, go without a unit.
_QUANTITY: Schema = _TEXT | {"pattern": r"^\+?[0-9.]", "minimum": 0, "exclusiveMaximum": 1}
_SCALARS: dict[object, Schema] = {
    NoneType: {"type": "null"},
    bool: _SWITCH,
    int: {"type": "integer"},
    float: {"type": "number"},
    str: _TEXT,
    Amount: _QUANTITY,
}
_SHORTHAND: dict[type[BaseModel], Schema] = {
    Policy: {"type": "string"},
    LinkKeys: {"type": "array", "minItems": 2, "maxItems": 4},
    Pfc: _SWITCH,
    Pools: _QUANTITY,
    ScaleSettings: {"const": "auto"},
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def generate(name: str) -> Schema:
    """Give the schema of one of `FORMATS`."""
    writer = _Writer(catalogue.load())
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"fabriclab {name}",
        **writer.block(FORMATS[name]),
        "definitions": writer.definitions,
    }


def _any_of(choices: Iterable[Schema]) -> Schema:
    return {"anyOf": [each for choice in choices for each in choice.get("anyOf", [choice])]}


def _limits(notes: list[Any], keywords: dict[str, str]) -> Schema:
    return {new: getattr(n, old) for n in notes for old, new in keywords.items() if hasattr(n, old)}


def _lengths(notes: list[Any], noun: str) -> Schema:
    return _limits(notes, {"min_length": f"min{noun}", "max_length": f"max{noun}"})


class _Writer:
    def __init__(self, parts: Catalogue) -> None:
        self._parts = parts
        self.definitions: dict[str, Schema] = {}

    def block(self, model: type[BaseModel]) -> Schema:
        properties, required = {}, []
        for name, field in model.model_fields.items():
            key, entry = field.alias or name, self._value(field.annotation, field.metadata)
            if key == "kind" and field.annotation is str:
                entry = {"enum": list(self._parts.collectives.by_kind)}
            if field.examples:
                entry = entry | {"description": f"For example: {field.examples[0]}"}
            # A key that users must write has an example. The loader fills in the others.
            if field.is_required() and (field.examples or key == "kind"):
                required.append(key)
            properties[key] = entry
        if "server" in properties:  # a preset stands in for a site's other keys
            preset = {"anyOf": [{"required": required}, {"required": ["server", "servers"]}]}
            required = []
        else:
            preset = {}
        return {
            **preset,
            **({"description": inspect.cleandoc(model.__doc__)} if model.__doc__ else {}),
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    def _value(self, kind: Any, notes: Iterable[Any] = ()) -> Schema:
        origin, parts = get_origin(kind), get_args(kind)
        notes = [each for n in notes for each in (n.metadata if isinstance(n, FieldInfo) else [n])]
        if origin is Annotated:
            return self._value(parts[0], [*parts[1:], *notes])
        if kind is Workload:
            return _any_of(map(self._value, dict.fromkeys(self._parts.kinds.values())))
        if kind is SiteSettings:
            return self._value(self._parts.site)
        if origin in (Union, UnionType):
            return _any_of(self._value(part, () if part is NoneType else notes) for part in parts)
        if origin is Literal:
            return {"enum": [*parts, *[False] * ("off" in parts)]}
        if kind is float and any(isinstance(note, PlainValidator) for note in notes):
            return _QUANTITY
        plain = self._plain(kind, notes)
        if kind is str or not any(isinstance(note, BeforeValidator) for note in notes):
            return plain
        if origin is list:
            one = _any_of([plain["items"], {"type": "string"}])
            return _any_of([plain | {"items": one}, one])
        return _any_of([plain, {"type": "string"}, {"const": False}])

    def _plain(self, kind: Any, notes: list[Any]) -> Schema:
        if get_origin(kind) is list:
            items = self._value(get_args(kind)[0])
            return {"type": "array", "items": items, **_lengths(notes, "Items")}
        if get_origin(kind) is dict:
            each = self._value(get_args(kind)[1])
            return {"type": "object", "additionalProperties": each, **_lengths(notes, "Properties")}
        if kind in _SCALARS:
            return _SCALARS[kind] | _limits(notes, _BOUNDS)
        if kind.__name__ not in self.definitions:
            self.definitions[kind.__name__] = self.block(kind)
        block = {"$ref": f"#/definitions/{kind.__name__}"}
        short = [form for model, form in _SHORTHAND.items() if issubclass(kind, model)]
        return _any_of([block, *short]) if short else block
