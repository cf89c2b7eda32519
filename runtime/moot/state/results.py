"""Results and events as stored text, and back."""

import json

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from moot.errors import StateError
from moot.registry import OPERATIONS, load_entry
from moot.reports.text import printable_json
from moot_actors.kernel.results import RunResult
from moot_records import Record


def to_json(record: Record) -> str:
    try:
        return record.model_dump_json()
    except PydanticSerializationError:
        # A lone surrogate, as in a file name that is not UTF-8. This slower way replaces it.
        return json.dumps(json.loads(printable_json(record.model_dump(mode="json"))))


def parse_result(tool: str, stored: str) -> RunResult:
    """The tool's own type of result. Raises `StateError` if this version of Moot cannot read it."""
    kind: type[RunResult] = load_entry(tool).result if tool in OPERATIONS else RunResult
    try:
        return kind.model_validate_json(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "result"
        raise StateError(
            f"the stored result cannot be read ({where}: {first['msg']}). "
            "It is damaged, or a newer Moot wrote it"
        ) from error
