"""Copies of a repository's own files without the credentials that they may hold."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from moot_sandbox.git.program import NO_FETCH, git, split_paths

# What reading a checkout needs. Any other setting, such as an alias or a header, could hold a token.
_NEEDED = re.compile(
    r"""
      core\.(?!sshcommand|askpass|gitproxy).* | user\.(name|email) | lfs\.repositoryformatversion
    | (extensions|branch|submodule|filter|diff|status|log|index|feature|color|i18n|mailmap|blame|grep)\..*
    | remote\..*\.(url|pushurl|fetch|promisor|partialclonefilter)
    """,
    re.VERBOSE,
)
_INCLUDE = re.compile(r"include(if\..*)?\.path")
_WEB_LOGIN = re.compile(rb"(?i)((?:http|ftp)s?://)[^\s/]*@")
_WEB_QUERY = re.compile(rb"(?i)(https?://[^\s?]{1,2000})\?\S*")
_PASSWORD = re.compile(rb"(://[^\s/:]*):[^\s/]*@")
_HOLD_NO_URLS = ("objects", "refs", "lfs", "hooks", "rr-cache")


async def without_credentials(git_dir: Path, visible: Sequence[Path]) -> dict[Path, bytes]:
    """Return a clean copy of each file that needs one, for the submodules and worktrees too.

    A file that a config includes is cleaned if it lies in one of the `visible` folders, and else left out.
    """
    copies: dict[Path, bytes] = {}
    seen: set[Path] = set()
    for file, is_config in _files(git_dir):
        if is_config:
            await _clean_config(file, visible, copies, seen)
        elif (clean := _clean_urls(content := file.read_bytes())) != content:
            copies[file] = clean
    return copies


def _files(git_dir: Path) -> Iterator[tuple[Path, bool]]:
    """The configs, their backups, and the records of what was fetched or pulled from where."""
    for folder, folders, names in os.walk(git_dir):
        is_top = "HEAD" in names and Path(folder).name != "logs" and "refs" not in Path(folder).parts[-3:]
        in_logs = "logs" in Path(folder).relative_to(git_dir).parts
        if is_top:
            folders[:] = [name for name in folders if name not in _HOLD_NO_URLS]
        for name in names:
            is_config = is_top and name.startswith("config")
            file = Path(os.path.realpath(Path(folder, name)))
            if (is_config or in_logs or name == "FETCH_HEAD") and file.is_file() and os.access(file, os.R_OK):
                yield file, is_config


async def _clean_config(
    file: Path, visible: Sequence[Path], copies: dict[Path, bytes], seen: set[Path]
) -> None:
    if file in seen:
        return
    seen.add(file)
    listing = await git(Path("/"), "config", "--file", file, "--no-includes", "--list", "-z", ok=(0, 128))
    lines = []
    for entry in split_paths(listing):
        key, has_value, value = entry.partition("\n")
        if _INCLUDE.fullmatch(key):
            included = Path(os.path.realpath(file.parent / os.path.expanduser(value)))  # noqa: PTH111
            if not included.is_file() or not any(map(included.is_relative_to, visible)):
                continue
            if not await _is_tracked(included):  # A copy would show as a change.
                await _clean_config(included, visible, copies, seen)
        elif not _NEEDED.fullmatch(key):
            continue
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}" if has_value else f"\t{name}")
    clean = os.fsencode("".join(f"{line}\n" for line in lines))
    content = file.read_bytes()
    # A comment can hold an old token.
    is_whole = len(lines) == 2 * len(split_paths(listing)) and lines and not re.search(rb"[#;]", content)
    if not is_whole or _clean_urls(content) != content:
        copies[file] = clean


async def _is_tracked(file: Path) -> bool:
    return bool(
        await git(file.parent, "--literal-pathspecs", "ls-files", "--", file.name, env=NO_FETCH, ok=(0, 128))
    )


def _quoted(text: str) -> str:
    clean = os.fsdecode(_clean_urls(os.fsencode(text)))
    return '"' + clean.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _clean_urls(text: bytes) -> bytes:
    """In an HTTP URL the user name may be a token. In an SSH URL it is not secret."""
    return _PASSWORD.sub(rb"\1@", _WEB_QUERY.sub(rb"\1", _WEB_LOGIN.sub(rb"\1", text)))
