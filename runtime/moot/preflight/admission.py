"""Context admission: a context is passed on whole or refused, never shortened."""

import hashlib

from moot_actors.results import ContextAdmission


def admit(context: str, max_characters: int) -> ContextAdmission:
    size = len(context.encode("utf-16-le")) // 2
    return ContextAdmission(
        status="accepted" if size <= max_characters else "rejected",
        supplied_characters=size,
        max_characters=max_characters,
        sha256=hashlib.sha256(context.encode()).hexdigest(),
    )


def explain_rejection(context: str, admission: ContextAdmission, can_split: bool) -> str:
    from moot.evidence.splitting import largest_files

    size = admission.supplied_characters
    sentences = [f"The context is {size:,} characters and the limit is {admission.max_characters:,}."]
    if largest := largest_files(context):
        sentences.append(f"Largest files: {', '.join(f'{path} ({n:,})' for path, n in largest)}.")
    first_way = "Review it in parts with --split" if can_split else "Send less"
    sentences.append(f"{first_way}, or raise the limit with --max-context {size} (modes.maxContextChars).")
    return " ".join(sentences)
