"""A package that one task lands is there for the next, although the user's checkout lacks it."""

import moot
from moot.scripted import Answer, Call
from support.campaigns import PASSING, USAGE, statuses, subjects
from support.registry import serving_registry
from support.repos import commit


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


async def test_the_examiner_runs_code_with_the_patchs_packages(scene, monkeypatch):
    seen = []

    def script(request):
        if "examination" in request.tools and request.messages[-1].role != "tool":
            command = "python -c 'import answer; print(answer.ANSWER)'"
            return Answer(tool_calls=[Call("run", {"command": command})], usage=USAGE)
        if "examination" in request.tools:
            seen.extend([request.messages[0].text, request.messages[-1].text])
        return scene.crew(request)

    scene.server.script = script
    scene.configure(arena={"enabled": True, "verify": ["python -B -m unittest -q"], "adaptive": True})
    with serving_registry() as registry:
        registry.python("answer")
        monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")

        await scene.run("Add a package\nDO: echo answer > requirements.txt")

    prompt, output = seen
    assert "It adds these packages, which the task must justify: answer" in prompt
    assert "42" in output


async def test_a_rebase_checks_later_commits_with_the_packages_of_earlier_ones(scene, monkeypatch):
    test = PASSING.format("import answer").replace("\n", "\\n")
    first = f"Add a package\nDO: echo answer > requirements.txt; printf '{test}' > test_answer.py"
    scene.configure(arena={"enabled": True, "verify": ["python -B -m unittest -q"], "adaptive": True})
    with serving_registry() as registry:
        registry.python("answer")
        monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")
        await scene.run(first, "Use it\nDO: echo 'import answer' >> shared.py")
        commit(scene.repo, {"new.txt": ""})

        async with scene.runtime() as runtime:
            change = await runtime.rebase("last")

    assert (change.status, change.notes, "2 commits passed" in change.message) == ("ok", [], True)


async def test_a_rebase_loses_no_task_while_the_registry_is_down(scene, monkeypatch):
    scene.configure(arena={"enabled": True, "verify": ["python -B -m unittest -q"], "adaptive": True})
    monkeypatch.setenv("PIP_RETRIES", "0")
    with serving_registry() as registry:
        registry.python("answer")
        monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url}/simple")
        await scene.run("Add a package\nDO: echo answer > requirements.txt", branch="work")
    commit(scene.repo, {"new.txt": ""})

    async with scene.runtime() as runtime:
        change = await runtime.rebase("last")

    assert (change.status, subjects(scene.repo, "work")) == ("checks_unavailable", ["Add a package"])
    assert "could not be installed" in change.message
