import sys
import venv

import pytest

from moot.scripted.script import Call
from moot_sandbox.confinement import mechanisms
from support.repos import make_repo, run_git, write
from support.sandboxes import CONFINING, real_mechanism


def bash(command):
    return Call("bash", {"command": command})


def overwrite(path):
    return Call("write", {"path": path, "content": "changed"})


def answers(result):
    return [entry.text for entry in result.transcript if entry.role == "result"]


@pytest.fixture
def guarded(scene):
    """The config lies in a folder of the project, and `keep` is protected."""
    write(scene.project, {"keep": "kept", "etc/own.json": ""})
    scene.config = scene.project / "etc/own.json"
    scene.configure(isolation={"protected": ["keep"]})
    return scene


@pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
async def test_file_tools_refuse_protected_paths_however_they_are_spelt(guarded, mode):
    (guarded.project / "alias").symlink_to(".git")
    paths = ["etc/../etc/own.json", "moot.json", "alias/config", "sub/.git/config", f"{guarded.project}/keep"]
    result = await guarded.run("Go", *map(overwrite, paths), sandbox=mode)
    assert ["is protected" in answer for answer in answers(result)] == [True] * len(paths)


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_confined_commands_cannot_change_them(guarded, home, mechanism, monkeypatch):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(mechanism))
    make_repo(guarded.project / "nested")
    before = guarded.config.read_bytes(), run_git(guarded.project, "config", "--list", "--local")
    commands = [
        "echo >etc/own.json",
        "mv etc other",
        "rm keep",
        "git config a.b c",
        "mv .git g",
        "echo >.git/hooks/pre-commit",
        "echo >nested/.git/hooks/pre-commit",
        f"ls {home}/.config",
    ]
    result = await guarded.run("Go", *map(bash, commands), bash("git log --format=%s && echo >free"))
    assert ["Exit code" in answer for answer in answers(result)] == [True] * len(commands) + [False]
    assert (guarded.config.read_bytes(), run_git(guarded.project, "config", "--list", "--local")) == before
    assert (guarded.project / "free").exists()


async def test_a_config_or_repository_that_a_command_creates_is_set_aside(scene):
    scene.project /= "part"
    scene.project.mkdir()
    result = await scene.run("Go", bash("git log --format=%s; echo {} >moot.json; git init -q"))
    assert "Start the project" in answers(result)[0]
    assert "Ask the user" in answers(result)[0]
    assert sorted(path.name for path in scene.project.iterdir()) == [".git.proposed", "moot.json.proposed"]
    assert len(result.notes) == 2


async def test_unconfined_the_config_is_put_back_and_the_gap_disclosed(guarded):
    before = guarded.config.read_bytes()
    result = await guarded.run("Go", bash("ln -sf ../app.py etc/own.json; false"), sandbox="full-access")
    assert guarded.config.read_bytes() == before
    assert (guarded.project / "app.py").read_text() == "VALUE = 1\n"
    assert "That was undone" in result.notes[0]
    assert "Commands can change .git" in result.isolation.unprotected[0]


async def test_a_workspace_within_a_protected_folder_is_protected(scene):
    scene.configure(isolation={"protected": ["vendor"]})
    scene.project /= "vendor/library"
    scene.project.mkdir(parents=True)
    result = await scene.run("Go", overwrite("new"), bash("touch new"))
    assert (result.status, list(scene.project.iterdir())) == ("ok", [])


async def test_a_workspace_within_the_state_folder_can_be_worked_in(scene, monkeypatch):
    monkeypatch.setenv("MOOT_STATE_DIR", str(scene.project.parent))
    await scene.run("Go", overwrite("new"))
    assert (scene.project / "new").exists()


async def test_the_git_link_of_a_submodule_is_protected(scene, tmp_path):
    run_git(scene.project, "submodule", "add", make_repo(tmp_path / "library"), "library")
    result = await scene.run("Go", bash("echo >library/.git"))
    assert "Read-only" in answers(result)[0]


@pytest.mark.parametrize(
    ("mode", "written"), [("read-only", []), ("workspace-write", ["in"]), ("full-access", ["in", "out"])]
)
async def test_each_sandbox_mode_writes_where_it_may(scene, mode, written):
    result = await scene.run("Go", bash("touch in ../out"), sandbox=mode)
    files = [scene.project / "in", scene.project.parent / "out"]
    assert [file.name for file in files if file.exists()] == written
    assert result.isolation.mode == mode
    assert ("write" in scene.local.requests[0].tools) == (mode != "read-only")


async def test_the_projects_python_runs_but_its_link_reveals_nothing_else(scene, home):
    venv.create(scene.project / ".venv", symlinks=True)
    write(home, {"diary": "private"})
    (scene.project / "venv/bin").mkdir(parents=True)
    (scene.project / "venv/bin/python").symlink_to(home / "diary")
    result = await scene.run(
        "Go", bash("python -c 'import sys; print(sys.prefix, sys.version)'; cat venv/bin/python")
    )
    assert f"{scene.project}/.venv {sys.version}" in answers(result)[0]
    assert "private" not in answers(result)[0]


async def test_when_not_autonomous_each_write_and_command_is_shown_and_asked_for(scene):
    scene.configure(autonomous=False)
    asked = []

    def approve(request):
        asked.append((request.question, request.details))
        return "command" not in request.question

    edit = Call("edit", {"path": "app.py", "old": "1", "new": "2"})
    result = await scene.run(
        "Go", Call("read", {"path": "app.py"}), edit, bash("touch refused\r# too"), approve=approve
    )
    assert asked[1:] == [
        ("May the agent edit app.py?", ["- 1", "+ 2"]),
        ("May the agent run a command?", ["$ touch refused\\r# too"]),
    ]
    assert (scene.project / "app.py").read_text() == "VALUE = 2\n"
    assert not list(scene.project.glob("refused*"))
    assert "did not allow" in answers(result)[2]
