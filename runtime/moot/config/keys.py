"""Finding the keys that the schema does not have, and what each was probably meant to be."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from moot.config.documents import Document, KeyPath, show_key
from moot.config.schema import Config


@dataclass(frozen=True)
class UnknownKey:
    path: KeyPath
    meant: str | None
    known: tuple[str, ...]

    @property
    def is_respelling(self) -> bool:
        """Whether it differs from a known key only in case, dashes or underscores."""
        return _letters(str(self.path[-1])) in map(_letters, self.known)

    @property
    def surely_meant_section(self) -> str | None:
        """The first part of `meant`, if the match is close: "providers" is a typo, and "notes" is not."""
        if self.meant is None:
            return None
        parts = self.meant.split(".")
        return parts[0] if nearest(str(self.path[-1]), parts[-1:], cutoff=0.8) else None

    def __str__(self) -> str:
        known = ", ".join(self.known)
        advice = f'did you mean "{self.meant}"?' if self.meant else f"the keys here are {known}"
        return f"{show_key(self.path)}: unknown key; {advice}"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    import difflib

    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def unknown_keys(document: Document) -> list[UnknownKey]:
    return list(_unknown_in(document, Config, ()))


def _unknown_in(value: Any, annotation: Any, path: KeyPath) -> Iterator[UnknownKey]:
    if not isinstance(value, dict):
        return
    if get_origin(annotation) is Mapping:
        for key, inner in value.items():
            yield from _unknown_in(inner, get_args(annotation)[1], (*path, key))
    elif keys := _keys_of(annotation):
        for key, inner in value.items():
            if key in keys:
                yield from _unknown_in(inner, keys[key], (*path, key))
            else:
                yield UnknownKey((*path, key), _meant(key, keys), tuple(keys))


def _keys_of(annotation: Any) -> dict[str, Any]:
    """The keys of a section, or of an optional one, with their types."""
    for option in (annotation, *get_args(annotation)):
        if isinstance(option, type) and issubclass(option, BaseModel):
            fields = option.model_fields.items()
            return {field.alias or name: field.annotation for name, field in fields if not field.exclude}
    return {}


def _meant(key: str, keys: Mapping[str, Any]) -> str | None:
    return _find_deeper(key, keys) or nearest(key, keys)


def _find_deeper(key: str, keys: Mapping[str, Any]) -> str | None:
    """Return the path of a key that was put in the wrong section, such as `modes.budget.maxSpendUsd`."""
    for name, annotation in keys.items():
        if key in _keys_of(annotation):
            return f"{name}.{key}"
    for name, annotation in keys.items():
        if below := _find_deeper(key, _keys_of(annotation)):
            return f"{name}.{below}"
    return None


def _letters(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
