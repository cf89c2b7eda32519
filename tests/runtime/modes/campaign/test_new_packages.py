"""A package that one task lands is there for the next, although the user's checkout lacks it."""

import moot
from support.campaigns import PASSING, statuses
from support.registry import serving_registry


async def test_a_later_task_has_the_package_that_an_earlier_one_landed(scene, monkeypatch):
    test = PASSING.format("import answer").replace("\n", "\\n")
    first = f"Add a package\nDO: echo answer > requirements.txt; printf '{test}' > test_answer.py"
    # The contestant can write its file only if it has the package too.
    second = "Use it\nDO: n=$(python -c 'import answer; print(answer.ANSWER)') && echo N = $n >> shared.py"
    scene.configure(arena={"enabled": True, "verify": ["python -B -m unittest -q"], "adaptive": True})
    with serving_registry() as registry:
        registry.python("answer")
        monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")

        result = await scene.run(first, second)

    assert statuses(result) == ["landed", "landed"]
    assert [task.new_packages for task in result.tasks] == [["answer"], []]
    assert "New packages" in moot.render(result)
    assert not (scene.repo / ".venv").exists()
