"""Remove the names of members, models and vendors from text that another model will read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from moot_actors.calls.members import Member

HIDDEN = "[name]"

# Each also hides a version that follows it, as in "Claude Opus 5.5" or "gpt-5-mini".
_KNOWN_NAMES = (
    "alibaba", "anthropic", "chatgpt", "claude", "codestral", "codex", "cohere", "copilot", "deepmind",
    "deepseek", "devstral", "gemini", "gemma", "glm", "google", "gpt", "grok", "groq", "haiku", "kimi",
    "llama", "magistral", "meta ai", "minimax", "mistral", "mixtral", "moonshot", "ollama", "openai",
    "opencode", "openrouter", "opus", "qwen", "sonnet", "tongyi", "x.ai", "xai", "zhipu",
    "通义千问", "深度求索", "智谱", "文心一言",
)  # fmt: skip
# A provider or model may have one of these names, but findings need them as ordinary words.
_ORDINARY_WORDS = frozenset(
    {"default", "local", "cloud", "model", "main", "test", "large", "small", "big", "fast", "slow", "command"}
)
_COMMENT = re.compile(r'(?:(?<![^\s+-])(?:#|//|/?\*|--\s|<!--|""")|(?i:\b(?:by|author)\b)).*')


class Blinder:
    def __init__(self, members: Iterable[Member]) -> None:
        self._members = tuple(members)
        self._originals: defaultdict[str, set[str]] = defaultdict(set)

    def hide(self, text: str) -> str:
        hidden, names = self._pattern.subn(HIDDEN, text)
        if names:
            self._originals[hidden].add(text)
        return hidden

    def hide_in_code(self, code: str) -> str:
        """Hide names in comments, and elsewhere only members' ids, since code may use a vendor's library."""
        for member in self._members:
            code = code.replace(member.id, HIDDEN)
        return _COMMENT.sub(lambda comment: self._pattern.sub(HIDDEN, comment[0]), code)

    def restore(self, copied: str) -> str:
        """The text that `hide` turned into this, if there is just one. Otherwise it stays as it is."""
        originals = self._originals.get(copied, ())
        return next(iter(originals)) if len(originals) == 1 else copied

    def hide_values(self, fields: Mapping[str, str | None]) -> dict[str, str]:
        return {name: self.hide(text) for name, text in fields.items() if text}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        names = set(_KNOWN_NAMES)
        for member in self._members:
            parts = {*member.id.split("/"), member.id.partition("/")[2], member.family}
            names.add(member.id)
            names.update(filter(_is_distinctive, parts))
        choices = "|".join(re.escape(name) for name in sorted(names, key=lambda name: (-len(name), name)))
        version = r"(?:[ -]?\d[a-z0-9]*(?:[.:-][a-z0-9]+)*)?"
        # Not \b: a name must be found inside text that has no spaces, and in snake_case.
        return re.compile(rf"(?<![a-z0-9])(?:{choices}){version}(?![a-z])", re.IGNORECASE)


def _is_distinctive(name: str) -> bool:
    """A name of two characters counts only if it looks like "o3"."""
    return name.lower() not in _ORDINARY_WORDS and (len(name) > 2 or bool(re.fullmatch(r"\D\d", name)))
