"""The repository that a worker makes for a job."""

from moot.workers.messages import ProjectRef
from moot.workers.worker.store import CommitStore
from moot_sandbox.git.transfer import pack_commit
from moot_sandbox.workspace.checkout import check_out
from moot_sandbox.workspace.worktree_dir import WorktreeDir
from support.repos import make_repo, run_git, write


async def test_files_are_as_committed_whatever_filters_the_worker_has(tmp_path, home):
    repo = make_repo(tmp_path / "project", {".gitattributes": "*.bin filter=large\n", "a.bin": "pointer\n"})
    base = run_git(repo, "rev-parse", "HEAD")
    write(home, {".gitconfig": '[filter "large"]\nsmudge = false\nrequired = true\n'})
    project = ProjectRef(key="0" * 16, base=base, prefix="", own_dependencies=False)
    worktree_dir = WorktreeDir(tmp_path)

    async def download(commit, haves, target):
        await pack_commit(repo / ".git", commit, haves, target)

    checkout = await CommitStore(tmp_path / "kept").repository(project, [base], download, tmp_path / "job")
    await check_out(checkout, base, worktree_dir)

    assert (worktree_dir.tree / "a.bin").read_text() == "pointer\n"
