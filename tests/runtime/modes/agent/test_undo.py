"""An agent's changes are shown, and `moot undo` puts them back."""

import os
import shutil
import stat
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from moot.modes.agent import checkpoints
from moot.modes.agent.undo import undo_run
from moot.requests.agent import AgentRequest
from moot.scripted.script import Call, Hang, Status
from moot.state.folder import open_state, state_folder
from moot_sandbox.checkpoint import scope
from moot_sandbox.confinement import mechanisms
from support.ordinary_user import rerun_as_ordinary_user
from support.product import MOOT, moot_json, run_moot, write_config
from support.repos import commit, make_repo, run_git, write
from support.sandboxes import real_mechanism, until


def bash(command):
    return Call("bash", {"command": command})


def picture(folder):
    """Every path with its mode and its bytes or target."""

    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()  # noqa: PTH115

    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, content(path)) for path in folder.rglob("*")
    }


def run(scene, *steps):
    scene.steps = list(steps)
    return moot_json("run", "Go", "--yes", "--config", scene.config, cwd=scene.project)[1]


async def undo(scene, name="last", **options):
    async with open_state(state_folder(os.environ)) as state:
        return await undo_run(state, scene.project, name, **options)


@contextmanager
def killed_after(scene, is_ready):
    """The block runs while the agent lives, and then Moot is killed."""
    command = [MOOT, "run", "Go", "--yes", "--config", scene.config]
    with subprocess.Popen(command, cwd=scene.project, stdin=subprocess.DEVNULL) as process:
        try:
            while not is_ready():
                assert process.poll() is None
                time.sleep(0.02)
            yield
        finally:
            process.kill()
    time.sleep(0.5)  # No one edits in the same instant.


@pytest.mark.parametrize("in_git", [True, False])
def test_an_uncommitted_edit_and_an_untracked_file_come_back(scene, in_git):
    write(scene.project, {"app.py": "VALUE = 5\n", "notes.txt": "mine\n"})
    if not in_git:
        shutil.rmtree(scene.project / ".git")
    before = picture(scene.project)
    result = run(scene, Call("edit", {"path": "app.py", "old": "5", "new": "9"}), bash("rm notes.txt"))
    assert result["changedFiles"] == ["app.py", "notes.txt"]
    assert "@@ -1 +1 @@\n-VALUE = 5\n+VALUE = 9\n" in result["diff"]
    report = run_moot("show", "last", cwd=scene.project).stdout
    assert all(text in report for text in ("notes.txt", "+VALUE = 9", f"moot undo {result['runId']}"))
    code, undone = moot_json("undo", cwd=scene.project)
    assert (code, undone["changedFiles"]) == (0, ["app.py", "notes.txt"])
    assert picture(scene.project) == before


async def test_every_kind_of_change_is_put_back_byte_for_byte(scene):
    project = scene.project
    run_git(project, "submodule", "add", make_repo(project.parent / "library"), "library")
    commit(project, {".gitattributes": "* text=auto eol=lf\n", ".gitignore": "data/\n*.log\n"})
    make_repo(project / "nested")
    write(
        project,
        {"crlf": b"a\r\nb\r", "run.sh": "#!/bin/sh\n", "data/rows": "1", "a.log": "x", "was-file": "f"},
    )
    write(project, {os.fsdecode(b"odd \xff\n-name"): "o", "was-folder/in/f": "f", "library/wip": "w"})
    write(project, {"build/script": "s", "src/a": "a", "closed/f": "c"})
    (project / "link").symlink_to("./crlf")
    (project / "empty").mkdir(0o710)
    before = picture(project)
    result = await scene.run(
        "Go",
        bash("echo '*' >.gitignore; touch src/pyvenv.cfg; echo >crlf; chmod 600 run.sh; ln -sfn /etc link"),
        bash("rm -rf data a.log odd* was-* empty nested library/wip build src/a; mkfifo pipe"),
        bash(
            "mkdir -p was-file/x new/__pycache__; touch was-file/x/y new/__pycache__/z; ln -s src was-folder"
        ),
        bash("echo >closed/f; chmod 000 closed/f closed"),
    )
    assert {"data/rows", "src/a", "odd \\xff\n-name", "closed/f"} <= set(result.changed_files)
    assert (await undo(scene)).status == "ok"
    assert picture(project) == before


