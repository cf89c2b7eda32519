"""The instructions that a project gives its agents."""

import os
from contextlib import suppress
from pathlib import Path

from moot_actors.agent.assignment import Assignment
from moot_actors.agent.tool import clip
from moot_actors.agent.window import result_limit

RULES_FILE = "AGENTS.md"
MOST_BYTES = 32_000


def project_rules(assignment: Assignment) -> str:
    """Return a paragraph for each AGENTS.md from the repository's root down to the workspace."""
    workspace = assignment.sandbox.cwd.resolve()
    folders = [workspace, *workspace.parents]
    root = next((each for each in folders if os.path.lexists(each / ".git")), workspace)
    paragraphs = []
    for folder in reversed(folders[: folders.index(root) + 1]):
        if text := _read(folder / RULES_FILE, root):
            name = str((folder / RULES_FILE).relative_to(root))
            shown = clip(assignment.run.secrets.hide_output(text, name), result_limit(assignment.member))
            paragraphs.append(f"\n\nThe project's {name} says how to work here:\n{shown}")
    return "".join(paragraphs)


def _read(file: Path, root: Path) -> str:
    """It is often a link to another such file, and must not be one to anything else."""
    real = Path(os.path.realpath(file))
    with suppress(OSError):
        if real.is_relative_to(root) and real.suffix.lower() == ".md" and real.is_file():
            with real.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(MOST_BYTES).strip()
    return ""
