import pytest

from moot.reports.render import render
from support.repos import commit
from support.secrets import PLACEHOLDER, shown
from support.workers import remote_arena

pytestmark = pytest.mark.xdist_group("temporal")


async def test_a_worker_hides_a_projects_secret_in_a_checks_output_and_says_so(pool, repo):
    commit(repo, {"ci.env": "DB_PASSWORD=tr0ub4dor-3\n"})

    result = await remote_arena(repo, pool.settings, ["fix/x", "idle/x"], verify=["cat ci.env; ./check.sh"])

    report = render(result, "json")
    assert result.winner == "fix/x"
    assert PLACEHOLDER.search(report)
    assert not shown(report, "tr0ub4dor-3")
    assert [each.kind for each in result.withheld] == ["known_secret"]
