"""Read-only and substituted paths hold within a writable folder, and other files behave as ever."""

import sys
from dataclasses import replace

import pytest

from moot_sandbox.confinement.policy import Mount
from support.ordinary_user import rerun_as_ordinary_user
from support.repos import write
from support.sandboxes import CONFINING, make_sandbox

FILES = {".git/hooks/old": "hook", ".env": "the secret", "../outside": "mine"}


@pytest.fixture(params=CONFINING)
async def sandbox(request, tmp_path):
    sandbox = await make_sandbox(request.param, tmp_path)
    work = sandbox.cwd
    write(work, FILES)
    return replace(
        sandbox, mounts=[*sandbox.mounts, Mount(work / ".git")], substitutes={work / ".env": b"no\n"}
    )


async def test_no_command_changes_them(sandbox):
    def state():
        paths = [*sandbox.cwd.glob(".git/**/*"), *(sandbox.cwd / name for name in FILES)]
        return {path: (path.stat().st_mode, path.stat().st_mtime_ns, path.stat().st_size) for path in paths}

    before = state()
    attempts = ["mv .git g", "mkdir .git/new", "ln -s .git/hooks/new d; echo x >d", "mkfifo .git/pipe"]
    for name in FILES:
        ways = "echo x >>F", "chmod 777 F", "touch F", "ln -f F h && echo x >>h", "ln -sf F s; echo x >s"
        attempts += [way.replace("F", name) for way in (*ways, "echo x >n; mv n F", "rm F", "mv F m")]
    attempts += ["exec 3<.git/hooks/old; echo x >/proc/self/fd/3; chmod 777 /dev/fd/3", "rm -rf .git .env"]
    await sandbox.run(["sh", "-c", "\n".join(f"({each})" for each in attempts) + "\ntouch ran"])
    assert (sandbox.cwd / "ran").exists()
    assert state() == before


async def test_a_substituted_file_is_read_by_no_other_name(sandbox):
    script = (
        "ln -s .env s; cat .env s /proc/self/cwd/.env ../work/.env; ln .env h; mv .env m; grep -r secret ."
    )
    assert (await sandbox.run(["sh", "-c", script])).stdout == b"no\n" * 4


async def test_closing_its_folder_for_a_while_does_not_uncover_a_file(sandbox):
    write(sandbox.cwd, {"app/.env": "the secret"})
    sandbox = replace(sandbox, substitutes={sandbox.cwd / "app/.env": b""})
    assert (await sandbox.run(["chmod", "0", "app"])).ok
    assert (await sandbox.run(["sh", "-c", "chmod 700 app; cat app/.env"])).stdout == b""
    (sandbox.cwd / "app").chmod(0o700)


async def test_other_files_behave_as_ever(sandbox):
    script = """
umask 027; mkdir -p .git new/deep/; cp /bin/true new/run; new/run; mv new newer; stat -c %a newer
echo one >a; echo two >>a; ln a b; ln -s c link; echo made >link; cat b c; stat -c %a a
chmod 600 a; touch -d @5 a; touch -h -d @7 link; chown -h "$(id -u)" link; stat -c '%a %Y' a link
tar cf t a link newer; mkdir x; tar xpf t -C x; cp -a x y; stat -c %Y y/a; rm -r x y
mkfifo pipe; cat pipe & echo piped >pipe; wait
cat <(echo substituted); echo in | cat /dev/stdin >/dev/stdout; head -1 /proc/self/status
(set -C; ! echo >a) 2>/dev/null
"$1" -S -c 'import multiprocessing, os, tempfile; multiprocessing.Lock()
tempfile.TemporaryFile(); os.truncate("a", 1)'
cat a
"""
    done = await sandbox.run(["bash", "-ec", script, "bash", sys.executable], timeout=60)
    expected = "750 one two made 640 600 5 777 7 5 piped substituted in Name: head o"
    assert (done.stdout.decode().split(), done.stderr) == (expected.split(), b"")


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(__file__)
