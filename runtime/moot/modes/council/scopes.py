"""Decide what each council reads: the whole diff or a part of it, and the background that fits beside it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from moot.evidence.sections import outline
from moot.evidence.splitting import SplitError, overview, split_context
from moot.evidence.summary import Excerpt
from moot.requests import MAX_PARTS
from moot_actors.calls.prompt_budget import fitting
from moot_actors.council.review import Brief
from moot_actors.council.split import Scope

# Of a part's prompt, this much is kept for background when Moot chooses the size of the parts.
_SHARE_OF_BACKGROUND = 0.2
# Of the background, at most this much goes to telling what the other parts change.
_SHARE_OF_OVERVIEW = 0.25


def divide_to_fit(brief: Brief, own_length: int, max_prompt_bytes: int) -> list[Scope]:
    """Divide what Moot gathered. The first `own_length` characters are the caller's, and open every part.

    Raises `SplitError`.
    """
    own, gathered = brief.context[:own_length], brief.context[own_length:]
    opening = f"{own}\n" if own else ""
    room = max_prompt_bytes - replace(brief, context=f"{opening} ").prompt().size
    size = int(room * (1 - _SHARE_OF_BACKGROUND))
    return _scopes(brief, opening, gathered, size, size)


def divide_as_asked(brief: Brief, max_characters: int, max_prompt_bytes: int) -> list[Scope]:
    """Divide the whole context for `--split`, a diff that the caller pasted included. Raises `SplitError`."""
    room = max_prompt_bytes - replace(brief, context=" ").prompt().size
    return _scopes(brief, "", brief.context, max_characters, room)


def _scopes(brief: Brief, opening: str, text: str, max_characters: int, max_bytes: int) -> list[Scope]:
    pieces = split_context(text, max_characters, max_bytes)
    if len(pieces) > MAX_PARTS:
        raise SplitError(
            f"it would take {len(pieces)} parts, and the limit is {MAX_PARTS}; leave files out with --exclude"
        )
    return [Scope(replace(brief, context=opening + piece.text), piece.hunks) for piece in pieces]


def with_background(
    scopes: Sequence[Scope], excerpts: Sequence[Excerpt], max_bytes: int, max_prompt_bytes: int
) -> tuple[list[Scope], int]:
    """Add up to `max_bytes` to each part. Also return how many changed functions did not fit."""
    outlines = [outline(scope.brief.context).sections for scope in scopes]
    fitted, lacking = [], 0
    for scope, own in zip(scopes, outlines, strict=True):
        room = min(max_bytes, max_prompt_bytes - replace(scope.brief, background=" ").prompt().size)
        others = [section for sections in outlines if sections is not own for section in sections]
        words = set(re.findall(r"\w+", scope.brief.context)) if others else set()
        summary = fitting(list(overview(others, words)), room * _SHARE_OF_OVERVIEW)
        texts = ["--- what the other parts of this diff change ---\n", *summary] if summary else []
        paths = {section.path for section in own}
        wanted = [each for each in excerpts if each.about is None or each.about in paths]
        texts += fitting([each.text for each in wanted], room - len("".join(texts).encode()))
        lacking += sum(each.is_changed_function and each.text not in texts for each in wanted)
        fitted.append(replace(scope, brief=replace(scope.brief, background="".join(texts))))
    return fitted, lacking
