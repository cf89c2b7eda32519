"""Tell a file that a contestant staged by name from one that `git add -A` swept in.

An index does not say, so a hook in the private git folder notes each command that writes it.
"""

import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from moot_sandbox.git.staging import folders_of
from moot_sandbox.workspace.files import is_plain_file
from moot_sandbox.workspace.junk import Junk
from moot_sandbox.workspace.worktree_dir import WorktreeDir

_HOOK = r"""#!/bin/sh
{ printf '%s\0' "$GIT_PREFIX"; cat "/proc/$PPID/cmdline"; printf '\n\0'; } 2>/dev/null >>"$0.log"
exit 0
"""
_HOOK_PATH = "hooks/post-index-change"
_MAX_LOG_BYTES = 4 << 20


@dataclass
class Intent:
    named: set[str] = field(default_factory=set)
    """The files and folders given to `git add`. The whole tree is `.`."""

    def swept_in(self, path: str, junk: Junk) -> bool:
        """Whether a staged file was added only as part of a parent folder. Without a log, it was not."""
        around = {".", *(() if junk.kind == "binary" else folders_of(junk.root))}
        given = self.named.intersection((".", path, *folders_of(path)))
        return bool(given) and given <= around


def watch_staging(worktree_dir: WorktreeDir) -> None:
    hook = worktree_dir.git / _HOOK_PATH
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(_HOOK)
    hook.chmod(0o755)


def read_intent(worktree_dir: WorktreeDir, root: Path) -> Intent:
    """`root` is the checkout's, where the worktree may have appeared."""
    log, intent = worktree_dir.git / f"{_HOOK_PATH}.log", Intent()
    if not is_plain_file(log) or log.stat().st_size > _MAX_LOG_BYTES or not os.access(log, os.R_OK):
        return intent
    for command in os.fsdecode(log.read_bytes()).split("\0\n\0"):
        prefix, *words = command.split("\0")
        verb = next((at for at, word in enumerate(words) if word in ("add", "stage")), None)
        if verb is None:
            continue
        given = [word for word in words[verb + 1 :] if not word.startswith("-")]
        if not given and {"-u", "--update"}.isdisjoint(words):
            intent.named.add(".")
        for word in given:
            path = "." if word in (":/", ":/.") else posixpath.join(prefix, "." if word == "*" else word)
            for top in (worktree_dir.tree, root):
                if Path(path).is_relative_to(top):
                    path = str(Path(path).relative_to(top))
            intent.named.add(posixpath.normpath(path))
    return intent
