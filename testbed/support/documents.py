"""The base of the JSON documents that fabriclab writes: summaries, comparisons and plans.

Inside fabriclab these travel as models. Their JSON, and their JSON Schemas, come from the models.

`results.summary`, `results.comparison` and `capacity.document` define the main ones.
"""

import math
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

Json = dict[str, Any]
"""A JSON object, as parsed from a user's file or as handed to the user at the very end."""
Number = Annotated[int | float, WithJsonSchema({"type": "number"})]
"""A number that is written as it came, so that 1 does not become 1.0."""


class Document(BaseModel):
    """A JSON object. A field with a default is left out of the JSON unless it was given."""

    model_config = ConfigDict(populate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _plain_values(cls, data: Any) -> Any:
        return _plain(data)

    def to_json(self) -> Json:
        """Give the document as users get it."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def schema_of(name: str, model: Any) -> Json:
    """Give the JSON Schema of a document's model, or of a union of several."""
    own = TypeAdapter[Any](model).json_schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **own,
        "title": f"fabriclab {name}",
    }


def damage(error: Exception) -> str:
    """Say in a few words what an error shows to be wrong with a saved document."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part not in ("int", "float"))
        return (
            f"'{key}' is missing"
            if first["type"] == "missing"
            else f"'{key}' cannot be {first['input']!r:.60}"
        )
    return f"{error} is missing" if isinstance(error, KeyError) else repr(error)


def _plain(value: Any) -> Any:
    """Replace numpy's types with Python's, and NaN, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and math.isnan(value) else value
