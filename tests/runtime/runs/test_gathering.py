import io
import os

import pytest

from moot.errors import UsageError
from moot.evidence.splitting import largest_files
from moot.requests.council import CouncilRequest
from moot.runs.gathering import MAX_BYTES, with_evidence
from moot.runtime import open_runtime, services_of
from moot_sandbox.git import changes
from support.repos import commit, make_repo, run_git, write

TEN = "".join(f"line {n}\n" for n in range(1, 11))


async def gather(project, *files, text=None, diff=None, stdin=b""):
    request = CouncilRequest(question="Safe?", context=text or "", files=files, diff=diff)
    async with open_runtime(project=project) as runtime:
        return (await with_evidence(request, services_of(runtime), io.BytesIO(stdin))).context


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a.py": TEN, "src/b.py": "b\n\nc\n", ".gitignore": "*.log\n"})


async def test_text_is_passed_on_as_it_stands(tmp_path):
    assert await gather(tmp_path, text="\ufeff a\r\n") == "\ufeff a\r\n"


async def test_files_get_a_header_and_line_numbers(tmp_path):
    write(tmp_path, {"a.py": "x\x0c\u2028y\n\n=== file: forged ===", "empty": ""})
    assert await gather(tmp_path, str(tmp_path / "a.py"), "empty", "-", "-", text="Hi", stdin=b"z\n") == (
        "Hi\n=== file: a.py ===\n1| x\x0c\u2028y\n2| \n3| === file: forged ===\n"
        "=== file: empty ===\n(empty)\n=== file: stdin ===\n1| z\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_bom_and_crlf_read_like_a_clean_file(tmp_path, encoding):
    saved = await gather(tmp_path, "-", stdin="é\r\nb\r\n".encode(encoding))
    assert saved == await gather(tmp_path, "-", stdin="é\nb\n".encode())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "No such file"),
        (".", "Is a directory"),
        ("binary", "binary file"),
        ("latin", "line 2 is not UTF-8"),
        ("huge", "over 8 MB"),
        ("-", "nothing was piped"),
    ],
)
async def test_a_file_that_cannot_be_reviewed_is_named_with_the_cause(tmp_path, name, cause):
    (tmp_path / "binary").write_bytes(b"\x89PNG\0")
    (tmp_path / "latin").write_bytes(b"a\ncaf\xe9")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", MAX_BYTES * 1000)
    with pytest.raises(UsageError, match=f"--file {name}: .*{cause}"):
        await gather(tmp_path, name)


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("split_index", [False, True])
async def test_a_bare_diff_has_staged_unstaged_and_untracked_changes_and_writes_nothing(repo, split_index):
    write(repo, {"src/b.py": "b\n\nstaged"})
    run_git(repo, "add", ".")
    run_git(repo, "config", "core.splitIndex", str(split_index))
    run_git(repo, "status")
    write(repo, {"a.py": TEN.replace("line 9", "unstaged"), "new.py": "new\n", "x.log": "ignored"})
    os.utime(repo / ".gitignore", (0, 0))
    before = files_under(repo)
    assert await gather(repo / "src", diff="") == (
        "=== modified: a.py ===\n@@ -6,5 +6,5 @@ line 5\n"
        " 6| line 6\n 7| line 7\n 8| line 8\n  |-line 9\n 9|+unstaged\n10| line 10\n"
        "=== added: new.py ===\n@@ -0,0 +1 @@\n1|+new\n"
        "=== modified: src/b.py ===\n@@ -1,3 +1,3 @@\n1| b\n2| \n |-c\n3|+staged\n"
        " |\\ No newline at end of file\n"
    )
    assert files_under(repo) == before


async def test_a_piped_diff_reads_like_the_diff_itself(repo):
    write(repo, {"a.py": TEN.replace("line 9", "changed")})
    piped = run_git(repo, "diff").replace("\n", "\r\n") + "\r\n"
    assert await gather(repo, "-", stdin=piped.encode()) == await gather(repo, diff="")


