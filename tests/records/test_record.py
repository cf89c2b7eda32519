from typing import Generic, TypeVar

from pydantic import Field

from moot_records import Record

T = TypeVar("T")


class Parcel(Record):
    weight_grams: int
    """With its wrapping."""
    label: str = Field(default="", alias="LABEL")
    """As printed."""
    fragile: bool = False


class Crate(Parcel, Generic[T]):
    label: str = ""
    """As stencilled."""
    content: T


def descriptions(model, **options):
    properties = model.model_json_schema(**options)["properties"]
    return {name: schema["description"] for name, schema in properties.items() if "description" in schema}


def test_a_schema_describes_fields_by_their_docstrings():
    assert descriptions(Parcel) == {"weightGrams": "With its wrapping.", "LABEL": "As printed."}
    assert descriptions(Parcel, by_alias=False)["weight_grams"] == "With its wrapping."


def test_descriptions_are_inherited_and_can_be_replaced():
    assert descriptions(Crate[int]) == {"weightGrams": "With its wrapping.", "label": "As stencilled."}
