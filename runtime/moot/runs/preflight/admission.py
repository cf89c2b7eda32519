"""Context admission: a context is passed on whole or refused, never shortened."""

import hashlib

from moot.evidence.summary import Excess
from moot_actors.kernel.results import ContextAdmission


def admit(context: str, max_characters: int) -> ContextAdmission:
    size = len(context.encode("utf-16-le")) // 2
    return ContextAdmission(
        status="accepted" if size <= max_characters else "rejected",
        supplied_characters=size,
        max_characters=max_characters,
        sha256=hashlib.sha256(context.encode()).hexdigest(),
    )


def reject(excess: Excess, max_characters: int) -> ContextAdmission:
    return ContextAdmission(
        status="rejected",
        supplied_characters=excess.characters,
        max_characters=max_characters,
        sha256=excess.sha256,
    )


def explain_excess(excess: Excess, max_characters: int, can_split: bool) -> str:
    ways = "Review it in parts with --split, or leave" if can_split else "Send less, or leave"
    return (
        f"The context is {excess.characters:,} characters or more and the limit is {max_characters:,}. "
        f"{_name_largest(excess.largest)} {ways} files out with --exclude. "
        "The limit is set by --max-context (modes.maxContextChars)."
    )


def _name_largest(files: list[tuple[str, int]]) -> str:
    return f"Largest files: {', '.join(f'{path} ({size:,})' for path, size in files)}."


def explain_rejection(context: str, admission: ContextAdmission, can_split: bool) -> str:
    from moot.evidence.splitting import largest_files

    size = admission.supplied_characters
    sentences = [f"The context is {size:,} characters and the limit is {admission.max_characters:,}."]
    if largest := largest_files(context):
        sentences.append(_name_largest(largest))
    first_way = "Review it in parts with --split" if can_split else "Send less"
    sentences.append(f"{first_way}, or raise the limit with --max-context {size} (modes.maxContextChars).")
    return " ".join(sentences)
