"""The JSON schemas of the config, the results and the events; the reference page; and the method stubs."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import method_stubs
import reference
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

import moot
from moot.config.schema import Config

FOLDER = Path(__file__).parents[1] / "docs/schemas"
OUTPUTS: dict[str, Any] = {
    "council-result": moot.CouncilResult,
    "arena-result": moot.ArenaResult,
    "campaign-result": moot.CampaignResult,
    "run-result": moot.AgentResult,
    "apply-result": moot.ApplyResult,
    "event": moot.Event,
}


class WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schemas() -> Iterator[tuple[str, dict[str, Any]]]:
    yield "config", Config.model_json_schema(schema_generator=WithoutFieldTitles)
    for name, kind in OUTPUTS.items():
        yield name, TypeAdapter(kind).json_schema(mode="serialization", schema_generator=WithoutFieldTitles)


def generated() -> Iterator[tuple[Path, str]]:
    for name, schema in schemas():
        text = json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=1)
        yield FOLDER / f"{name}.json", f"{text}\n"
        if name == "config":
            yield FOLDER.with_name("reference.md"), reference.page(schema)
    yield FOLDER.parents[1] / "runtime/moot/methods.pyi", method_stubs.stubs()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if one is out of date")
    check = parser.parse_args().check
    for path, text in generated():
        if not check:
            path.write_text(text)
        elif not path.is_file() or path.read_text() != text:
            sys.exit(f"{path} is out of date. Run scripts/schemas.")


if __name__ == "__main__":
    main()
