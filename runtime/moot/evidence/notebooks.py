"""Show a Jupyter notebook as the source of its cells, without outputs and metadata.

The diff, the places of findings and the reading tools all use this form, so that their line numbers agree.
"""

import re
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from moot.evidence.content import decode
from moot_sandbox.git.reading import MAX_FILE_BYTES, CodeTree, Matches

AS_CELLS = "a notebook, shown as the source of its cells; line numbers count these lines"
ONLY_OUTPUTS = "a notebook in which only outputs or metadata changed"


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str]


class _Notebook(BaseModel):
    cells: list[_Cell]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def cell_sources(text: str) -> str | None:
    """Return the cells in the `# %%` form that editors use, or None if the text is not a notebook."""
    if not text:
        return ""
    try:
        notebook = _Notebook.model_validate_json(text)
    except ValidationError:
        return None
    lines: list[str] = []
    for cell in notebook.cells:
        source = decode("".join(cell.source).encode()).removesuffix("\n").split("\n")
        # Cells are not numbered, or a new one would change every cell after it.
        if cell.cell_type in ("markdown", "raw"):
            lines += [f"# %% [{cell.cell_type}]", *(f"# {line}" for line in source)]
        else:
            lines += ["# %%", *source]
    return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class NotebookTree:
    """A tree whose notebooks read as their cells."""

    tree: CodeTree

    async def paths(self) -> list[str]:
        return await self.tree.paths()

    async def read(self, path: str) -> bytes | None:
        data = await self.tree.read(path)
        if data is None or not is_notebook(path):
            return data
        cells = cell_sources(decode(data))
        if cells is None:  # It is no notebook, or only its start was read.
            return data if len(data) < MAX_FILE_BYTES else None
        return cells.encode()

    async def search(self, pattern: str, pathspec: str) -> Matches:
        """Git matches a notebook's JSON. Of its cells' lines, those that the matched lines hold are kept."""
        lines, is_whole = await self.tree.search(pattern, pathspec)
        for path in filter(is_notebook, list(lines)):
            raw = decode(await self.tree.read(path) or b"").split("\n")
            matched = {_letters(raw[row - 1]) for row in lines[path] if row <= len(raw)}
            cells = (await self.read(path) or b"").decode().split("\n")
            lines[path] = [row for row, line in enumerate(cells, 1) if _letters(line) in matched - {""}]
        return Matches({path: rows for path, rows in lines.items() if rows}, is_whole)


def _letters(line: str) -> str:
    return re.sub(r"\W", "", line.replace("\\n", ""))
