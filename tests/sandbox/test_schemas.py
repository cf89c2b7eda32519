from typing import Literal

import pytest
from pydantic import BaseModel, Field

from moot_records.schemas import CannotFlatten, flatten


class Part(BaseModel):
    """A part."""

    title: str = "none"
    default: dict[str, int] = {"title": 1}


class Whole(BaseModel):
    parts: dict[str, list[Part]]
    spare: Part | None = Field(default=None, description="The spare.")
    size: int | Literal["auto"] | None = None


class Tree(BaseModel):
    children: list["Tree"]


def test_references_are_inlined_everywhere_and_only_keywords_are_dropped():
    flat = flatten(Whole.model_json_schema())

    assert "$" not in str(flat)
    assert flat["properties"]["parts"]["additionalProperties"]["items"]["properties"] == {
        "title": {"type": "string", "default": "none"},
        "default": {"type": "object", "additionalProperties": {"type": "integer"}, "default": {"title": 1}},
    }


def test_null_can_be_taken_out_of_unions_and_the_other_options_stay():
    fields = flatten(Whole.model_json_schema(), nullable=False)["properties"]

    assert (fields["spare"]["type"], fields["spare"]["description"]) == ("object", "The spare.")
    assert fields["size"] == {"anyOf": [{"type": "integer"}, {"type": "string", "const": "auto"}]}


@pytest.mark.parametrize("schema", [Tree.model_json_schema(), {"$ref": "#/$defs/Missing"}])
def test_a_schema_with_no_flat_form_is_refused(schema):
    with pytest.raises(CannotFlatten):
        flatten(schema)