def test_a_later_edit_is_never_overwritten_without_force(scene):
    run(scene, bash("echo agent >app.py; mkdir new; echo agent >new/file"))
    write(scene.project, {"app.py": "mine", "new/mine": "mine"})
    before = picture(scene.project)
    code, refused = moot_json("undo", cwd=scene.project)
    assert (code, refused["status"], refused["conflicts"]) == (1, "conflict", ["app.py"])
    assert picture(scene.project) == before
    assert run_moot("undo", "--force", cwd=scene.project).returncode == 0
    assert (scene.project / "app.py").read_text() == "VALUE = 1\n"
    assert [path.name for path in (scene.project / "new").iterdir()] == ["mine"]
    assert [path.read_text() for path in state_folder(os.environ).rglob("replaced/app.py")] == ["mine"]


@pytest.mark.parametrize(
    ("agent", "user", "conflict"),
    [
        ("rm app.py; mkdir app.py", "touch app.py/mine", "app.py/mine"),
        ("rm src/a", "rmdir src; ln -s .. src", "src"),
        ("rm app.py", "echo mine >app.py", "app.py"),
        ("echo >app.py", "mv app.py moved.py", "app.py"),
        ("echo >new", "echo mine >new", "new"),
    ],
)
async def test_other_later_work_that_is_in_the_way(scene, agent, user, conflict):
    write(scene.project, {"src/a": "a"})
    await scene.run("Go", bash(agent))
    subprocess.run(["sh", "-c", user], cwd=scene.project, check=True)  # noqa: ASYNC221
    before = picture(scene.project)
    assert (await undo(scene)).conflicts == [conflict]
    assert picture(scene.project) == before
    assert (await undo(scene, force=True)).status == "ok"
    assert [(scene.project / name).read_text() for name in ("app.py", "src/a")] == ["VALUE = 1\n", "a"]
    assert not (scene.project.parent / "a").exists()


@pytest.mark.parametrize(("edited", "conflicts"), [("other", []), ("app.py", ["app.py"])])
async def test_an_edit_between_two_steps_is_the_users(scene, edited, conflicts):
    scene.configure(autonomous=False)

    def approve(request):
        if "$ echo two >>app.py" in request.details:
            write(scene.project, {edited: "mine"})
        return True

    result = await scene.run("Go", bash("echo one >>app.py"), bash("echo two >>app.py"), approve=approve)
    assert (result.changed_files, (await undo(scene)).conflicts) == (["app.py"], conflicts)
    assert "mine" in (scene.project / edited).read_text()


async def test_undoing_twice_is_harmless_and_older_runs_are_undone_by_name(scene):
    first = await scene.run("Go", bash("echo 2 >app.py"))
    second = await scene.run("Go", bash("echo 3 >app.py"))
    await scene.run("A question")
    assert second.run_id in (await undo(scene)).notes[0]
    assert (await undo(scene, first.run_id)).status == "conflict"
    assert [(await undo(scene, second.run_id[:8])).changed_files for _ in "12"] == [["app.py"], []]
    assert (scene.project / "app.py").read_text() == "2\n"
    await undo(scene, first.run_id)
    assert (scene.project / "app.py").read_text() == "VALUE = 1\n"


def test_after_a_crash_between_steps(scene):
    scene.steps = [bash("echo agent >app.py"), Hang()]
    with killed_after(scene, lambda: len(scene.local.requests) == 2):
        refused = run_moot("undo", cwd=scene.project)
        assert (refused.returncode, "still running" in refused.stderr) == (2, True)
    write(scene.project, {"later": "mine"})
    assert moot_json("undo", cwd=scene.project)[1]["changedFiles"] == ["app.py"]
    assert [(scene.project / name).read_text() for name in ("app.py", "later")] == ["VALUE = 1\n", "mine"]


def test_after_a_crash_during_a_step(scene):
    write(scene.project, {"notes": "n", "both": "b", "src/a": "a"})
    scene.steps = [bash("echo agent | tee app.py both; rm notes; mv src lib; touch began; sleep 100")]
    with killed_after(scene, (scene.project / "began").exists):
        pass
    write(scene.project, {"later": "mine", "both": "mine"})
    code, result = moot_json("undo", cwd=scene.project)
    assert (code, result["changedFiles"]) == (0, ["app.py", "began", "lib/a", "notes", "src/a"])
    assert "both, later" in result["notes"][0]
    contents = [(scene.project / name).read_text() for name in ("app.py", "notes", "both", "later")]
    assert contents == ["VALUE = 1\n", "n", "mine", "mine"]
    assert [path.read_text() for path in state_folder(os.environ).rglob("earlier/both")] == ["b"]


