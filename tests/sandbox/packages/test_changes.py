"""What a patch changes in its dependencies, and whether that may be installed."""

import json

import pytest

from moot_sandbox.packages.changes import dependency_changes, install_advice

UV = {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["a"]\n', "uv.lock": ""}
NPM = {"package.json": '{"dependencies": {"a": "1"}}', "package-lock.json": "{}"}
CARGO = {"Cargo.toml": '[package]\nname = "app"\n[dependencies]\na = "1"\n', "Cargo.lock": ""}
GO = {"go.mod": "module app\n\nrequire (\n\texample.test/a v1.0.0\n)\n", "go.sum": ""}


def changes(before, edits):
    encoded = [{path: text.encode() for path, text in files.items()} for files in (before, before | edits)]
    return dependency_changes(*encoded, edits)


def pyproject(requirement="b", more=""):
    return {"pyproject.toml": UV["pyproject.toml"].replace('"a"', f'"a", "{requirement}"') + more}


def package(wanted="^1.0.0", **more):
    return {"package.json": json.dumps({"dependencies": {"a": "1", "b": wanted}, **more})}


@pytest.mark.parametrize(
    ("before", "edits"),
    [
        (UV, {"pyproject.toml": UV["pyproject.toml"] + "[tool.ruff]\nline-length = 1\n"}),
        (UV, {"pyproject.toml": "\ufeff" + UV["pyproject.toml"].replace("\n", "\r\n")}),
        (NPM, {"package.json": '{"version": "2", "scripts": {"a": "b"}, "dependencies": {"a": "1"}}'}),
        (NPM, {"tests/fixtures/app/package.json": NPM["package.json"]}),
        (GO, {"go.mod": GO["go.mod"] + "// A comment.\n"}),
        ({"requirements.txt": "a\n"}, {"requirements.txt": "a  # Needed.\r\n-e .\r\n"}),
    ],
)
def test_an_edit_that_changes_no_dependency_needs_no_install(before, edits):
    assert changes(before, edits) == []


@pytest.mark.parametrize(
    ("before", "edits", "is_stale", "advice"),
    [
        (UV, pyproject("b[c]>=1,<2; python_version < '4'"), True, "`uv sync`"),
        (UV, {"pyproject.toml": UV["pyproject.toml"].replace('"1"', '"2"')}, True, "`uv sync`"),
        (NPM, package(), True, "`npm install`"),
        (NPM, package() | {"package-lock.json": "{ }"}, False, "`npm install`"),
        (
            {
                "web/package.json": '{"workspaces": ["p/*"]}',
                "web/yarn.lock": "",
                "web/p/a/package.json": "{}",
            },
            {"web/p/a/package.json": package("workspace:*")["package.json"]},
            True,
            "`yarn install` in web",
        ),
        (CARGO, {"Cargo.toml": CARGO["Cargo.toml"] + 'b = "1"\n'}, True, "`cargo fetch`"),
        (
            CARGO,
            {"Cargo.toml": CARGO["Cargo.toml"].replace('"1"', '{ version = "1", features = ["x"] }')},
            False,
            "`cargo fetch`",
        ),
        (GO, {"go.mod": GO["go.mod"] + "require example.test/b v1.0.0\n"}, True, "`go mod download`"),
        (
            {},
            {"requirements/dev.txt": "b==1 \\\n  --hash=sha256:0\n"},
            False,
            "`pip install b==1` in requirements",
        ),
        ({}, {"setup.py": "setup(extras_require={'test': ['b>1']})"}, False, "`pip install 'b>1'`"),
        ({}, {"setup.cfg": "[options]\ninstall_requires =\n  b\n"}, False, "`pip install b`"),
    ],
)
def test_a_change_that_can_be_installed(before, edits, is_stale, advice):
    (change,) = changes(before, edits)

    assert (change.refusal, change.has_stale_lock, list(install_advice([change]))) == (
        None,
        is_stale,
        [advice],
    )


@pytest.mark.parametrize(
    ("before", "edits", "said"),
    [
        (UV, pyproject("b @ https://example.test/b.whl"), "not a name and a version"),
        (UV, pyproject(more='[tool.uv.sources]\nb = { git = "https://example.test/b" }\n'), "come from"),
        (UV, pyproject(more='[build-system]\nrequires = ["b"]\n'), "how they are built"),
        (UV, pyproject() | {"uv.toml": "no-build = false"}, "also changes uv.toml"),
        ({"requirements.txt": "a\n"}, {"requirements.txt": "a\n-i https://example.test\n"}, "not a name"),
        ({}, {"pyproject.toml": '[tool.poetry.dependencies]\nb = { path = "b" }\n'}, "not a name"),
        *((NPM, package(wanted), "not a name") for wanted in ("user/b", "file:b", "..", "b.tgz", "npm:c@1")),
        (NPM, package(overrides={"a": {"c": "user/c"}}), "not a name"),
        (NPM, package(packageManager="npm@1"), "how they are built"),
        (CARGO, {"Cargo.toml": CARGO["Cargo.toml"] + 'b = { git = "https://example.test" }\n'}, "not a name"),
        (CARGO, {"Cargo.toml": CARGO["Cargo.toml"] + '[patch.crates-io]\na = { git = "x" }\n'}, "come from"),
        (GO | {"vendor/modules.txt": ""}, {"go.mod": "module app\n"}, "vendored"),
        ({"package.json": "{}", "bun.lock": ""}, package(), "does not install with Bun"),
        ({"Pipfile": "[packages]\n", "Pipfile.lock": ""}, {"Pipfile": '[packages]\nb = "*"'}, "with Pipenv"),
        ({"requirements.in": "", "requirements.txt": ""}, {"requirements.in": "b"}, "pip-compile"),
    ],
)
def test_a_change_that_is_not_installed(before, edits, said):
    (change,) = changes(before, edits)

    assert said in change.refusal


POM = """<project><version>1.0</version>
<properties><lib>2.0</lib><child.version>3.0</child.version></properties>
<dependencies><!-- more --><dependency><groupId>g</groupId><artifactId>a</artifactId><version>${lib}</version>
</dependency></dependencies></project>
"""
GRADLE = """version = "1.0"
val lib = "2.0"
dependencies {
    implementation("g:a:${lib}") { exclude(module = "x") }
    // more
}
tasks.test { maxHeapSize = "1g" }
"""
CONDA = "name: app\ndependencies:\n  - python=3.12\n  - pip:\n    - a\n# more\n"
GEMFILE = "source 'https://example.test'\ngem 'a', '~> 1.0'\n# more\n"
NEW_IN_POM = "<dependency><groupId>g</groupId><artifactId>b</artifactId><version>1</version></dependency>"


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "manager", "packages"),
    [
        ("pom.xml", POM, "<!-- more -->", NEW_IN_POM, "Maven", ["g:b:1"]),
        ("core/pom.xml", POM, "2.0", "2.1", "Maven", ["g:a:2.1"]),
        ("pom.xml", POM, "3.0", "3.1", "Maven", []),
        ("build.gradle.kts", GRADLE, "// more", 'testImplementation("g:b:1")', "Gradle", ["g:b:1"]),
        ("app/build.gradle", GRADLE, "// more", "api 'g:b:1'", "Gradle", ["g:b:1"]),
        ("build.gradle.kts", GRADLE, "// more", "api(libs.b)", "Gradle", ["api libs.b"]),
        ("build.gradle.kts", GRADLE, "2.0", "2.1", "Gradle", []),
        ("gradle.properties", "junitVersion=5.1\n", "5.1", "5.2", "Gradle", []),
        ("gradle/libs.versions.toml", '[versions]\na = "1"\n', '"1"', '"2"', "Gradle", ["a 2"]),
        ("environment.yml", CONDA, "# more", "  - numpy>=2", "conda", ["numpy>=2"]),
        ("ci/environment-dev.yaml", CONDA, "# more", "    - b", "conda", ["b"]),
        ("Gemfile", GEMFILE, "# more", 'gem "b", ">= 2", require: false', "Bundler", ["b >= 2"]),
        ("a.gemspec", "# more", "# more", "s.add_dependency('b')", "RubyGems", ["b"]),
        ("composer.json", '{"require": {}}', "{}", '{"v/b": "^1"}', "Composer", ["v/b ^1"]),
        ("a.csproj", "<a/>", "<a/>", '<PackageReference Include="B" />', "NuGet", ["Include= B"]),
        ("pubspec.yaml", "dependencies: {}", "{}", "{b: ^1.0.0}", "pub", ["b ^1.0.0"]),
        ("mix.exs", "[]", "[]", '[{:b, "~> 1.0"}]', "Mix", ["b ~> 1.0"]),
        ("Package.swift", "[]", "[]", '[.package(id: "v.b")]', "SwiftPM", ["id: v.b"]),
        ("vcpkg.json", '{"dependencies": []}', "[]", '["b"]', "vcpkg", ["b"]),
        ("conanfile.txt", "[requires]\n# more", "# more", "b/1.2", "Conan", ["b/1.2"]),
    ],
)
def test_a_change_is_noticed_where_moot_has_no_installer(path, text, old, new, manager, packages):
    (change,) = changes({path: text}, {path: text.replace(old, new)})

    assert (change.refusal, change.new_packages) == (f"Moot does not install with {manager}", packages)
    assert changes({path: text}, {path: "\ufeff" + text.replace("\n", "\r\n")}) == []


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [
        ("pom.xml", POM, "1.0", "1.1"),
        ("pom.xml", POM, "more", NEW_IN_POM),
        ("build.gradle.kts", GRADLE, "1.0", "1.1"),
        ("build.gradle.kts", GRADLE, "1g", "2g"),
        ("build.gradle.kts", GRADLE, "more", 'api("g:b:1")'),
        ("build.gradle.kts", GRADLE, "// more", 'api(project(":core"))'),
        ("environment.yml", CONDA, "app", "other"),
        ("config/environment.yml", "debug: true", "true", "false"),
        ("Gemfile", GEMFILE, "'", '"'),
        ("composer.json", '{"name": "one"}', "one", "two"),
    ],
)
def test_other_edits_to_those_manifests_are_no_change(path, text, old, new):
    assert changes({path: text}, {path: text.replace(old, new)}) == []


def test_a_lock_file_that_moot_cannot_update_is_stale_until_the_patch_updates_it():
    before, adds = {"Gemfile": GEMFILE, "Gemfile.lock": ""}, {"Gemfile": GEMFILE + "gem 'b'"}

    assert changes(before, adds)[0].has_stale_lock
    assert not changes(before, adds | {"Gemfile.lock": "b (1.0)"})[0].has_stale_lock


@pytest.mark.parametrize(
    "text", ["", "[", "[]", '{"dependencies": 1, "pnpm": 1}', "project = 1\ntool = 1", "\0"]
)
@pytest.mark.parametrize("before", [UV, NPM, CARGO, GO])
def test_a_broken_manifest_and_lock_file_can_be_compared(before, text):
    (change,) = changes(before, dict.fromkeys(before, text))

    assert change.outdates_lock
    assert change.new_packages == []
