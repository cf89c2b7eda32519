"""Read the hidden acceptance tests, and make the check jobs run them."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from moot.errors import UsageError
from moot.requests.arena import ArenaRequest
from moot_sandbox.check_records import CheckSpec, Overlay
from moot_sandbox.checks.detection import select_tests
from moot_sandbox.ecosystems.project import Files
from moot_sandbox.git.program import readable
from moot_sandbox.git.staging import folders_of, with_contents
from moot_sandbox.git.user_checkout import UserCheckout
from moot_sandbox.secrets.names import is_secret_file

MAX_FILES = 2_000
MAX_BYTES = 32 << 20

_SKIPPED = {".git", "__pycache__", ".pytest_cache", "node_modules", ".DS_Store"}


@dataclass(frozen=True)
class AcceptanceTests:
    contents: dict[str, bytes]
    """By the paths that they get in the repository."""
    programs: list[str]

    def add(self, path: str, content: bytes, *, is_program: bool = False) -> None:
        if {"", ".", "..", ".git"}.intersection(path.lower().split("/")) or "\0" in path:
            raise UsageError(f"An acceptance test must be placed inside the repository, not at {path!r}.")
        self.contents[path] = content
        if is_program:
            self.programs.append(path)
        if len(self.contents) > MAX_FILES or sum(map(len, self.contents.values())) > MAX_BYTES:
            raise UsageError(
                f"Acceptance tests may have {MAX_FILES:,} files and {MAX_BYTES >> 20} MB in all."
            )

    def check(self, checks: Sequence[CheckSpec]) -> list[CheckSpec]:
        """Return a check that names their files, since a project's own settings may skip them."""
        paths = list(map(readable, self.contents))
        selections = (select_tests(spec, paths) for spec in checks if spec.takes_files)
        narrowed = (selection.command for selection in selections if selection.names_files)
        return [CheckSpec(name="acceptance", kind="test", command=each, hidden=True) for each in narrowed][:1]

    async def store(self, checkout: UserCheckout) -> Overlay:
        """Put them into a commit that is on no branch, so that a worker can be sent it."""
        commit = await with_contents(checkout.root, checkout.commit, self.contents, self.programs)
        return Overlay(source=commit, paths=list(map(readable, self.contents)))


def _split_place(given: str, folder: Path) -> tuple[Path, str | None]:
    """Split `PATH:PLACE`, where PATH is relative to `folder`."""
    parted = re.fullmatch(r"(.+)[:=](.*)", given)
    if parted is None or (folder / given).exists():
        return folder / Path(given).expanduser(), None
    return folder / Path(parted[1]).expanduser(), parted[2] or "."


def read_acceptance(
    request: ArenaRequest, project: Path, checkout: UserCheckout, base: Files
) -> AcceptanceTests:
    """Raises `UsageError` for a path that is missing, too large, or visible to the contestants."""
    folders = {folder for path in base for folder in folders_of(path)}
    tests = AcceptanceTests({}, [])
    for each in request.acceptance_files:
        tests.add(posixpath.normpath(each.path), each.content.encode())
    for given in request.acceptance:
        source, place = _split_place(given, project)
        if request.remote and not source.resolve().is_relative_to(project):
            raise UsageError("A remote request's acceptance tests must be inside the project.")
        if not (placed := list(islice(_placed(source.resolve(), place, folders), MAX_FILES + 1))):
            raise UsageError(f"There are no acceptance tests at {source}.")
        for file, path in placed:
            if request.remote and (is_secret_file(file) or not file.resolve().is_relative_to(project)):
                raise UsageError(
                    f"{path} holds secrets or leads outside the project, so it cannot be a test."
                )
            if file.is_relative_to(checkout.root) and str(file.relative_to(checkout.root)) in base:
                raise UsageError(
                    f"{file} is part of the base, so contestants would see it. Keep it elsewhere."
                )
            try:
                with file.open("rb") as opened:
                    tests.add(path, opened.read(MAX_BYTES + 1), is_program=os.access(file, os.X_OK))
            except OSError as error:
                raise UsageError(f"The acceptance test {file} cannot be read: {error.strerror}.") from None
    return tests


def _placed(source: Path, place: str | None, folders: set[str]) -> Iterator[tuple[Path, str]]:
    if source.is_file():
        is_new_name = place and place not in folders and Path(place).suffix and not place.endswith("/")
        yield source, posixpath.normpath(place if place and is_new_name else f"{place or '.'}/{source.name}")
        return
    if (
        place is None and source.is_dir()
    ):  # A folder that repeats the repository's own layout is merged with it.
        place = "." if any(entry.name in folders for entry in source.iterdir()) else source.name
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED)
        for file in (Path(folder, name) for name in sorted(set(names) - _SKIPPED)):
            if file.is_file():
                yield file, posixpath.normpath(f"{place}/{file.relative_to(source)}")
