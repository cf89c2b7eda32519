"""The base of every value that is stored, sent to a worker or shown to a user."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Record(BaseModel):
    """Frozen, with snake_case attributes and camelCase JSON."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        # A command pays only for the validators that it uses.
        defer_build=True,
    )
