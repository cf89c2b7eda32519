import json
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, RootModel, create_model

from moot.providers.http.schemas import BOUNDS, portable_schema
from moot_actors.calls.model import ReplySchema


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    first: Cat = Field(description="The eldest.")
    title: str = Field(max_length=5)
    default: int = Field(3, ge=1, le=9)
    note: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


def portable(model, enforced=BOUNDS):
    return portable_schema(ReplySchema("home", model.model_json_schema()), enforced)


def test_a_reply_that_fits_the_portable_schema_fits_the_model():
    reply = {"pet": {"kind": "dog"}, "first": {"kind": "cat"}, "title": "x", "default": 1, "note": None}
    validator = jsonschema.Draft202012Validator(portable(Home))

    assert validator.is_valid(reply)
    assert Home.model_validate(reply).pet == Dog(kind="dog")
    for change in ({"default": None}, {"default": 10}, {"extra": 1}, {"first": {"kind": "dog"}}):
        assert not validator.is_valid(reply | change)


def test_keywords_that_a_vendor_rejects_are_gone_but_fields_of_those_names_stay():
    schema = portable(Home)

    assert schema["required"] == ["pet", "first", "title", "default", "note"]
    for keyword in ("$ref", "$defs", "oneOf", "const", "discriminator", "maxLength"):
        assert f'"{keyword}"' not in json.dumps(schema)


def test_what_cannot_be_enforced_is_described():
    properties = portable(Home, frozenset())["properties"]

    assert properties["default"] == {
        "type": "integer",
        "description": "(maximum: 9) (minimum: 1) (default: 3)",
    }
    assert properties["first"]["description"] == "The eldest."


@pytest.mark.parametrize("field", [Tree, dict[str, int], Any, list[Any], tuple[int, str]])
def test_a_schema_that_strictness_would_change_is_not_sent(field):
    assert portable(create_model("Holder", value=(field, ...))) is None


def test_the_root_must_be_an_object():
    assert portable(RootModel[list[int]]) is None
