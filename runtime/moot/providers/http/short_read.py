"""Notices a server that cut a prompt to fit its window and answered all the same."""

import re

from moot.providers.http.failures import RAISE_WINDOW
from moot_actors.calls.model import ModelError, ModelRequest, Usage

# No window is this small, so such a count is a placeholder or the uncached tail of a prompt.
_SMALLEST_WINDOW = 128
_MOST_CHARACTERS_PER_TOKEN = 5
# Pieces that tokenizers seldom join: a few CJK characters, a word, some digits, a run of punctuation.
_PIECE = r"[\u3040-\ud7af]{1,3}|[^\w\s]?[^\W\d\u3040-\ud7af]{1,16}|\d{1,3}|[^\w\s]+"  # Slow to compile.
_MARGIN = 0.8
# A prompt of fewer tokens fits every window in real use, so a low count of it is only a rough one.
_ALWAYS_FITS = 512


def check_prompt_was_read(request: ModelRequest, usage: Usage | None, *, local: bool) -> None:
    """Raise `ModelError` if the reported input is too small by two measures, length and pieces.

    Moot has no tokenizer, so it errs towards silence. Tools are left out, as some templates ignore them.
    """
    if usage is None or usage.input_tokens < _SMALLEST_WINDOW:
        return
    # A server may be self-hosted without being declared local, but suspicion then needs more ground.
    if not local and not _looks_like_window(usage.input_tokens):
        return
    # Servers disagree on whether the count includes cached tokens.
    read = usage.input_tokens + usage.cache_read_tokens
    texts = [request.system, *(message.text for message in request.messages)]
    if read * _MOST_CHARACTERS_PER_TOKEN >= sum(map(len, texts)):
        return
    sent = int(_MARGIN * sum(len(re.findall(_PIECE, text)) for text in texts))
    if sent > max(read, _ALWAYS_FITS):
        cause = f"the server read only {usage.input_tokens:,} tokens of a prompt of at least {sent:,}"
        raise ModelError("too_large", f"{cause}; {RAISE_WINDOW}")


def _looks_like_window(tokens: int) -> bool:
    """A power of two from 2,048, give or take the few tokens that a server keeps or adds."""
    return any(abs(tokens - 2**power) <= 8 for power in range(11, 21))
