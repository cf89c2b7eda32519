"""Look up the places that members name in the reviewed tree."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moot_actors.agent.reading import read_hidden
from moot_actors.council.locations import parse_location
from moot_actors.council.results import CodePlace, Finding
from moot_sandbox.git.program import readable
from moot_sandbox.git.reading import CodeTree
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.syntax.meaning import without_comments

MAX_SHOWN_LINES = 6


@dataclass(frozen=True, kw_only=True)
class PlaceFinder:
    tree: CodeTree
    secrets: SecretFilter
    spans: Mapping[str, Sequence[tuple[int, int]]]
    """The hunks of each file that members were shown."""
    prefix: str = ""
    """The folder that Moot was started in."""

    async def path_of(self, named: str) -> str | None:
        """Return the one file that a path, or the end of one, stands for."""
        found = await self._candidates(named)
        return found[0] if len(found) == 1 else None

    async def located(self, finding: Finding) -> Finding:
        """Return the finding with the first of its members' locations that exists, or marked if none does."""
        texts = dict.fromkeys([finding.location, *(source.location for source in finding.sources)])
        places = [place for place in map(parse_location, texts) if place.path]
        is_missing = bool(places)
        for place in places:
            paths = await self._candidates(place.path or "")
            # It may be a file that the change deletes, or one that was left out.
            is_missing &= bool(paths) or not any(f"/{path}".endswith(f"/{place.path}") for path in self.spans)
            found = [each for path in paths[:20] if (each := await self._place(path, place.lines))]
            is_missing &= not found
            if len(found) == 1:
                return with_place(finding, found[0])
        return finding.model_copy(update={"location_missing": is_missing})

    async def followed(self, place: CodePlace) -> CodePlace | None:
        """Return where an earlier review's lines are now, or None if their code has changed or is gone."""
        is_there = await self._lines(place.path) is not None
        if not place.first:
            return place if is_there else None
        named = place.code.split("\n")
        # A finding may be about a comment. Otherwise a new comment changes nothing.
        kind = place.path if any(_stripped(place.path, named)) else ""
        wanted = _stripped(kind, named)
        for path in [place.path] if is_there else self.spans:  # The file may have been renamed.
            bare = _stripped(kind, await self._lines(path) or [])
            if rows := [row + 1 for row in range(len(bare)) if bare[row : row + len(wanted)] == wanted]:
                first = min(rows, key=lambda row: abs(row - (place.first or 0)))
                return await self._place(path, (first, first + (place.last or place.first) - place.first))
        return None

    async def _candidates(self, named: str) -> list[str]:
        named, paths = posixpath.normpath(named.strip()), await self.tree.paths()
        ending = [path for path in paths if f"/{path}".endswith(f"/{named}")]
        literal = (posixpath.normpath(f"{self.prefix}/{named}").lstrip("/"), named)
        # Members copy a diff's a/ and b/, and some make up the folder that the repository lies in.
        longer = sorted((path for path in paths if named.endswith(f"/{path}")), key=len)[-1:]
        if not (named.startswith(("/", "a/", "b/"))):
            longer = []
        shown = [path for path in ending if path in self.spans]
        exact = [path for path in dict.fromkeys(literal) if path in ending]
        return [path for path in shown if path in exact][:1] or shown or exact[:1] or ending or longer

    async def _place(self, path: str, rows: tuple[int, int] | None) -> CodePlace | None:
        lines = await self._lines(path)
        if rows is None or lines is None:
            return CodePlace(path=readable(path))
        if not 1 <= rows[0] <= len(lines):
            return None
        first, last = rows[0], min(rows[1], len(lines))
        return CodePlace(
            path=readable(path),
            first=first,
            last=last,
            code="\n".join(line[:400] for line in lines[first - 1 : min(last, first + MAX_SHOWN_LINES - 1)]),
            in_diff=any(start <= first and last <= end for start, end in self.spans.get(path, ())),
        )

    async def _lines(self, path: str) -> list[str] | None:
        return await read_hidden(self.tree, path, self.secrets.unrecorded())


def _stripped(path: str, lines: Sequence[str]) -> list[str]:
    return [without_comments(path, line[:400]).strip() for line in lines]


def with_place(finding: Finding, place: CodePlace) -> Finding:
    rows = f":{place.first}" if place.first else ""
    if place.last != place.first:
        rows += f"-{place.last}"
    rest = "" if place.first else parse_location(finding.location).rest.strip(" :,")
    return finding.model_copy(update={"place": place, "location": f"{place.path}{rows} {rest}".strip()})
