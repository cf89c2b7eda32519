"""Patches that change dependencies, with the real package managers and a registry on loopback."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from moot.reports.render import render
from moot_sandbox.confinement import mechanisms
from support.arenas import FIX, by_name, calc_repo, open_arena_runtime, run_arena, verdicts
from support.registry import serving_registry
from support.repos import make_repo, run_git
from support.sandboxes import real_mechanism
from support.toolchains import NODE_TOOLS, PYTHON_TOOLS

PLAIN = {"patchJudge": False, "repairRounds": 0, "crossTests": False}
ALONE = PLAIN | {"adaptive": True}


@pytest.fixture
def registry(monkeypatch):
    with serving_registry() as registry:
        for name in ("first", "answer"):
            registry.python(name)
        registry.node("first")
        registry.node("indirect")
        registry.node("answer", indirect="1.0.0")
        registry.crate("answer")
        registry.go_module("example.test/answer")
        for name in ("npm_config_registry", "pnpm_config_registry", "YARN_NPM_REGISTRY_SERVER", "GOPROXY"):
            monkeypatch.setenv(name, registry.url)
        for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.setenv(name, f"{registry.url}/simple")
        monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")  # Debian's Cargo needs it for a registry over plain HTTP.
        monkeypatch.setenv("GOSUMDB", "off")
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{NODE_TOOLS}:{PYTHON_TOOLS}")
        yield registry


def installed_repo(folder, files, command):
    """A repository in which the user has run `command`, and committed the lock file."""
    repo = make_repo(folder / "project", files)
    subprocess.run(command, shell=True, cwd=repo, check=True, capture_output=True)
    run_git(repo, "add", "-A")
    run_git(repo, "commit", "--allow-empty", "-m", "Lock")
    return repo


def writing(files):
    return "; ".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


def package_json(scripts=None, **dependencies):
    scripts = {"test": "node test.js", **(scripts or {})}
    return json.dumps({"name": "app", "scripts": scripts, "dependencies": {"first": "1.0.0", **dependencies}})


NODE = {
    ".gitignore": "node_modules/\n.yarn/\n.pnp.*\n",
    "package.json": package_json(),
    "index.js": "module.exports = 0",
    "test.js": "require('first'); require('assert').equal(require('./index.js'), 42)",
}
USES_ANSWER = {
    "package.json": package_json(answer="^1.0.0"),
    "index.js": "module.exports = require('answer')",
}
NPM_INSTALL = "npm install --ignore-scripts --no-audit"
PYTHON = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "app.py": "ANSWER = 0\n",
    "test_app.py": "import unittest, app, first\nclass A(unittest.TestCase):\n"
    "    def test_it(self): self.assertEqual(app.ANSWER, 42)\n",
}
PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["first"]\n'
IMPORTS_ANSWER = "echo 'from answer import ANSWER' > app.py"
ADDS_TO_PYPROJECT = f"""sed -i 's/"first"/"first", "answer"/' pyproject.toml; {IMPORTS_ANSWER}"""
VENV = f"{sys.executable} -m venv --without-pip .venv"


def npm(url):
    return NODE, NPM_INSTALL, writing(USES_ANSWER), "package-lock.json"


def pnpm(url):
    return NODE, "pnpm install --ignore-scripts", writing(USES_ANSWER), "pnpm-lock.yaml"


def yarn(url):
    files = NODE | {".yarnrc.yml": "unsafeHttpWhitelist: [127.0.0.1]\n", "yarn.lock": ""}
    return files, "yarn install --mode=skip-build", writing(USES_ANSWER), "yarn.lock"


def uv(url):
    return PYTHON | {"pyproject.toml": PYPROJECT}, f"{VENV} && uv sync", ADDS_TO_PYPROJECT, "uv.lock"


def poetry(url):
    source = (
        f'[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "own"\nurl = "{url}/simple"\n'
    )
    install = f"{VENV} && POETRY_KEYRING_ENABLED=false poetry install"
    return PYTHON | {"pyproject.toml": PYPROJECT + source}, install, ADDS_TO_PYPROJECT, "poetry.lock"


def cargo(url):
    files = {
        ".gitignore": "target/\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n'
        f'[source.own]\nregistry = "sparse+{url}/index/"\n[unstable]\nsparse-registry = true\n',
        "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
        "[dependencies]\n",
        "src/lib.rs": "pub const N: i32 = 0;\n#[test]\nfn it() { assert_eq!(N, 42); }\n",
    }
    patch = """echo 'answer = "1"' >> Cargo.toml; sed -i 's/= 0;/= answer::ANSWER;/' src/lib.rs"""
    return files, "cargo generate-lockfile --offline", patch, "Cargo.lock"


def go(url):
    files = {
        "go.mod": "module example.test/app\n\ngo 1.19\n",
        "a.go": "package app\n\nconst N = 0\n",
        "a_test.go": 'package app\n\nimport "testing"\n\n'
        "func TestN(t *testing.T) { if N != 42 { t.Fail() } }\n",
    }
    source = {"a.go": 'package app\n\nimport "example.test/answer"\n\nconst N = answer.Answer\n'}
    return files, "true", f"echo 'require example.test/answer v1.0.0' >> go.mod; {writing(source)}", "go.sum"


def case(project, needs, mechanism="bubblewrap"):
    return pytest.param(
        project, mechanism, marks=pytest.mark.needs(needs), id=f"{project.__name__}-{mechanism}"
    )


@pytest.mark.parametrize(
    ("project", "mechanism"),
    [
        case(npm, "node"),
        case(pnpm, "node_tools"),
        case(pnpm, "node_tools", "landlock"),
        case(yarn, "node_tools"),
        case(uv, "python_tools"),
        case(uv, "python_tools", "landlock"),
        case(poetry, "python_tools"),
        case(cargo, "cargo"),
        case(go, "go"),
    ],
)
async def test_a_new_dependency_is_locked_and_installed(tmp_path, monkeypatch, registry, project, mechanism):
    monkeypatch.setattr(mechanisms, "_strongest", await real_mechanism(mechanism))
    files, install, patch, lock = project(registry.url)
    repo = installed_repo(tmp_path, files, install)
    before = sorted(repo.glob("[!.]*/**/*")), sorted(repo.glob(".venv/**/*"))

    result = await run_arena(repo, {"adds": patch}, config=ALONE | {"env": ["RUSTC_BOOTSTRAP"]})

    (winner,) = result.contestants
    assert (winner.decision, winner.evidence) == ("accepted", "fixed"), winner.reasons
    assert "answer" in run_git(repo, "show", f"{winner.branch}:{lock}")
    assert lock in winner.changed_files
    assert winner.new_packages[0].endswith(("answer 1.0.0", "answer v1.0.0"))
    assert run_git(winner.worktree, "status", "--porcelain") == ""
    assert "/script-ran" not in registry.requests
    assert (sorted(repo.glob("[!.]*/**/*")), sorted(repo.glob(".venv/**/*"))) == before


@pytest.mark.needs("node")
async def test_the_user_is_asked_informed_and_reminded_to_install(tmp_path, registry):
    repo = installed_repo(tmp_path, NODE, NPM_INSTALL)

    result = await run_arena(repo, {"adds": writing(USES_ANSWER)}, config=ALONE)
    async with open_arena_runtime(repo, tmp_path / "moot.json") as runtime:
        applied = await runtime.apply(result.run_id, verify=True)

    assert any("package manager" in line and "network" in line for line in result.plan.commands)
    assert result.contestants[0].new_packages == ["answer 1.0.0", "indirect 1.0.0"]
    assert "indirect 1.0.0" in render(result, "markdown")
    assert applied.verification == "pass"
    assert any("`npm install`" in note for note in applied.notes)
    subprocess.run("npm ci --ignore-scripts --no-audit && node test.js", shell=True, cwd=repo, check=True)  # noqa: ASYNC221


@pytest.mark.needs("node")
async def test_a_patch_cannot_choose_what_the_installer_contacts_or_runs(tmp_path, monkeypatch, registry):
    repo = installed_repo(tmp_path, NODE, NPM_INSTALL)
    (tmp_path / ".npmrc").write_text(f"{registry.url.removeprefix('http:')}/:_authToken=dummy\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving_registry() as other:
        other.node("answer")
        other.node("first")
        fix = {"index.js": "module.exports = 42"}
        scripted = package_json({"preinstall": other.install_script}, answer="1.0.0")
        redirect = f"sed -i 's|{registry.url}|{other.url}|' package-lock.json"
        contestants = {
            "url": writing(
                fix | {"package.json": package_json(answer=f"{other.url}/answer/-/answer-1.0.0.tgz")}
            ),
            "npmrc": writing(USES_ANSWER | {".npmrc": f"registry={other.url}"}),
            "script": writing(USES_ANSWER | {"package.json": scripted}),
            "lock": f"{writing(fix)}; {redirect}",
        }

        result = await run_arena(repo, contestants, config=PLAIN)

    assert other.requests == []
    assert registry.authorizations == {None}
    found = by_name(result)
    assert verdicts(result)["url"] == verdicts(result)["npmrc"] == "fail"
    assert found["url"].reasons[0] == "package-lock.json is out of date with its manifest"
    assert "not a name and a version" in found["url"].reasons[1]
    assert "also changes .npmrc" in found["npmrc"].reasons[1]
    assert found["lock"].changed_files == ["index.js"]


@pytest.mark.needs("node")
async def test_with_installing_off_a_stale_lock_fails_and_an_unchecked_one_needs_review(tmp_path, registry):
    repo = installed_repo(tmp_path, NODE, NPM_INSTALL)
    registry.requests.clear()
    stale = writing({"package.json": USES_ANSWER["package.json"], "index.js": "module.exports = 42"})
    contestants = {"stale": stale, "edited": f"{stale}; echo >> package-lock.json"}

    result = await run_arena(repo, contestants, config=PLAIN | {"installDependencies": False})

    assert verdicts(result) == {"stale": "fail", "edited": "pass"}
    assert result.decision == "needs_review"
    assert "installDependencies is false" in result.contestants[0].decision_reasons[0]
    assert registry.requests == []
    assert not any("package manager" in line for line in result.plan.commands)


@pytest.mark.needs("python_tools")
async def test_a_lock_file_is_not_moved_to_another_registry(tmp_path, monkeypatch, registry):
    files, install, patch, _ = uv(registry.url)
    repo = installed_repo(tmp_path, files, install)
    with serving_registry() as other:
        other.python("first")
        other.python("answer")
        monkeypatch.delenv("UV_DEFAULT_INDEX")
        (repo / "uv.toml").write_text(f'index-url = "{other.url}/simple"\n')
        run_git(repo, "add", "-A")
        run_git(repo, "commit", "-m", "Stand in for the default registry")

        result = await run_arena(repo, {"adds": patch}, config=ALONE)

    assert result.winner is None
    assert "which uv.lock does not use" in result.contestants[0].reasons[1]


async def test_a_test_that_would_skip_runs_and_no_package_is_built(tmp_path, registry):
    registry.python("source", wheel=False)
    repo = calc_repo(tmp_path, **{"pyproject.toml": '[dependency-groups]\ntests = ["pytest"]\n'})

    def adds(package, expected):
        test = f"import pytest\nit = pytest.importorskip('{package}')\n"
        test += f"def test_new(): assert it.ANSWER == {expected}"
        declare = f"""sed -i 's/"pytest"/"pytest", "{package}"/' pyproject.toml"""
        return f"{FIX}; {declare}; {writing({'tests/test_new.py': test})}"

    contestants = {"right": adds("answer", 42), "wrong": adds("answer", 41), "source": adds("source", 42)}

    result = await run_arena(repo, contestants, config=PLAIN)

    found = by_name(result)
    assert {name: each.decision for name, each in found.items()} == {
        "right": "accepted",
        "source": "needs_review",
        "wrong": "rejected",
    }
    assert found["right"].new_packages == ["answer"]
    assert "could not be installed: pip failed" in found["source"].decision_reasons[0]
    assert "/script-ran" not in registry.requests
    assert not (repo / ".venv").exists()


@pytest.mark.needs("python_tools")
async def test_poetry_builds_no_package_to_read_its_metadata(tmp_path, registry):
    registry.python("source", wheel=False)
    files, install, patch, _ = poetry(registry.url)
    repo = installed_repo(tmp_path, files, install)

    result = await run_arena(repo, {"adds": patch.replace('"answer"', '"source"')}, config=ALONE)

    assert "/script-ran" not in registry.requests
    assert result.winner is None
    assert "Moot does not build source distributions" in result.contestants[0].reasons[1]


async def test_a_change_with_no_installer_needs_review_and_the_others_are_installed(tmp_path, registry):
    repo = calc_repo(tmp_path, **{"environment.yml": "dependencies:\n  - python\n"})
    files = {"requirements.txt": "answer\n", "tests/test_new.py": "import answer\ndef test_new(): pass\n"}
    patch = f"{FIX}; {writing(files)}; echo '  - numpy' >> environment.yml"

    result = await run_arena(repo, {"adds": patch}, config=ALONE)

    (adds,) = result.contestants
    assert (adds.verification, adds.decision) == ("pass", "needs_review")
    (reason,) = adds.decision_reasons
    assert reason == "its dependencies could not be installed: Moot does not install with conda"
    assert adds.new_packages == ["numpy", "answer"]


async def test_a_test_that_only_needs_the_new_package_is_no_evidence(tmp_path, registry):
    repo = calc_repo(tmp_path, **{"calc.py": "add = lambda a, b: a + b\ndouble = lambda a: 2 * a\n"})
    files = {"requirements.txt": "answer\n", "tests/test_new.py": "import answer\ndef test_new(): pass\n"}

    result = await run_arena(repo, {"idle": writing(files)}, config=ALONE)

    assert (result.contestants[0].verification, result.contestants[0].evidence) == ("pass", "no_regression")


@pytest.mark.needs("node")
async def test_a_token_reaches_only_the_package_manager(tmp_path, monkeypatch, registry):
    monkeypatch.setenv("OWN_TOKEN", "dummy-token")
    npmrc = {".npmrc": f"{registry.url.removeprefix('http:')}/:_authToken=${{OWN_TOKEN}}\n"}
    test = {"test.js": f"if (process.env.OWN_TOKEN) process.exit(1); {NODE['test.js']}"}
    repo = installed_repo(tmp_path, NODE | npmrc | test, NPM_INSTALL)
    registry.authorizations.clear()
    patch = f'test -z "$OWN_TOKEN" && {{ {writing(USES_ANSWER)}; }}'

    result = await run_arena(repo, {"adds": patch}, config=ALONE | {"installEnv": ["OWN_TOKEN"]})

    assert result.decision == "accepted"
    assert registry.authorizations == {"Bearer dummy-token"}


@pytest.mark.needs("python_tools")
async def test_a_dropped_package_is_gone_and_a_password_is_not_passed_on(tmp_path, monkeypatch, registry):
    files, install, _, _ = uv(registry.url)
    repo = installed_repo(tmp_path, files, install)
    monkeypatch.setenv("UV_INDEX", f"{registry.url}/simple".replace("//", "//user:dummy@"))
    patch = f"sed -i 's/first/answer/' pyproject.toml; {IMPORTS_ANSWER}"

    result = await run_arena(repo, {"swaps": patch}, config=ALONE)

    (swaps,) = result.contestants
    assert (swaps.verification, swaps.new_packages) == ("fail", ["answer 1.0.0"])
    assert "No module named 'first'" in swaps.checks[0].output_tail
    assert registry.authorizations == {None}
