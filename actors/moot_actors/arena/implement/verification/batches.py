"""Several authors' tests in one run, so that cross-tests take a run for each patch and not for each pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from moot_actors.arena.implement.jobs import CheckReport
from moot_actors.arena.implement.patches.patch import Patch
from moot_actors.arena.implement.verification.cross_tests import AuthoredTests
from moot_sandbox.check_records import CheckRun, Overlay
from moot_sandbox.checks.detection import renamed_test

# With fewer, the run that proves a batch sound costs more than the batch saves.
FEWEST_AUTHORS = 3


@dataclass(frozen=True)
class Batch:
    """A batch holds the tests of one or more authors."""

    patches: Mapping[str, Patch]
    tags: Mapping[str, str] = field(default_factory=dict)
    """Those authors' files are laid as copies with this in their names, since rivals edit the same files."""

    @classmethod
    def of(cls, author: str, patch: Patch) -> Self:
        return cls({author: patch})

    @property
    def written_tests(self) -> list[str]:
        return [
            self._copies(author).get(p, p)
            for author, patch in self.patches.items()
            for p in patch.written_tests
        ]

    @property
    def overlays(self) -> list[Overlay]:
        overlays = []
        for author, patch in self.patches.items():
            if copies := self._copies(author):
                overlays.append(Overlay(source=patch.commit, paths=[], copies=copies))
            else:
                overlays.append(Overlay(source=patch.commit, paths=patch.test_material))
                overlays.append(Overlay(source=patch.commit, paths=patch.inline_tests, take="inline_tests"))
        return [overlay for overlay in overlays if overlay.paths or overlay.copies]

    def part_of(self, author: str, report: CheckReport) -> CheckReport:
        """Return the batch's report as if the author's files had run under their own names."""
        if (tag := self.tags.get(author)) is None:
            return report

        def untagged(run: CheckRun) -> CheckRun:
            if run.tests is None:
                return run
            lists = {
                kind: [name.replace(tag, "") for name in getattr(run.tests, kind) if tag in name]
                for kind in ("passed", "failed", "unloaded", "skipped")
            }
            return run.model_copy(update={"tests": run.tests.model_copy(update=lists)})

        return report.model_copy(update={"runs": [untagged(run) for run in report.runs]})

    def _copies(self, author: str) -> dict[str, str]:
        tag = self.tags.get(author)
        return (
            {path: renamed_test(path, tag) or path for path in self.patches[author].test_material}
            if tag
            else {}
        )


def gather(authored: Sequence[AuthoredTests]) -> Batch | None:
    """Return a batch of those whose tests can be told apart in one run, if there are enough of them."""
    patches, tags = {}, {}
    taken: set[str] = set()
    for number, tests in enumerate(authored):
        patch = tests.patch
        if (
            not tests.names_all
            or patch.inline_tests
            or any(file.role == "check_config" for file in patch.files)
        ):
            continue
        if all(renamed_test(path, "_") for path in patch.test_material):
            tags[tests.author] = f"_by{number}x"
        elif taken.isdisjoint(own := {*patch.test_material, *tests.names}):
            taken |= own
        else:
            continue
        patches[tests.author] = patch
    return Batch(patches, tags) if len(patches) >= FEWEST_AUTHORS else None
