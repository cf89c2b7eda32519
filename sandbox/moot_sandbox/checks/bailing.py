"""Keep a JavaScript runner from stopping at its first failure, which would hide the other tests' results.

No argument or variable reaches every runner behind a package script, so `no_bail.cjs` is loaded into each
Node process. That is done only in a project that asks a runner to stop.
"""

import re
from collections.abc import Sequence

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.checks.node_hooks import preloading, writing_hook
from moot_sandbox.ecosystems.project import Files, read_text

_SETTINGS = re.compile(
    r"(^|/)(package\.json|Makefile|\.mocharc\.\w+|mocha\.opts|(jest|vite|vitest)\.config\.\w+)$"
)
_BAILS = re.compile(r"(?<!no-)\bbail\b|(^|(mocha|jest|uvu)\b.* )-b\b|jasmine.* --fail-fast", re.M)


def with_bailing_marked(checks: Sequence[CheckSpec], files: Files) -> list[CheckSpec]:
    """Mark the checks whose runner may be set to stop, by their command or by the project's files."""
    settings = filter(_SETTINGS.search, files) if any(path.endswith("package.json") for path in files) else ()
    in_files = any(_BAILS.search(read_text(files, path)) for path in settings)
    return [
        check.model_copy(update={"may_bail": True})
        if check.essential and (in_files or _BAILS.search(check.command))
        else check
        for check in checks
    ]


def without_bail(command: str) -> str:
    """Return the command in a form whose JavaScript runners go on after a failure."""
    lines = [
        f"moot_hook=$(mktemp -d)/no_bail.cjs && {writing_hook('$moot_hook', 'no_bail.cjs')} || exit 127",
        preloading("$moot_hook"),
        command,
    ]
    return "\n".join(lines)
