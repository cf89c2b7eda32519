import pytest

from moot_sandbox.git.program import GitError
from moot_sandbox.git.user_checkout import CheckoutRefused, inspect_checkout
from support.repos import commit, make_repo, run_git, write


async def refusal(folder):
    with pytest.raises(CheckoutRefused) as caught:
        await inspect_checkout(folder)
    return caught.value


async def test_a_plain_folder_and_an_empty_repository_are_refused_by_name(tmp_path):
    assert (await refusal(tmp_path)).status == "not_git"
    run_git(tmp_path, "init")
    assert (await refusal(tmp_path)).status == "no_base_commit"


async def test_every_kind_of_uncommitted_change_is_listed_whatever_the_settings_hide(tmp_path):
    repo = make_repo(tmp_path, {"edited": "1", "deleted": "1", "staged": "1"})
    run_git(repo, "config", "status.showUntrackedFiles", "no")
    write(repo, {"edited": "2", "deleted": None, "staged": "2", "new folder/caf\udce9": ""})
    run_git(repo, "add", "staged")

    refused = await refusal(repo)

    assert refused.status == "dirty_worktree"
    assert sorted(refused.paths) == ["deleted", "edited", "new folder/caf\\xe9", "staged"]
    assert "new folder/caf\\xe9" in str(refused)


async def test_a_virtual_environment_that_git_does_not_ignore_is_named(tmp_path):
    repo = make_repo(tmp_path, {"a.py": ""})
    write(repo, {"env/pyvenv.cfg": "", "env/bin/activate": ""})

    assert "belongs in .gitignore instead: env." in str(await refusal(repo))


async def test_moots_own_config_does_not_make_a_checkout_dirty(tmp_path):
    repo = make_repo(tmp_path, {"ax-code.json": "{}", "app/main.py": ""})
    write(repo, {"ax-code.json": "{ }", "app/moot.json": "{}", "ci/arena.json": "{}"})

    checkout = await inspect_checkout(repo / "app", [repo / "ci/arena.json"])

    assert (checkout.root, checkout.prefix) == (repo, "app")


async def test_variables_from_a_calling_hook_do_not_redirect_git(tmp_path, monkeypatch):
    repo, other = make_repo(tmp_path / "repo"), make_repo(tmp_path / "other", {"x": ""})
    head = run_git(repo, "rev-parse", "HEAD")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))

    assert (await inspect_checkout(repo)).commit == head


async def test_a_folder_that_ignores_itself_is_one_entry(tmp_path):
    repo = make_repo(tmp_path, {".gitignore": "node_modules/\n"})
    write(repo, {".venv/.gitignore": "*", ".venv/bin/python": "", "a/node_modules/x/index.js": ""})

    assert (await inspect_checkout(repo)).ignored == (".venv", "a/node_modules")


async def test_a_missing_filter_is_named_only_where_a_file_needs_it(tmp_path):
    repo = make_repo(tmp_path)
    commit(repo, {"model.bin": "pointer", ".gitattributes": "*.bin filter=big\n"})
    for name in ("unused", "big"):
        await inspect_checkout(repo)
        run_git(repo, "config", f"filter.{name}.process", "git-absent filter-process")
        run_git(repo, "config", f"filter.{name}.required", "yes")

    with pytest.raises(GitError, match='filter "big", but its program git-absent is not installed'):
        await inspect_checkout(repo)