async def test_a_failed_and_a_cancelled_run_name_their_changes(scene):
    failed = await scene.run("Go", bash("echo >one"), Status(401))
    assert (failed.status, failed.changed_files) == ("failed", ["one"])
    scene.steps = [bash("echo words >two; touch three; sleep 100")]
    async with scene.runtime() as runtime:
        handle = runtime.start(AgentRequest(text="Go"))
        await until((scene.project / "three").exists)
        handle.cancel()
        cancelled = await handle.result()
    assert (cancelled.status, cancelled.changed_files) == ("cancelled", ["three", "two"])
    assert "+words" in cancelled.diff


async def test_an_agent_program_is_undone_without_the_run_store(scene):
    program = {"kind": "command", "command": ["sh", "-c", "rm app.py; echo Done."], "models": {"default": {}}}
    write_config(scene.config, provider={"mine": program}, modes={"runStore": False})
    assert (await scene.run()).changed_files == (await undo(scene)).changed_files == ["app.py"]
    assert (scene.project / "app.py").read_text() == "VALUE = 1\n"


async def test_the_diff_shows_no_secret_and_the_copies_are_private(scene):
    token = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0dF1hJ3"
    write(
        scene.project, {".env": "DB=tangerine-sky-42\n", "a.py": f"KEY = '{token}'\n", "own.ini": "pin=8812"}
    )
    write(scene.project, {".gitignore": "own.ini\n"})
    result = await scene.run("Go", bash("mv .env moved; echo more >>a.py; rm own.ini"), sandbox="full-access")
    assert result.changed_files == [".env", "a.py", "moved", "own.ini"]
    assert [secret for secret in ("tangerine", token, "pin=") if secret in result.diff] == []
    assert "+more" in result.diff
    kept = (state_folder(os.environ) / "checkpoints").rglob("*")
    assert {stat.S_IMODE(path.stat().st_mode) for path in kept} == {0o600, 0o700}


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
async def test_a_large_file_is_read_only_or_copied_anyway(scene, monkeypatch, mechanism):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(mechanism))
    monkeypatch.setattr(scope, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(scope, "MAX_IGNORED_PATHS", 5)
    write(scene.project, {".gitignore": "rows\n", "deep/model": "m" * 2000})
    write(scene.project, {f"rows/{n}": "r" for n in range(9)})
    before = picture(scene.project)
    result = await scene.run("Go", bash("mv deep moved"), bash("rm -rf deep moved rows"))
    if mechanism == "landlock":
        assert len(result.changed_files) == 10
    else:
        assert (result.changed_files, "deep/model, rows" in result.notes[0]) == ([], True)
    await undo(scene)
    assert picture(scene.project) == before


async def test_a_folder_too_large_to_cover_is_not_changed(scene, monkeypatch):
    monkeypatch.setattr(scope, "MAX_PATHS", 3)
    write(scene.project, dict.fromkeys("abcd", ""))
    result = await scene.run("Go", bash("rm app.py"))
    assert (result.status, "--sandbox read-only" in result.message) == ("failed", True)
    assert (scene.project / "app.py").exists()
    assert (await scene.run("Go", bash("ls"), sandbox="read-only")).status == "ok"


GENERATED = {
    ".gitignore": "vendor\ndist\n.venv\n",
    "vendor/lib/patched.php": "mine",
    "dist/out": "o",
    ".venv/pyvenv.cfg": "home",
    "node_modules/x/index.js": "old",
    "node_modules/x/node_modules/y/index.js": "y",
}


@pytest.fixture
def no_room_for_generated(monkeypatch):
    monkeypatch.setattr(scope, "MAX_GENERATED_PATHS", 0)


def test_ignored_dependencies_and_build_output_come_back(scene):
    write(scene.project, GENERATED)
    make_repo(scene.project / "node_modules/linked")
    (scene.project / "vendor/empty").mkdir(0o710)
    (scene.project / ".venv/python").symlink_to("/usr/bin/python3")
    before = picture(scene.project)
    result = run(scene, bash("rm -rf vendor .venv node_modules"), bash("echo >dist/out; echo >dist/new"))
    assert "vendor/lib/patched.php" in result["changedFiles"]
    assert result["uncovered"] == []
    code, undone = moot_json("undo", cwd=scene.project)
    assert (code, undone["message"]) == (0, "The run's changes were undone.")
    assert picture(scene.project) == before
    assert (scene.project / "dist/out").stat().st_mtime < (scene.project / "app.py").stat().st_mtime


async def test_an_install_is_named_once_and_removed_without_having_been_copied(scene):
    write(scene.project, GENERATED)
    before = picture(scene.project)
    install = "for n in $(seq 30); do echo installed >node_modules/x/$n; done"
    result = await scene.run("Go", bash(install), bash("echo 2 >app.py"))
    assert result.changed_files == ["app.py", "node_modules"]
    assert "node_modules" not in result.diff
    assert b"installed\n" not in [copy.read_bytes() for copy in state_folder(os.environ).rglob("copies/*")]
    assert (await undo(scene)).changed_files == ["app.py", "node_modules"]
    assert picture(scene.project) == before


async def test_a_later_build_does_not_block_the_undo_of_the_sources(scene):
    write(scene.project, GENERATED)
    await scene.run("Go", bash("echo 2 | tee app.py dist/out dist/more"))
    write(scene.project, {"dist/out": "later"})
    undone = await undo(scene)
    assert (undone.status, undone.changed_files) == ("incomplete", ["app.py"])
    assert "changed again since the run: dist." in undone.notes[0]
    assert picture(scene.project / "dist").keys() == {"out", "more"}
    assert (await undo(scene, force=True)).status == "ok"
    assert [file.read_text() for file in (scene.project / "dist").iterdir()] == ["o"]


@pytest.mark.usefixtures("no_room_for_generated")
@pytest.mark.parametrize(
    "command", ["rm -r vendor", "echo >vendor/lib/*", "chmod 700 vendor/lib", "rm -r vendor; echo >app.py"]
)
async def test_a_folder_too_large_to_copy_is_named_every_time(scene, command):
    write(scene.project, GENERATED)
    result = await scene.run("Go", bash(command))
    assert "The changes to vendor cannot be undone" in result.notes[0]
    for _ in range(2):
        undone = await undo(scene)
        assert (undone.status, undone.notes[0].split(".")[0]) == ("incomplete", "Not restored: vendor")
    assert (scene.project / "app.py").read_text() == "VALUE = 1\n"


@pytest.mark.usefixtures("no_room_for_generated")
@pytest.mark.parametrize(
    ("first", "status"), [("true", "ok"), ("echo >>node_modules/x/index.js", "incomplete")]
)
async def test_an_edit_in_a_folder_too_large_to_copy_is_undone(scene, first, status):
    write(scene.project, GENERATED)
    caches = "mkdir .venv/__pycache__ node_modules/.cache"
    edit = Call("edit", {"path": "node_modules/x/index.js", "old": "old", "new": "new"})
    result = await scene.run("Go", bash(f"{first}; {caches}"), edit)
    assert result.uncovered == [".venv", "dist", "node_modules", "vendor"]
    assert result.changed_files == ["node_modules/x/index.js"]
    undone = await undo(scene)
    assert (undone.status, "except" in undone.message) == (status, False)
    assert (scene.project / "node_modules/x/index.js").read_text().strip() == "old"


async def test_generated_folders_do_not_fill_the_disk(scene, monkeypatch):
    write(scene.project, GENERATED | {"dist/out": "o" * 50_000})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=80_000))
    assert (await scene.run("Go", bash("true"))).uncovered == ["dist"]


