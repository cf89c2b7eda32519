"""The `search` tool of judges, examiners and fact checkers, which works on a commit."""

from types import SimpleNamespace

import pytest

from moot_actors.agent.reading import tree_tools
from moot_actors.agent.tool import ToolError
from moot_sandbox.git.reading import CommitTree
from support.models import FakeModel, make_run, make_seat
from support.repos import make_repo


@pytest.fixture
async def search(tmp_path):
    repo = make_repo(tmp_path, {"main.go": "needle\n", "app/[id]/page.js": "needle\n"})
    _, tool = tree_tools({"": CommitTree(repo, "HEAD")})
    context = SimpleNamespace(run=make_run(), member=make_seat(FakeModel("a/x")).member)
    return lambda **arguments: tool.use(tool.arguments(**{"pattern": "needle", **arguments}), context)


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"path": "main.go", "glob": "*.go"}, "main.go:1:needle"),
        ({"path": "app/[id]", "glob": "*.js"}, "app/[id]/page.js:1:needle"),
        ({"path": "app", "glob": "*.go"}, "[No line matches.]"),
        ({"pattern": "absent"}, "[No line matches.]"),
    ],
)
async def test_no_match_is_reported_only_when_it_is_true(search, arguments, found):
    assert await search(**arguments) == found


async def test_a_path_that_does_not_exist_is_an_error(search):
    with pytest.raises(ToolError, match="There is no text file src"):
        await search(path="src")
