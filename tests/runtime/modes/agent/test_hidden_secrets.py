"""Secrets in the user's folder. Output passes through `rev`, so that the filter on results hides nothing."""

import shutil

import pytest

from moot.scripted.script import Call
from moot_sandbox.confinement import mechanisms
from support.repos import make_repo, run_git, write
from support.sandboxes import CONFINING, real_mechanism
from support.workspaces import make_workspaces, shell

SECRETS = {".env": "A=hush-one", "api/.env.local": "B=hush-two", "private/deploy.pem": "hush-three"}


@pytest.fixture(params=CONFINING)
async def mechanism(request, monkeypatch):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(request.param))
    return request.param


@pytest.fixture
def project(scene, mechanism):
    write(scene.project, {**SECRETS, ".git/info/exclude": ".env*\nprivate/\nnode_modules/\n"})
    return scene.project


async def seen(scene, command, **options):
    result = await scene.run("Go", Call("bash", {"command": f"({command}) 2>&1 | rev"}), **options)
    (text,) = (entry.text for entry in result.transcript if entry.role == "result")
    return "\n".join(line[::-1] for line in text.splitlines())


@pytest.mark.parametrize("mode", ["workspace-write", "read-only"])
async def test_ignored_secret_files_are_not_shown(scene, project, mode):
    write(project, {".env.example": "shown-one", "node_modules/a/test.key": "shown-two"})
    text = await seen(scene, "cat .env; grep -rah 'hush-\\|shown-' .", sandbox=mode)
    assert ["hush" in text, "Moot hides" in text, text.count("shown-")] == [False, True, 2]


async def test_outside_git_every_secret_file_is_hidden(scene, project):
    shutil.rmtree(project / ".git")
    text = await seen(scene, f"cat {' '.join(SECRETS)}")
    assert ("hush" in text, text.count("Moot hides")) == (False, 3)


async def test_listed_and_tracked_files_are_shown_and_the_list_is_protected(scene, project):
    write(project, {".worktreeinclude": "\ufeffprivate/\r\n"})
    run_git(project, "add", "--force", "api/.env.local")
    text = await seen(scene, f"echo .env >>.worktreeinclude; cat {' '.join(SECRETS)}")
    assert [value in text for value in SECRETS.values()] == [False, True, True]
    assert ".env" not in (project / ".worktreeinclude").read_text()


async def test_one_run_cannot_uncover_them_for_the_next(scene, project):
    await seen(scene, "echo '!.env' >.gitignore; cd api; git init -q; git add -f .env.local")
    text = await seen(scene, "cat .env api/.env.local")
    assert ("hush" in text, text.count("Moot hides")) == (False, 2)


async def test_a_hidden_file_is_not_lost(scene, project):
    commands = "mv api moved", "echo >new; mv new .env", "git clean -fdx", "rm -rf .env api private"
    calls = [Call("bash", {"command": command}) for command in commands]
    await scene.run("Go", Call("write", {"path": ".env", "content": "A="}), *calls)
    assert {name: (project / name).read_text() for name in SECRETS} == SECRETS


def add_credentials(project, tmp_path):
    run_git(project, "submodule", "add", make_repo(tmp_path / "library"), "library")
    run_git(project, "remote", "add", "origin", "https://me:hush-url@git.invalid/a.git")
    run_git(project / "library", "remote", "set-url", "origin", "https://hush-module@git.invalid/b.git")
    run_git(project, "commit", "-m", "Add a library")
    run_git(project, "update-ref", "-m", "pull https://hush-log@git.invalid/a", "refs/heads/other", "HEAD")
    settings = {
        "http.https://git.invalid/.extraheader": "AUTHORIZATION: basic hush-header",
        "credential.helper": "!echo password=hush-helper",
        "url.https://hush-instead@git.invalid/.insteadOf": "short:",
        "include.path": "more",
        "extensions.worktreeConfig": "true",
    }
    for key, value in settings.items():
        run_git(project, "config", key, value)
    run_git(project, "config", "--worktree", "github.token", "hush-worktree")
    write(
        project, {".git/more": "# hush-comment\n", ".git/FETCH_HEAD": "of https://hush-fetch@git.invalid/a\n"}
    )


async def test_git_works_without_its_credentials(scene, project, tmp_path):
    add_credentials(project, tmp_path)
    before = (project / ".git/config").read_bytes()
    script = "echo new >>app.py; git status -s; git log --oneline; git diff; git remote -v"
    script += "; git -C library remote -v"
    text = await seen(scene, f"{script}; git config --list; git reflog other; grep -ra hush- .")
    for expected in (
        "M app.py",
        "Add a library",
        "+new",
        "https://git.invalid/a.git",
        "https://git.invalid/b.git",
    ):
        assert expected in text
    assert ("hush" in text, "fatal" in text) == (False, False)
    assert (project / ".git/config").read_bytes() == before


async def test_a_contestant_sees_neither(project, mechanism, tmp_path):
    add_credentials(project, tmp_path)
    workspaces = await make_workspaces(project, tmp_path / "state", mechanism)
    async with workspaces.seat("a/x") as workspace:
        named = " ".join(f"{project}/{name}" for name in (*SECRETS, ".git/config"))
        text = await shell(workspace, f"git config --list; grep -rahs hush- . {named} || true")
    assert ("user.name" in text, "hush" in text) == (True, False)
