import base64
import hashlib
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.ordinary_user import rerun_as_ordinary_user
from support.repos import commit, make_repo, read_blob, run_git, write
from support.sandboxes import CONFINING, MECHANISMS, real_mechanism
from support.workspaces import make_workspaces, shell, succeeds, work

SITE_PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"
FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, "{repo}/src/calc/__init__.py")
sys.meta_path.append(Finder)
"""
INSTALLS = {
    "pth": {"calc.pth": "{repo}/src\n"},
    "finder": {"calc.pth": "import calc_finder\n", "calc_finder.py": FINDER},
    "copy": {"calc/__init__.py": "WHOSE = 'primary'\n"},
}
EDIT = "echo \"WHOSE = 'contestant'\" > src/calc/__init__.py"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "the state"


def python_project(folder, install, environment=".venv"):
    """A src layout, installed into a real virtual environment that has a script called `whose`."""
    repo = make_repo(
        folder / "project", {"src/calc/__init__.py": "WHOSE = 'primary'\n", ".gitignore": ".venv\n"}
    )
    venv = (repo / environment).resolve()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(venv / SITE_PACKAGES, {name: text.format(repo=repo) for name, text in INSTALLS[install].items()})
    write(venv, {"bin/whose": f"#!{venv}/bin/python\nimport calc, sys\nprint(calc.WHOSE, sys.prefix)\n"})
    return repo


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.mark.parametrize("install", INSTALLS)
@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_python_imports_the_contestants_code_and_the_users_environment_stays(
    tmp_path, state, mechanism, install
):
    repo = python_project(tmp_path, install)
    before = contents(repo / ".venv")
    workspaces = await make_workspaces(repo, state, mechanism)

    snapshot = await work(workspaces, f"{EDIT}; : > .gitignore; echo spoilt >> .venv/bin/whose")

    async with workspaces.throwaway(snapshot.commit) as workspace:
        assert await shell(workspace, "whose") == f"contestant {workspace.sandbox.cwd}/.venv"
        assert await workspace.import_doubt() is None
    assert snapshot.changed_paths == [".gitignore", "src/calc/__init__.py"]
    assert contents(repo / ".venv") == before


async def test_without_overlays_the_environment_is_a_writable_copy(tmp_path, state):
    repo = python_project(tmp_path, "pth")
    workspaces = await make_workspaces(repo, state)
    workspaces.mechanism = (await real_mechanism("bubblewrap")).model_copy(update={"overlays": False})

    async with workspaces.seat("a/x") as workspace:
        assert await shell(workspace, f"{EDIT}; touch .venv/new; whose") == f"contestant {repo}/.venv"
    assert not (repo / ".venv/new").exists()


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("reached_by", ["link", "PATH"])
async def test_an_environment_outside_the_project_imports_the_contestants_code(
    tmp_path, state, mechanism, reached_by
):
    repo = python_project(tmp_path, "pth", "../elsewhere")
    environ = {"PATH": "/usr/bin:/bin"}
    if reached_by == "link":
        (repo / ".venv").symlink_to(tmp_path / "elsewhere")
    else:
        environ["PATH"] = f"{tmp_path}/elsewhere/bin:/usr/bin:/bin"

    async with (await make_workspaces(repo, state, mechanism, environ=environ)).seat("a/x") as workspace:
        assert (await shell(workspace, f"{EDIT}; whose")).startswith("contestant")
        assert await workspace.import_doubt() is None


async def test_poetrys_environment_is_found_in_its_cache(tmp_path, state):
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(tmp_path / "project")).digest()).decode()[:8]
    repo = python_project(tmp_path, "pth", f"../cache/virtualenvs/calc-{mark}-py3.11")
    commit(repo, {"poetry.lock": ""})
    environ = {"PATH": "/usr/bin:/bin", "POETRY_CACHE_DIR": str(tmp_path / "cache")}

    async with (await make_workspaces(repo, state, environ=environ)).seat("a/x") as workspace:
        assert (await shell(workspace, f"{EDIT}; whose")).startswith("contestant")


async def test_a_stale_copy_that_would_stand_in_for_a_renamed_package_is_a_doubt(tmp_path, state):
    workspaces = await make_workspaces(python_project(tmp_path, "copy"), state)
    snapshot = await work(workspaces, "mv src/calc src/renamed")

    async with workspaces.throwaway(snapshot.commit) as workspace:
        assert "`import calc` resolves to" in await workspace.import_doubt()


def node_project(folder):
    files = {".gitignore": "node_modules\ndist/\n", "package.json": "{}", "packages/app/main.js": ""}
    files |= {"packages/lib/package.json": "{}", "packages/lib/index.js": "exports.whose = 'primary'"}
    repo = make_repo(folder / "project", files)
    write(repo, {"packages/lib/dist/index.js": "", "node_modules/.pnpm/pad@1/node_modules/pad/index.js": ""})
    (repo / "packages/app/node_modules").mkdir()
    (repo / "packages/app/node_modules/relative").symlink_to("../../lib")
    (repo / "packages/app/node_modules/pad").symlink_to("../../../node_modules/.pnpm/pad@1/node_modules/pad")
    (repo / "node_modules/absolute").symlink_to(repo / "packages/lib")
    return repo


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_workspace_packages_are_the_contestants_and_the_checkouts_build_is_withheld(
    tmp_path, state, mechanism
):
    script = """sed -i s/primary/contestant/ packages/lib/index.js; cd packages/app
        node -p 'require("pad"), require("relative").whose + require("absolute").whose'"""

    async with (await make_workspaces(node_project(tmp_path), state, mechanism)).seat("a/x") as workspace:
        assert await shell(workspace, script) == "contestant" * 2
        assert not await succeeds(workspace, "test -e packages/lib/dist")
        assert workspace.withheld == ("packages/lib/dist",)
        assert await workspace.import_doubt() is None


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({".worktreeinclude": "dist/"}, "packages/lib/dist was built from the checkout"),
        ({"node_modules/.pnpm/lib@file+packages+lib/x": ""}, "pnpm holds a copy"),
    ],
)
async def test_the_checkouts_node_code_in_another_form_is_a_doubt(tmp_path, state, files, cause):
    repo = node_project(tmp_path)
    head = commit(repo, files)

    async with (await make_workspaces(repo, state)).throwaway(head) as workspace:
        assert cause in await workspace.import_doubt()


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_included_files_are_there_and_never_committed(tmp_path, state, mechanism):
    listed = "\ufeff.env\r\n# Generated\r\nlocal/*.cfg\r\ndata/\r\n_version.py\r\n"
    ignored = ".env\nlocal/\n*.csv\n_version.py\n"
    repo = make_repo(tmp_path / "project", {".worktreeinclude": listed, ".gitignore": ignored, "pkg/a": ""})
    wanted = [".env", "data/deep/rows.csv", "local/a b.cfg", "pkg/_version.py"]
    write(repo, {"local/caf\udce9 [1].cfg": ""})
    write(repo, dict.fromkeys([*wanted, "local/private.txt", "other.csv"], "secret"))

    async with (await make_workspaces(repo, state, mechanism)).seat("a/x") as workspace:
        assert (await shell(workspace, "grep -rl --exclude-dir=.git secret . | sort")).split("\n") == [
            f"./{path}" for path in wanted
        ]
        await shell(workspace, "echo more >> .env; : > .gitignore; git add --all --force")

    assert (await workspace.snapshot()).changed_paths == [".gitignore"]
    assert (repo / ".env").read_text() == "secret"


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_a_link_in_a_patch_does_not_lead_a_dependency_outside(tmp_path, state, mechanism):
    (tmp_path / "outside").mkdir()
    workspaces = await make_workspaces(node_project(tmp_path), state, mechanism)
    repo = workspaces.checkout.root
    run_git(repo, "switch", "--quiet", "--create", "patch")
    (repo / "packages/app").rename(tmp_path / "app")
    (repo / "packages/app").symlink_to(tmp_path / "outside")
    patched = commit(repo)
    run_git(repo, "switch", "--quiet", "main")
    (tmp_path / "app/node_modules").rename(repo / "packages/app/node_modules")

    async with workspaces.throwaway(patched) as workspace:
        assert (workspace.path / "packages/app").is_symlink()
        assert list((tmp_path / "outside").iterdir()) == []


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_what_setup_installs_lasts_in_that_worktree_alone(tmp_path, state, mechanism):
    repo = python_project(tmp_path, "pth")
    workspaces = await make_workspaces(repo, state, mechanism, own_dependencies=True)

    async with workspaces.seat("a/x") as workspace:
        assert (await workspace.setup(f"echo 'print(1)' > .venv/{SITE_PACKAGES}/extra.py", 60)).ok
        assert await shell(workspace, "python -m extra") == "1"
        assert not workspace.sandbox.network

    assert not (repo / ".venv" / SITE_PACKAGES / "extra.py").exists()
    assert (await workspace.snapshot()).changed_paths == []


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_nested_submodules_are_there_without_their_origin(tmp_path, state, mechanism):
    inner = make_repo(tmp_path / "origin/inner", {"deep.txt": "deep"})
    outer = make_repo(tmp_path / "origin/outer", {"data.txt": "data "})
    repo = make_repo(tmp_path / "project")
    for host, guest, path in ((outer, inner, "inner"), (repo, outer, "lib/outer"), (repo, inner, "absent")):
        run_git(host, "submodule", "add", "--quiet", guest, path)
        commit(host)
    run_git(repo, "submodule", "update", "--quiet", "--init", "--recursive")
    run_git(repo, "submodule", "deinit", "--quiet", "absent")
    (tmp_path / "origin").rename(tmp_path / "gone")
    workspaces = await make_workspaces(repo, state, mechanism)

    snapshot = await work(workspaces, "git status; echo edited > lib/outer/data.txt; touch new")

    assert snapshot.changed_paths == ["new"]
    assert "lib/outer/data.txt" in snapshot.notes[0]
    async with workspaces.throwaway(snapshot.commit) as workspace:
        assert await shell(workspace, "cat lib/outer/data.txt lib/outer/inner/deep.txt") == "data deep"
        assert "absent" in workspace.notes[0]


@pytest.mark.parametrize("mechanism", CONFINING)
async def test_filtered_files_pass_through_the_users_filter_and_never_the_contestants(
    tmp_path, state, mechanism
):
    repo = make_repo(tmp_path / "project", {"rot13": "#!/bin/sh\ntr a-z n-za-m"})
    for key, value in {"clean": "./rot13", "smudge": "./rot13", "required": "true"}.items():
        run_git(repo, "config", f"filter.rot.{key}", value)
    commit(repo, {".gitattributes": "*.sec filter=rot", "same.sec": "same", "touched.sec": "touched"})
    workspaces = await make_workspaces(repo, state, mechanism)

    script = f"""test -z "$(git status --porcelain)"; cat same.sec > new.sec; touch touched.sec
        printf '\\ntouch {tmp_path}/ran' >> rot13"""
    snapshot = await work(workspaces, script)

    assert snapshot.changed_paths == ["new.sec", "rot13"]
    assert read_blob(repo, snapshot.commit, "new.sec") == b"fnzr"
    async with workspaces.throwaway(snapshot.commit) as workspace:
        assert await shell(workspace, "cat new.sec touched.sec") == "sametouched"
    assert not Path(tmp_path, "ran").exists()


def test_the_same_holds_for_an_ordinary_user():
    rerun_as_ordinary_user(
        __file__, "pth and not none or (included or workspace_packages or submodules) and bubblewrap"
    )
