"""The report of a tool that has no view of its own: the fields that its result adds, by name."""

import json
from collections.abc import Iterator

from moot.reports.document import Block, Bullets, Code, Label, Listing, Paragraph
from moot.reports.views.common import closing, opening
from moot_actors.kernel.results import EnsembleResult, RunResult


def general_report(result: RunResult) -> Iterator[Block]:
    yield from opening(_title(result.tool), result)
    own_fields = result.model_dump(mode="json", by_alias=False, exclude=set(EnsembleResult.model_fields))
    for name, value in own_fields.items():
        if value not in (None, "", [], {}):
            yield from _field(Label(f"{_title(name)}:"), value)
    yield from closing(result)


def _title(name: str) -> str:
    return name.replace("_", " ").strip().capitalize()


def _field(label: Label, value: object) -> list[Block]:
    match value:
        case str() if "\n" in value:
            return [Paragraph(label), Listing(value)]
        case str():
            return [Paragraph([label, " ", value])]
        case list() if all(isinstance(item, str) for item in value):
            return [Paragraph(label), Bullets(value)]
        case list() | dict():
            return [Paragraph(label), Listing(json.dumps(value, indent=2, ensure_ascii=False))]
    return [Paragraph([label, " ", Code(json.dumps(value))])]
