"""Parse a structured reply. Small JSON errors are repaired, and anything else is invalid."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from moot_actors.calls.model import ModelError, Reply
from moot_actors.calls.prompts import Prompt, T

_DECODER = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'\{\s*["}]')
_FILLED_LIST = re.compile(r'"(\w+)"\s*+:\s*+\[\s*+[^\],]')
_REASONING_START = re.compile(r"\s*<(think|thinking|reasoning)>", re.IGNORECASE)
_REASONING_END = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)
_UP_TO_TRAILING_COMMA = re.compile(r'((?:[^",]++|"(?:[^"\\\n]++|\\.)*+"?|,(?!\s*+[}\]]))*+),?')
# Parsing a reply blocks the event loop, so these limits bound that work.
_MAX_OBJECTS = 50
_MAX_REPAIRS = 2
_MAX_VALUES = 40_000
MAX_LINES = 200


def read_reply(reply: Reply, prompt: Prompt[T]) -> T:
    """Raises `ModelError`, `refused` or `invalid`, saying why the reply cannot be used."""
    if reply.ending == "refused":
        raise ModelError("refused", "the model declined to answer")
    if reply.ending == "truncated":
        raise ModelError("invalid", "the reply was cut off at the model's output limit")
    problem = "it holds no JSON object" if reply.text.strip() else "it is empty"
    try:
        text = _without_reasoning(reply.text)
        # A model that drafts and then answers means the last one.
        objects = list(_objects(text))
        _refuse_huge(objects)
        for found in reversed(objects):
            candidate = json.dumps(found, ensure_ascii=False).encode(errors="replace")
            try:
                value = prompt.reply.model_validate_json(candidate)
            except ValidationError as error:
                first = error.errors(include_url=False, include_input=False)[0]
                problem = f"{'.'.join(map(str, first['loc'])) or 'the object'}: {first['msg']}"
                continue
            _refuse_empty_example(candidate.decode(), text)
            _refuse_split_answer(found, objects)
            if prompt.check:
                prompt.check(value)
            return value
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise ModelError("invalid", f"the reply is not a valid {prompt.name} ({clip(problem, 200)})")


def _refuse_huge(objects: list[Any]) -> None:
    """No real reply has this many values, and validating them would be slow."""
    values = list(objects)
    for value in values:
        if isinstance(value, dict | list):
            if len(values) + len(value) > _MAX_VALUES:
                raise ValueError(f"it holds over {_MAX_VALUES:,} values")
            values.extend(value.values() if isinstance(value, dict) else value)


def _refuse_empty_example(chosen: str, text: str) -> None:
    """An empty example beside the real answer, even a broken one, must not be read as "no findings"."""
    if _FILLED_LIST.search(chosen):
        return
    if filled_elsewhere := set(_FILLED_LIST.findall(text)) & json.loads(chosen).keys():
        raise ValueError(f"it holds one object with {min(filled_elsewhere)} and one without")


def _refuse_split_answer(chosen: dict[str, Any], objects: list[Any]) -> None:
    """If an answer is split over several objects, the last one must not be taken for all of it."""
    for other in objects:
        for name, value in other.items():
            if value and isinstance(value, list) and chosen.get(name, value) != value:
                raise ValueError(f"it holds two objects with different {name}")


def _without_reasoning(text: str) -> str:
    if text.lstrip().startswith(("{", "```")):
        return text
    # Some chat templates put the opening tag in the prompt, so only the closing one is seen.
    if end := _REASONING_END.search(text):
        return text[end.end() :]
    if _REASONING_START.match(text):
        raise ValueError("its reasoning block is never closed")
    return text


def _objects(text: str) -> Iterator[Any]:
    """The outermost JSON objects in the text."""
    position = repairs = 0
    for _ in range(_MAX_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        text = text[start.start() :]
        try:
            value, position = _DECODER.raw_decode(text)
        except json.JSONDecodeError as error:
            if repairs < _MAX_REPAIRS and _is_at_comma(text, error.pos):
                text, position, repairs = "".join(_UP_TO_TRAILING_COMMA.findall(text)), 0, repairs + 1
            elif _OBJECT_START.search(text, error.pos):
                position = error.pos
            else:
                raise ValueError("its JSON is broken or cut off") from None
        else:
            yield value
    raise ValueError("it holds too many JSON objects")


def _is_at_comma(text: str, position: int) -> bool:
    """Python reports a trailing comma at the comma, or before 3.13 at the bracket after it."""
    following = text[position : position + 1]
    return following == "," or (following in "}]" and text[:position].rstrip().endswith(","))


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def clipped(most: int) -> BeforeValidator:
    """For a text field of a reply: over-long text is shortened, and a number is taken as text."""

    def coerce(value: Any) -> Any:
        return clip(str(value).strip(), most) if type(value) in (str, int, float) else value

    return BeforeValidator(coerce)


def _listed(value: Any) -> Any:
    if isinstance(value, list) and len(value) > MAX_LINES:
        raise ValueError(f"it has {len(value)} entries, and the limit is {MAX_LINES}")
    return [] if value is None else [value] if isinstance(value, str) else value


Lines = Annotated[list[Annotated[str, clipped(1_000)]], BeforeValidator(_listed)]
