"""Results and events as stored text, and back."""

import json

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from moot.errors import StateError
from moot.reports.text import printable_json
from moot_actors.agent.results import AgentResult
from moot_actors.arena.results import ArenaResult, CheckResult
from moot_actors.campaign.results import CampaignResult
from moot_actors.council.results import CouncilResult
from moot_actors.kernel.results import RunResult
from moot_records import Record

_RESULT_TYPES: dict[str, type[RunResult]] = {
    "council": CouncilResult,
    "arena": ArenaResult,
    "check": CheckResult,
    "campaign": CampaignResult,
    "run": AgentResult,
}


def to_json(record: Record) -> str:
    try:
        return record.model_dump_json()
    except PydanticSerializationError:
        # A lone surrogate, as in a file name that is not UTF-8. This slower way replaces it.
        return json.dumps(json.loads(printable_json(record.model_dump(mode="json"))))


def parse_result(tool: str, stored: str) -> RunResult:
    """The tool's own type of result. Raises `StateError` if this version of Moot cannot read it."""
    try:
        return _RESULT_TYPES.get(tool, RunResult).model_validate_json(stored)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "result"
        raise StateError(
            f"the stored result cannot be read ({where}: {first['msg']}). "
            "It is damaged, or a newer Moot wrote it"
        ) from error