async def test_a_new_folder_of_dependencies_stays_and_is_named(scene):
    await scene.run("Go", bash("mkdir node_modules; touch node_modules/x"))
    undone = await undo(scene)
    assert (undone.status, undone.message) == ("ok", "The run's changes were undone, except as noted.")
    assert undone.notes == ["What the run added to node_modules was left in place."]


async def test_a_deleted_cache_is_named(scene):
    write(scene.project, {".hypothesis/example": "e"})
    await scene.run("Go", bash("rm -r .hypothesis"))
    assert (await undo(scene)).notes == ["Deleted caches were not restored: .hypothesis."]


@pytest.mark.usefixtures("no_room_for_generated")
async def test_a_checkpoint_of_the_first_release_is_undone_and_names_what_it_left_out(scene):
    write(scene.project, {"node_modules/x": "x"})
    await scene.run("Go", bash("rm -r node_modules app.py"))
    next(state_folder(os.environ).rglob("coverage.json")).unlink()
    undone = await undo(scene)
    assert undone.changed_files == ["app.py"]
    assert undone.notes[0] == "What commands did in node_modules was not recorded, and was not undone."


def test_after_a_crash_a_damaged_folder_without_a_copy_is_named(scene):
    write(scene.project, GENERATED)
    (scene.project / "dist/huge").touch()
    os.truncate(scene.project / "dist/huge", scope.MAX_GENERATED_BYTES + 1)
    scene.steps = [bash("touch vendor/new"), bash("rm -r dist vendor/lib; touch began; sleep 100")]
    with killed_after(scene, (scene.project / "began").exists):
        pass
    code, undone = moot_json("undo", cwd=scene.project)
    assert (code, undone["changedFiles"]) == (1, ["began", "vendor/lib/patched.php", "vendor/new"])
    assert undone["notes"][0].startswith("Not restored: dist.")


