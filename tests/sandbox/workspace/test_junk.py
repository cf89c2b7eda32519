import subprocess

import pytest

from support.repos import commit, make_repo, read_blob, run_git
from support.sandboxes import MECHANISMS
from support.workspaces import make_workspaces, shell, work

PUT = 'put() { for each; do mkdir -p "$(dirname "$each")"; echo "LITTER $each" > "$each"; done; }\n'
LARGE = "head -c 5000000 /dev/zero"
FIX = "echo 'a + b' > calc.py"
LITTER = rf"""{PUT}
    put .coverage .coverage.host.12.Xab coverage.xml htmlcov/index.html web/coverage/lcov.info
    put web/coverage/lcov-report/a.html src/main.gcda .mypy_cache/3.11/a.json target/CACHEDIR.TAG target/a
    put scratch/pyvenv.cfg scratch/lib/a.py web/node_modules/left/index.js 'odd [name]/.coverage'
    printf 'LITTER\0' > core.123; printf '\177ELFLITTER\0\0\0\0\0\0\4\0' > src/app.core
    (echo LITTER; {LARGE}) > model.bin
"""


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project", {"calc.py": "a - b\n", "src/main.c": "", "web/package.json": "{}"})


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def every_object(repo):
    command = ["git", "-C", repo, "cat-file", "--batch", "--batch-all-objects"]
    return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("staging", ["", "git add -A; git commit -qm all", "cd src; git add . ../web"])
async def test_junk_is_named_and_reaches_neither_the_patch_nor_the_repository(
    repo, state, mechanism, staging
):
    snapshot = await work(await make_workspaces(repo, state, mechanism), f"{LITTER}{FIX}\n{staging}")

    assert snapshot.changed_paths == ["calc.py"]
    assert b"LITTER" not in every_object(repo)
    binaries, others = snapshot.notes
    assert binaries.endswith(": model.bin.")
    assert ": .coverage, .coverage.host.12.Xab, .mypy_cache/, core.123, coverage.xml, htmlcov/, " in others
    assert run_git(snapshot.worktree, "status", "--porcelain") == "?? model.bin"


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_what_is_staged_by_name_stays_even_beside_a_blanket_add(repo, state, mechanism):
    script = f"""{LITTER}{FIX}
        mkdir assets; {LARGE} > assets/font; git add assets; git add coverage.xml "$PWD/model.bin"
        (cd web; git add node_modules/left); git -C src add -f app.core; git add --all; git commit -qm all"""

    snapshot = await work(await make_workspaces(repo, state, mechanism), script)

    assert snapshot.changed_paths == [
        *("assets/font", "calc.py", "coverage.xml", "model.bin", "src/app.core"),
        "web/node_modules/left/index.js",
    ]


async def test_source_that_merely_has_such_a_name_stays(repo, state):
    commit(repo, {"coverage.xml": "old", "vendor/node_modules/old.js": ""})
    names = [
        *(".coveragerc", "bin/core", "core.py", "core/__init__.py", "coverage.xml", "coverage/report.py"),
        *("env/settings.py", "schemas/coverage.json", "src/cache/lru.py", "tests/data/coverage.xml"),
        *("tests/fixtures/node_modules/a.js", "vendor/node_modules/new.js", "venv/__init__.py"),
    ]
    script = rf"{PUT} put {' '.join(names)}; printf 'PNG\0' > web/core.png; yes | head -c 5000000 > words.txt"

    snapshot = await work(await make_workspaces(repo, state), script)

    assert (snapshot.changed_paths, snapshot.notes) == ([*names, "web/core.png", "words.txt"], [])


async def test_an_environment_made_among_the_source_takes_none_of_it_along(repo, state):
    script = f"{PUT} put pyvenv.cfg bin/python lib/python3/site-packages/a.py; touch new.py src/new.c"

    assert (await work(await make_workspaces(repo, state), script)).changed_paths == ["new.py", "src/new.c"]


async def test_a_large_binary_stays_if_it_was_tracked_or_moved(repo, state):
    commit(repo, {"old.bin": bytes(5_000_001), "grown.bin": b"\0"})

    snapshot = await work(await make_workspaces(repo, state), f"mv old.bin new.bin; {LARGE} > grown.bin")

    assert (snapshot.changed_paths, snapshot.notes) == (["grown.bin", "new.bin", "old.bin"], [])


async def test_only_the_pointer_of_a_filtered_file_reaches_the_repository(repo, state):
    commit(repo, {".gitattributes": "*.bin filter=big\n"})
    run_git(repo, "config", "filter.big.clean", "wc -c")

    snapshot = await work(await make_workspaces(repo, state), f"(echo LITTER; {LARGE}) > model.bin")

    assert read_blob(repo, snapshot.commit, "model.bin") == b"5000007\n"
    assert b"LITTER" not in every_object(repo)


async def test_what_setup_installed_does_not_reach_the_repository(repo, state):
    async with (await make_workspaces(repo, state)).seat("a/x") as workspace:
        assert (await workspace.setup(f"{PUT} put deps/a.py tools/pyvenv.cfg", 60)).ok
        await shell(workspace, f"{PUT} put tools/lib/added.py; {FIX}")

    assert (await workspace.snapshot()).changed_paths == ["calc.py"]
    assert b"LITTER" not in every_object(repo)
