import os
import shutil

import pytest

from moot_sandbox.git.user_checkout import absent_files, inspect_checkout
from moot_sandbox.workspace.history import history_folder, lend_history
from support.repos import commit, make_repo, run_git, write
from support.sandboxes import CONFINING
from support.workspaces import make_workspaces, shell, succeeds

LIST_OBJECTS = ("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")


def reached_by(repo, revision):
    return set(run_git(repo, "rev-list", "--objects", "--no-object-names", revision).split())


def add_commits(repo, number):
    for _ in range(number):
        commit(repo, {"counter": run_git(repo, "rev-parse", "HEAD")})


def add_private_objects(repo):
    """A stash, another branch with tags, and a dangling blob."""
    write(repo, {".env": "PASSWORD=stashed"})
    run_git(repo, "stash", "--all")
    run_git(repo, "switch", "--quiet", "--create", "private")
    commit(repo, {"plan": "private"})
    run_git(repo, "tag", "--annotate", "--message=private", "private-annotated")
    run_git(repo, "tag", "private-light")
    write(repo, {"dangling": "dangling"})
    run_git(repo, "hash-object", "-w", "dangling")
    write(repo, {"dangling": None})
    run_git(repo, "switch", "--quiet", "main")


class Lender:
    """Lends a repository's history to a new bare repository each time, through one cache."""

    def __init__(self, repo, folder):
        self.repo, self.state, self.view = repo, folder / "state", folder / "view"
        self.state.mkdir()

    async def objects(self, revision="HEAD"):
        checkout = await inspect_checkout(self.repo)
        base = run_git(self.repo, "rev-parse", revision)
        shutil.rmtree(self.view, ignore_errors=True)
        run_git(self.state, "init", "--quiet", "--bare", self.view)
        shutil.rmtree(self.view / "objects")
        await lend_history(checkout.model_copy(update={"commit": base}), self.state, self.view / "objects")
        return set(run_git(self.view, *LIST_OBJECTS).split())

    async def newly_packed(self, revision):
        """The number of objects that lending this revision had to pack."""
        cached = {file.stat().st_ino for file in history_folder(self.state).rglob("*.idx")}
        assert await self.objects(revision) == reached_by(self.repo, revision)
        new = [
            file for file in self.view.rglob("*.pack") if file.with_suffix(".idx").stat().st_ino not in cached
        ]
        return sum(int.from_bytes(pack.read_bytes()[8:12]) for pack in new)


@pytest.mark.parametrize("mechanism", CONFINING)
@pytest.mark.parametrize("shape", ["loose", "packed", "alternate"])
async def test_a_contestant_and_a_check_read_only_what_their_commit_reaches(tmp_path, mechanism, shape):
    repo = make_repo(tmp_path / "project")
    run_git(repo, "tag", "--annotate", "--message=First", "v1")
    add_commits(repo, 2)
    add_private_objects(repo)
    if shape != "loose":
        run_git(repo, "gc", "--quiet")
    if shape == "alternate":
        run_git(tmp_path, "clone", "--quiet", "--shared", repo, "clone")
        repo = tmp_path / "clone"
    workspaces = await make_workspaces(repo, tmp_path / "state", mechanism)
    tag, listing = run_git(repo, "rev-parse", "v1"), f"git {' '.join(map(repr, LIST_OBJECTS))}"

    async with workspaces.seat("a") as seat:
        assert set((await shell(seat, listing)).split()) == reached_by(repo, "main") | {tag}
        assert await shell(seat, "git fsck; git tag; git describe --abbrev=0; touch new") == "v1\nv1"
    patch = (await seat.snapshot()).commit
    async with workspaces.throwaway(patch) as check:
        assert set((await shell(check, listing)).split()) == reached_by(repo, patch) | {tag}


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_the_repository_and_secret_files_in_a_folder_on_the_path_cannot_be_read(tmp_path, mechanism):
    shown = tmp_path / "shown"
    main = make_repo(shown / "src/main")
    repo = shown / "src/linked"
    run_git(main, "worktree", "add", "--quiet", repo)
    write(main, {".git/info/exclude": ".env"})
    write(shown, {"src/linked/.env": "KEY=1", "src/tool": "shown", "state/runs.sqlite": "rivals"})
    write(shown, {".env": "KEY=1", ".git/config": "token", "credentials": "#!/bin/sh"})
    environ = {**os.environ, "PATH": f"{shown}:/usr/local/bin:/usr/bin:/bin"}
    workspaces = await make_workspaces(repo, shown / "state", mechanism, environ=environ)

    async with workspaces.seat("a") as seat:
        assert await shell(seat, f"git log >/dev/null; touch new; cat {shown}/src/tool") == "shown"
        assert await succeeds(seat, "credentials")
        for path in ("src/linked/.env", "src/main/.git/HEAD", "state/runs.sqlite", ".env", ".git/config"):
            assert not await succeeds(seat, f"grep . {shown / path}")


