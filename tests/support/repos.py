"""Real git repositories for tests."""

import os
import subprocess

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def run_git(repo, *args):
    """What git printed, stripped. A failure raises, with what git said."""
    done = subprocess.run(
        ["git", "-C", repo, *IDENTITY, "-c", "protocol.file.allow=always", *args], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout).strip()


def write(folder, files):
    """Write text or bytes by relative path. None deletes, and a script is made executable."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
            continue
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)


def commit(repo, files=None, message="Change the project"):
    """Write the files, commit everything, and return the commit's id."""
    write(repo, files or {})
    run_git(repo, "add", "--all")
    run_git(repo, "commit", "--quiet", "--allow-empty", "--message", message)
    return run_git(repo, "rev-parse", "HEAD")


def make_repo(path, files=None, *init_options):
    """A repository on the branch `main`, with one commit of the files."""
    path.mkdir(parents=True, exist_ok=True)
    run_git(path, "init", "--quiet", "--initial-branch=main", *init_options)
    commit(path, {"README.md": "A project.\n"} if files is None else files, "Start the project")
    return path


def read_blob(repo, revision, path):
    return subprocess.run(
        ["git", "-C", repo, "cat-file", "blob", f"{revision}:{path}"], capture_output=True, check=True
    ).stdout
