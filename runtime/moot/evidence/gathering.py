"""The context that --context, --file and --diff ask for."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import trio

from moot.errors import UsageError
from moot.evidence.numbering import number_diff, number_file
from moot.evidence.sections import outline
from moot_sandbox.git.changes import read_changes
from moot_sandbox.git.program import GitError, git_text, readable

MAX_BYTES = 8 << 20

_TOO_LARGE = f"is over {MAX_BYTES >> 20} MB, which is more than Moot reviews"
_PATCH_START = re.compile(r"diff |--- |Index: |commit [0-9a-f]{7}|From [0-9a-f]{40}")


async def gather_context(
    project: Path, text: str | None, files: Sequence[str], diff: str | None, stdin: BinaryIO
) -> str:
    """`text` as it stands, then the files, then the diff. Raises `UsageError`.

    `diff` is None for no diff, "" for the uncommitted changes, or a revision. The file `-` is `stdin`.
    """
    parts = [text] if text else []
    size = 0
    for name in dict.fromkeys(files):
        data = await trio.to_thread.run_sync(_read, project, name, stdin, abandon_on_cancel=True)
        if (size := size + len(data)) > MAX_BYTES:
            raise UsageError(f"--file {readable(name)}: the input {_TOO_LARGE}. Pass less.")
        parts.append(_present(_shown_path(project, name), _decode(name, data)))
    if diff is not None:
        parts.append(await _changes(project, diff))
    return "\n".join(parts)


def _read(project: Path, name: str, stdin: BinaryIO) -> bytes:
    try:
        if name != "-":
            with (project / name).open("rb") as file:
                return file.read(MAX_BYTES + 1)
        if not stdin.isatty() and (data := stdin.read(MAX_BYTES + 1)).strip():
            return data
    except OSError as error:
        raise UsageError(f"--file {readable(name)}: {error.strerror or error}.") from None
    raise UsageError("--file -: nothing was piped to standard input.")


def _decode(name: str, data: bytes) -> str:
    # PowerShell's redirection writes UTF-16.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    if "\0" in data.decode(encoding, errors="replace"):
        raise UsageError(f"--file {readable(name)}: it is a binary file, and only text can be reviewed.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"--file {readable(name)}: line {line} is not UTF-8. Convert it to UTF-8.") from None


def _shown_path(project: Path, name: str) -> str:
    path = project / name
    return (
        "stdin"
        if name == "-"
        else readable(str(path.relative_to(project)) if project in path.parents else name)
    )


def _present(path: str, text: str) -> str:
    """A patch is numbered by the lines that it changes, since that is where its findings are."""
    if _PATCH_START.match(text) and outline(text).sections:
        return number_diff(text)
    return number_file(path, text)


async def _changes(project: Path, revision: str) -> str:
    try:
        root = Path(await git_text(project, "rev-parse", "--show-toplevel"))
        patch = await read_changes(root, revision or None)
    except GitError as error:
        raise UsageError(f"--diff: {error}") from None
    if not patch:
        raise UsageError(
            f"--diff: the diff is empty; nothing has changed since the merge base with {revision}."
            if revision
            else "--diff: the diff is empty; there are no uncommitted changes. "
            "To review a branch, name its base, as in --diff=main."
        )
    if len(patch) > MAX_BYTES:
        raise UsageError(f"--diff: the diff {_TOO_LARGE}. Pipe a part of it to --file -.")
    # One file in another encoding should not keep the rest from review. Its odd bytes show as escapes.
    return number_diff(patch.decode(errors="backslashreplace"))
