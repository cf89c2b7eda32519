import json
from pathlib import Path

import jsonschema
import pytest

import moot
from moot.config.schema import Config
from support.models import FakeModel, review

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


def validate(document, name):
    jsonschema.validate(document, json.loads((SCHEMAS / f"{name}.json").read_text()))


def test_the_published_config_schema_takes_the_defaults_and_catches_a_mistake():
    validate(Config().model_dump(mode="json"), "config")
    validate({"modes": {"budget": {"maxSpendUsd": 0.5}}}, "config")
    with pytest.raises(jsonschema.ValidationError):
        validate({"modes": {"council": {"maxMembers": 17}}}, "config")


async def test_real_results_and_events_fit_the_published_schemas(tmp_path):
    events, members = [], [FakeModel(f"p/{name}", review("It leaks")) for name in "ab"]
    async with moot.open_runtime(project=tmp_path, approve=moot.approve_all) as runtime:
        council = await runtime.council("Safe?", members=members, on_event=events.append)
        refusals = [await runtime.arena("Do it"), await runtime.run("Do it")]
    assert council.findings
    for result in (council, *refusals):
        validate(json.loads(moot.render(result, "json")), f"{result.tool}-result")
    for event in events:
        validate(event.model_dump(mode="json"), "event")
