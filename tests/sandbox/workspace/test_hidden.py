import pytest

from moot_sandbox.workspace.hidden import NOTICE, find_hidden
from support.repos import make_repo, run_git, write
from support.sandboxes import CONFINING, make_sandbox


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_an_agent_reads_a_stash_but_not_the_secret_files_in_it(tmp_path, mechanism):
    repo = make_repo(tmp_path / "work", {".gitignore": ".env*\n", "template": "KEY=\n"})
    write(repo, {".env": "KEY=stashed\n", ".env.local": "KEY=\n", "draft": "notes\n"})
    run_git(repo, "stash", "--all")
    hidden = await find_hidden(repo, [])
    sandbox = await make_sandbox(mechanism, tmp_path, substitutes=hidden.substitutes)

    script = "for name in stash^3:draft HEAD:template stash^3:.env; do git cat-file blob $name; done"
    done = await sandbox.run(["sh", "-c", script])

    assert done.stdout == b"notes\nKEY=\n" + NOTICE