async def test_a_new_base_packs_only_its_distance_from_a_cached_one(tmp_path):
    repo = make_repo(tmp_path / "project")
    add_commits(repo, 70)
    lender = Lender(repo, tmp_path)
    assert await lender.newly_packed("HEAD") == 71 * 3

    assert await lender.newly_packed("HEAD") == 0
    assert await lender.newly_packed("HEAD~2") == 2 * 3
    add_commits(repo, 1)
    assert await lender.newly_packed("HEAD") == 3
    run_git(repo, "switch", "--quiet", "--orphan", "unrelated")
    commit(repo, {"other": "text"})
    assert await lender.newly_packed("HEAD") == 3
    assert await lender.newly_packed("main") == 0


async def test_a_base_that_moves_forward_many_times_keeps_few_packs(tmp_path):
    repo = make_repo(tmp_path / "project")
    lender = Lender(repo, tmp_path)

    for _ in range(20):
        add_commits(repo, 1)
        assert await lender.objects() == reached_by(repo, "HEAD")
        assert len(list(lender.view.rglob("*.pack"))) <= 10


async def test_a_damaged_cache_entry_is_packed_again_and_an_unused_one_expires(tmp_path):
    repo = make_repo(tmp_path / "project")
    add_commits(repo, 1)
    lender = Lender(repo, tmp_path)
    await lender.objects()
    [entry] = history_folder(lender.state).glob(f"*/{run_git(repo, 'rev-parse', 'HEAD')}")
    next(entry.glob("*.pack")).unlink()
    unused = entry.with_name("unused")
    unused.mkdir()
    os.utime(unused, (0, 0))

    assert await lender.objects() == reached_by(repo, "HEAD")
    assert not unused.exists()
    assert await lender.newly_packed("HEAD") == 0


async def test_a_replace_ref_does_not_bring_in_another_history(tmp_path):
    repo = make_repo(tmp_path / "project")
    add_private_objects(repo)
    add_commits(repo, 1)
    expected = reached_by(repo, "HEAD")
    run_git(repo, "replace", "--graft", "HEAD", "private")

    assert await Lender(repo, tmp_path).objects() == expected


async def test_a_shallow_clone_that_is_deepened_gets_its_new_history(tmp_path):
    origin = make_repo(tmp_path / "origin")
    add_commits(origin, 2)
    run_git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{origin}", "clone")
    lender = Lender(tmp_path / "clone", tmp_path)
    await lender.objects()

    run_git(lender.repo, "fetch", "--quiet", "--unshallow")

    assert await lender.objects() == reached_by(origin, "HEAD")


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
async def test_a_partial_clone_gets_the_files_that_were_fetched_after_their_layer(tmp_path, omitted):
    origin = make_repo(tmp_path / "origin")
    add_commits(origin, 2)
    run_git(origin, "config", "uploadpack.allowFilter", "true")
    run_git(tmp_path, "clone", "--quiet", f"--filter={omitted}", f"file://{origin}", "clone")
    lender, older_files = Lender(tmp_path / "clone", tmp_path), reached_by(origin, "HEAD~^{tree}")
    assert not older_files <= await lender.objects()

    run_git(lender.repo, "checkout", "--quiet", "HEAD~")

    assert await absent_files(await inspect_checkout(lender.repo)) == []
    assert older_files <= await lender.objects()