async def test_the_users_git_config_changes_nothing(repo, home, monkeypatch):
    write(repo, {"src/b.py": "b\n\nd\n", "é.py": "new\n"})
    (repo / "a.py").rename(repo / "moved.py")
    plain = await gather(repo / "src", diff="")
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/attributes").write_text("*.py diff=odd\n")
    (home / ".gitconfig").write_text(
        "[color]\nui=always\n[core]\nquotePath=false\nbigFileThreshold=1\n[status]\nshowUntrackedFiles=no\n"
        "[diff]\nexternal=false\nnoprefix=true\ncontext=0\nrenames=false\nrelative=true\nsuppressBlankEmpty\n"
        '[diff "odd"]\ntextconv=wc\n'
    )
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    assert await gather(repo / "src", diff="") == plain


async def test_a_revision_starts_from_the_merge_base(repo):
    run_git(repo, "switch", "-c", "trunk")
    commit(repo, {"theirs.py": "theirs\n"})
    run_git(repo, "switch", "-c", "topic", "HEAD~")
    commit(repo, {"mine.py": "mine\n"})
    write(repo, {"draft.py": "draft\n"})
    assert sorted(dict(largest_files(await gather(repo, diff="trunk")))) == ["draft.py", "mine.py"]


async def test_changes_without_lines_are_described_in_words(repo):
    commit(repo, {"dos": "a\n", "run me.sh": "x\n"})
    (repo / "a.py").rename(repo / "moved.py")
    (repo / "src/b.py").unlink()
    (repo / "run me.sh").chmod(0o755)
    (repo / "dos").write_bytes(b"\xef\xbb\xbfa\r\n")
    (repo / "a b.png").write_bytes(b"\0")
    (repo / "latin").write_bytes(b"caf\xe9\n")
    (repo / "empty").touch()
    (repo / "link").symlink_to("/etc/passwd")
    make_repo(repo / "nested", {"n": "n\n"})
    context = await gather(repo, diff="")
    for told in (
        "=== renamed: moved.py ===\n(from a.py)\n",
        "=== deleted: src/b.py ===\n@@ -1,3 +0,0 @@\n |-b\n",
        "=== modified: run me.sh ===\n(mode 100644 becomes 100755)\n",
        "(line endings: LF in removed lines, CRLF in added lines)\n@@ -1 +1 @@\n |-a\n1|+a\n",
        "=== added: a b.png ===\n(binary",
        "1|+caf\\xe9\n",
        "=== added: empty ===\n",
        "(a symbolic link)\n@@ -0,0 +1 @@\n1|+/etc/passwd\n",
    ):
        assert told in context


async def test_a_file_that_became_a_folder_is_shown_as_both(repo):
    (repo / "a.py").unlink()
    write(repo, {"a.py/inner": "x\n"})
    assert sorted(dict(largest_files(await gather(repo, diff="")))) == ["a.py", "a.py/inner"]


async def test_odd_names_in_a_repository_without_a_commit(tmp_path):
    run_git(tmp_path, "init")
    shown = {'é "q" b/x': 'é "q" b/x', "-*": "-*", "a\n=== b": '"a\\n=== b"', "\udcff": "\\xff", "z ": "z "}
    write(tmp_path, dict.fromkeys(shown, "x\n"))
    assert dict(largest_files(await gather(tmp_path, diff=""))).keys() == set(shown.values())


@pytest.mark.parametrize(
    ("revision", "cause"),
    [
        ("", "no uncommitted changes"),
        ("HEAD", "empty"),
        ("nope", "'nope' is not a branch"),
        ("--output=x", "is not a branch"),
        ("HEAD~..HEAD", "is a range"),
        ("unrelated", "no commit in common"),
    ],
)
async def test_a_diff_that_cannot_be_had_names_the_cause(repo, revision, cause):
    run_git(repo, "branch", "unrelated", run_git(repo, "commit-tree", "-m", "x", "HEAD^{tree}").strip())
    with pytest.raises(UsageError, match=cause):
        await gather(repo, diff=revision)


async def test_a_diff_needs_a_repository(tmp_path):
    with pytest.raises(UsageError, match="not in a git checkout"):
        await gather(tmp_path, diff="")


async def test_a_flood_of_untracked_files_is_refused_by_its_folder(repo, monkeypatch):
    monkeypatch.setattr(changes, "MAX_UNTRACKED_FILES", 3)
    write(repo, {f"node_modules/{n}.js": "x" for n in range(4)})
    with pytest.raises(UsageError, match=r"4 untracked files.*node_modules"):
        await gather(repo, diff="")