@pytest.mark.parametrize(("command", "status"), [("git status", "ok"), ("git branch -D mine", "incomplete")])
async def test_without_a_sandbox_undo_says_what_it_could_not_see(scene, command, status):
    run_git(scene.project, "branch", "mine")
    await scene.run("Go", bash(f"touch app.py; {command}"), sandbox="full-access")
    undone = await undo(scene)
    assert undone.status == status
    assert "outside the project" in undone.notes[-1]


async def test_another_hard_link_that_keeps_the_change_is_named(scene):
    os.link(scene.project / "app.py", scene.project.parent / "elsewhere")
    write(scene.project, {"one": "1"})
    os.link(scene.project / "one", scene.project / "two")
    await scene.run("Go", bash("echo 2 | tee app.py one"))
    assert (await undo(scene)).notes[0] == "Other hard links to app.py keep the run's version."
    assert (scene.project / "two").read_text() == "1"


async def test_without_its_checkpoint_a_run_is_not_called_undone(scene):
    await scene.run("Go", bash("echo 2 >app.py"))
    shutil.rmtree(state_folder(os.environ) / "checkpoints")
    undone = await undo(scene)
    assert (undone.status, undone.notes) == ("incomplete", ["The run changed app.py."])


async def test_the_project_folder_gets_back_its_permissions(scene):
    scene.project.chmod(0o750)
    await scene.run("Go", bash("echo 2 >app.py; chmod 500 ."))
    assert (await undo(scene)).changed_files == ["app.py"]
    assert stat.S_IMODE(scene.project.stat().st_mode) == 0o750


async def test_a_checkpoint_expires_with_its_run(scene):
    state = state_folder(os.environ)
    old = await scene.run("Go", bash("echo 2 >app.py"))
    await scene.run("Go", bash("echo 3 >app.py"))

    def age(run_id):
        for header in state.rglob(f"{run_id}/run.json"):
            os.utime(header, (0, time.time() - 31 * 86400))

    age(old.run_id)
    await checkpoints.expire(state)
    assert "VALUE = 1\n" not in [copy.read_text() for copy in state.rglob("copies/*")]
    assert (await undo(scene)).changed_files == ["app.py"]
    age("*")
    await checkpoints.expire(state)
    assert list((state / "checkpoints").iterdir()) == []


def test_after_a_refused_run_an_older_one_is_not_undone(scene):
    older = run(scene, bash("echo 2 >app.py"))
    assert run_moot("run", "Go", cwd=scene.project).returncode == 3
    refused = run_moot("undo", cwd=scene.project)
    assert (refused.returncode, older["runId"] in refused.stderr) == (2, True)
    assert (scene.project / "app.py").read_text() == "2\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can write another's files.")
async def test_root_leaves_the_files_their_owners(scene):
    await scene.run("Go", bash("echo 2 >app.py"))
    os.chown(scene.project / "app.py", 1234, 1234)
    await undo(scene)
    assert (scene.project / "app.py").stat().st_uid == 1234


async def test_read_only_folders_keep_their_permissions(scene):
    write(scene.project, {"sealed/in/f": "f"})
    for folder in ("sealed/in", "sealed"):
        (scene.project / folder).chmod(0o555)
    before = picture(scene.project)
    change = "chmod u+w sealed/in; echo >sealed/in/f; touch sealed/in/g; chmod u-w sealed/in"
    await scene.run("Go", bash(f"{change}; mkdir -p new/in; touch new/in/f; chmod 0 new/in new"))
    assert (await undo(scene)).changed_files == ["new/in/f", "sealed/in/f", "sealed/in/g"]
    assert picture(scene.project) == before


def test_permissions_bind_an_ordinary_user():
    rerun_as_ordinary_user(__file__, "byte_for_byte or their_permissions or its_permissions")
