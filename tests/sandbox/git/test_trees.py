from concurrent.futures import ThreadPoolExecutor

import pytest

from moot_sandbox.git.trees import Trees, line_counts, patch
from moot_sandbox.git.user_checkout import inspect_checkout
from support.repos import commit, make_repo, run_git


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
async def test_paths_are_taken_from_another_commit_even_where_a_file_became_a_folder(tmp_path, object_format):
    files = {"src/a.py": "old", "tests/test_a.py": "strict", "conf": "file"}
    repo = make_repo(tmp_path, files, f"--object-format={object_format}")
    checkout = await inspect_checkout(repo)
    run_git(repo, "gc", "--quiet")
    changes = {"src/a.py": "new", "tests/test_a.py": "weak", "conftest.py": "", "conf": None, "conf/x": ""}
    theirs = commit(repo, changes)

    with Trees(checkout) as trees:
        paths = ["tests/test_a.py", "conftest.py", "conf"]
        mixed = trees.with_paths(theirs, checkout.commit, paths)

        assert mixed == trees.with_paths(theirs, checkout.commit, paths)
        assert trees.changed_paths(checkout.commit, theirs) == sorted(changes)
        assert dict(trees.files(mixed)) == {"src/a.py": b"new", "tests/test_a.py": b"strict", "conf": b"file"}
    assert run_git(repo, "diff", "--name-only", checkout.commit, mixed) == "src/a.py"


async def test_a_patch_is_counted_and_says_when_it_is_cut(tmp_path):
    repo = make_repo(tmp_path, {"a b.txt": "one\ntwo\n"})
    run_git(repo, "config", "diff.external", "false")
    checkout = await inspect_checkout(repo)
    new = commit(repo, {"a b.txt": "one\n2\n3\n", "image": b"\0\1"})

    assert await line_counts(checkout, checkout.commit, new) == {"a b.txt": (2, 1), "image": (0, 0)}
    assert "-two\n+2\n+3\n" in await patch(checkout, checkout.commit, new)
    assert "more bytes]" in await patch(checkout, checkout.commit, new, max_bytes=20)


async def test_several_threads_can_write_the_same_objects_at_once(tmp_path):
    repo = make_repo(tmp_path)
    checkout = await inspect_checkout(repo)

    def lay(number):
        with Trees(checkout) as trees:
            return trees.with_contents(checkout.commit, {"new": b"%d" % (number // 4)})

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lay, range(200)))) == 50
    run_git(repo, "fsck", "--strict")
