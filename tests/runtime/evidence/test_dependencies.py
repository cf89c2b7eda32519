import pytest

from moot.evidence.dependencies import dependency_trees
from moot.evidence.items import matcher
from support.repos import make_repo, write

CRATE = '[[package]]\nname = "left"\nversion = "1.0.0"\nsource = "registry+https://crates.example"\n'


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {".gitignore": "node_modules\n", "private.js": "needle\n"})


async def test_only_source_files_inside_the_folder_can_be_read(repo):
    package = "node_modules/.pnpm/a@1/node_modules/a"
    write(
        repo,
        {
            f"{package}/index.js": "needle\n",
            f"{package}/.npmrc": "needle\n",
            "node_modules/b/b.js": "needle\n",
        },
    )
    (repo / "node_modules/a").symlink_to(repo / package)
    (repo / "node_modules/workspace").symlink_to(repo)

    tree = dependency_trees([repo], {}, matcher(["node_modules/b/"]))["node_modules"]

    shown = ".pnpm/a@1/node_modules/a/index.js"
    assert (await tree.read("a/index.js"), await tree.paths()) == (b"needle\n", [shown])
    for path in ("a/.npmrc", "workspace/private.js", "../private.js", str(repo / "private.js"), "b/b.js"):
        assert await tree.read(path) is None
    for pathspec in (".", ":(literal)a", ":(glob)**/*.js"):
        assert (await tree.search("needle", pathspec)).lines == {shown: [1]}
    for pathspec in (":(literal)..", ":(literal)workspace", ":(glob)../**/*.js"):
        assert (await tree.search("needle", pathspec)).lines == {}


def test_a_link_in_place_of_the_folder_is_not_followed(repo, tmp_path):
    (repo / "node_modules").symlink_to(tmp_path)

    assert dependency_trees([repo], {}, matcher([])) == {}


@pytest.mark.parametrize(
    ("name", "manifest", "cache", "used", "other"),
    [
        (
            "go-modules",
            {"go.mod": "require (\n\tx.test/Left v1.0.0\n)\n"},
            "go/pkg/mod",
            "x.test/!left@v1.0.0/a.go",
            "x.test/right@v1.0.0/a.go",
        ),
        ("crates", {"Cargo.lock": CRATE}, ".cargo/registry/src/index", "left-1.0.0/a.rs", "right-1.0.0/a.rs"),
    ],
)
async def test_of_a_shared_cache_only_the_projects_dependencies_are_shown(
    repo, tmp_path, name, manifest, cache, used, other
):
    write(repo, manifest)
    write(tmp_path / cache, {used: "needle\n", other: "needle\n"})

    tree = dependency_trees([repo], {"HOME": str(tmp_path)}, matcher([]))[name]

    assert (await tree.paths(), await tree.read(other)) == ([used], None)
    assert (await tree.search("needle", ".")).lines == {used: [1]}
