"""Fit a diff's background into what is left of each part's prompt."""

import re
from collections.abc import Sequence
from dataclasses import replace

from moot.evidence.relations import overview
from moot.evidence.sections import outline
from moot.evidence.summary import Excerpt
from moot_actors.calls.prompt_budget import fitting
from moot_actors.council.split import Scope

# Of the background's room, at most this goes to telling what the other parts change.
_SHARE_OF_OVERVIEW = 0.25


def with_background(
    scopes: Sequence[Scope], excerpts: Sequence[Excerpt], most: int, largest: int
) -> tuple[list[Scope], int]:
    """Add up to `most` bytes to each part, within a prompt of `largest`. Count the functions left out."""
    outlines = [outline(scope.brief.context).sections for scope in scopes]
    fitted, lacking = [], 0
    for scope, own in zip(scopes, outlines, strict=True):
        left = min(most, largest - replace(scope.brief, background=" ").prompt().size)
        others = [section for sections in outlines if sections is not own for section in sections]
        words = set(re.findall(r"\w+", scope.brief.context)) if others else set()
        told = fitting(list(overview(others, words)), left * _SHARE_OF_OVERVIEW)
        texts = ["--- what the other parts of this diff change ---\n", *told] if told else []
        paths = {section.path for section in own}
        wanted = [each for each in excerpts if each.about is None or each.about in paths]
        texts += fitting([each.text for each in wanted], left - len("".join(texts).encode()))
        lacking += sum(each.is_changed_function and each.text not in texts for each in wanted)
        fitted.append(replace(scope, brief=replace(scope.brief, background="".join(texts))))
    return fitted, lacking
