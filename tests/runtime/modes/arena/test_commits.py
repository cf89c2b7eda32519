"""The message and the signature of a patch's commit."""

import os
import subprocess
import tempfile

import pytest

from moot.modes.arena import commits
from moot.modes.arena.commits import commit_as_user, describe_change
from moot_sandbox.git.user_checkout import inspect_checkout
from support.repos import commit, make_repo, run_git, write

CONVENTIONAL = ["feat: add a", "fix: mind b", "chore: bump c"]
SCOPED = ["feat(cli): add a", "fix(cli): mind b", "fix(parser): mind c"]


async def message_for(tmp_path, log, task, path="src/2.py", summary="", **more):
    """The nth subject of the log changes src/n.py."""
    repo = make_repo(tmp_path)
    for number, subject in enumerate(log):
        commit(repo, {f"src/{number}.py": ""}, subject)
    patch = commit(repo, {path: "changed"})
    checkout = await inspect_checkout(repo, require_clean=False)
    return await describe_change(
        checkout,
        f"{patch}^{{tree}}",
        f"{patch}^",
        task=task,
        summary=summary,
        trailers={"Moot-Run": "r"},
        **more,
    )


@pytest.mark.parametrize(
    ("log", "title", "path", "subject"),
    [
        ([], "add a tip.", "src/2.py", "add a tip."),
        (["Add a", "Mind b", "Bump c"], "add a tip.", "src/2.py", "Add a tip"),
        (["add a.", "mind b.", "bump c."], "Add a tip", "src/2.py", "add a tip."),
        (CONVENTIONAL, "Add a tip", "src/2.py", "feat: add a tip"),
        (CONVENTIONAL, "## Add a tip", "src/2.py", "feat: add a tip"),
        (CONVENTIONAL, "HTTP client crashes on a 204", "src/2.py", "fix: HTTP client crashes on a 204"),
        (CONVENTIONAL, "Fix a typo", "docs/a.md", "docs: fix a typo"),
        (CONVENTIONAL, "perf: Cache rates", "src/2.py", "perf: cache rates"),
        (SCOPED, "Handle tabs", "src/2.py", "fix(parser): handle tabs"),
        (["net: add a", "net: mind b", "cmd/go: mind c"], "Handle tabs", "src/2.py", "cmd/go: handle tabs"),
        (["[ui] Add a", "[ui] Mind b", "[db] Mind c"], "handle tabs", "api/new.py", "[api] Handle tabs"),
        (["AB-1: Add a", "AB-2: Mind b", "AB-3: Mind c"], "Handle tabs", "src/2.py", "Handle tabs"),
        ([*CONVENTIONAL, *["Add x\n\nMoot-Run: r"] * 4], "Add a tip", "src/2.py", "feat: add a tip"),
    ],
)
async def test_the_subject_follows_the_log(tmp_path, log, title, path, subject):
    assert await message_for(tmp_path, log, title, path) == f"{subject}\n\nMoot-Run: r"


async def test_the_body_says_what_changed_and_why(tmp_path):
    message = await message_for(
        tmp_path, [], "Add a tip\nWaiters asked. Fixes #1", summary="Fixes #2 [skip ci]"
    )

    assert message == "Add a tip\n\nFixes ticket #2 (skip ci)\n\nWaiters asked. Fixes #1\n\nMoot-Run: r"


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "project")
    for key, value in {
        "user.name": "Test",
        "user.email": "test@example.com",
        "commit.gpgSign": "yes",
    }.items():
        run_git(repo, "config", key, value)
    return repo


async def signed_commit(repo):
    checkout = await inspect_checkout(repo, require_clean=False)
    return await commit_as_user(checkout, os.environ, "HEAD^{tree}", "HEAD", "Sign it")


def use_ssh_key(repo, passphrase):
    key, signers = repo.parent / "key", repo.parent / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key], check=True)
    signers.write_text(f"test@example.com {key.with_suffix('.pub').read_text()}")
    for name, value in {
        "gpg.format": "ssh",
        "user.signingKey": key,
        "gpg.ssh.allowedSignersFile": signers,
    }.items():
        run_git(repo, "config", name, value)


@pytest.fixture
def use_gpg_key(monkeypatch):
    def generate(repo, passphrase):
        options = ["--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase]
        subprocess.run(
            ["gpg", *options, "--quick-generate-key", "Test <test@example.com>", "ed25519"], check=True
        )
        subprocess.run(["gpgconf", "--reload", "gpg-agent"], check=True)

    with tempfile.TemporaryDirectory() as home:  # The agent's socket needs a short path.
        monkeypatch.setenv("GNUPGHOME", home)
        yield generate
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


@pytest.fixture(
    params=[
        pytest.param("ssh", marks=pytest.mark.needs("ssh-keygen")),
        pytest.param("gpg", marks=pytest.mark.needs("gpg")),
    ]
)
def use_key(request):
    return use_ssh_key if request.param == "ssh" else request.getfixturevalue("use_gpg_key")


async def test_it_is_signed_if_git_signs(repo, use_key):
    use_key(repo, "")
    made = await signed_commit(repo)

    assert made.why_unsigned is None
    assert run_git(repo, "log", "-1", "--format=%G?", made.id) == "G"


async def test_a_key_with_a_passphrase_gives_an_unsigned_commit_and_the_reason(repo, use_key):
    use_key(repo, "dummy passphrase")
    made = await signed_commit(repo)

    assert "passphrase" in made.why_unsigned or "failed to sign" in made.why_unsigned
    assert "took over" not in made.why_unsigned
    assert "gpgsig" not in run_git(repo, "cat-file", "commit", made.id)


async def test_a_signer_that_waits_is_given_up(repo, monkeypatch):
    monkeypatch.setattr(commits, "MAX_SIGNING_SECONDS", 0.3)
    write(repo.parent, {"signer": "#!/bin/sh\nexec sleep 600\n"})
    run_git(repo, "config", "gpg.program", repo.parent / "signer")

    assert "waited for a passphrase" in (await signed_commit(repo)).why_unsigned
