import pytest

from moot_actors.agent.builtin import BuiltinAgent
from moot_sandbox.secrets.filter import SecretFilter
from support.agents import assign, call, results
from support.models import FakeModel
from support.repos import write
from support.sandboxes import make_sandbox
from support.secrets import KEY, KEY_LINES, PLACEHOLDER, TOKEN, shown

HIDDEN = SecretFilter().hide(TOKEN, "")


@pytest.fixture
async def sandbox(tmp_path):
    return await make_sandbox("bubblewrap", tmp_path)


async def use(sandbox, *calls):
    """Each use has a new filter, as a resumed run does."""
    model = FakeModel("a/x", *calls, "Done.")
    await BuiltinAgent().work(assign(model, sandbox))
    return results(model)


@pytest.mark.parametrize(
    "step",
    [
        call("read", path="settings.py", offset=4, limit=2),
        call("search", pattern=KEY_LINES[4][:12].replace("+", ".")),
        call("bash", command="sed -n 5p settings.py"),
        call("bash", command="tail -n 3 settings.py; false"),
    ],
    ids=["page", "match", "line", "error"],
)
async def test_a_line_from_the_middle_of_a_key_is_hidden(sandbox, step):
    write(sandbox.cwd, {"settings.py": f'KEY = """\n{KEY}"""\n'})
    (result,) = await use(sandbox, step)
    assert PLACEHOLDER.search(result.text)
    assert not shown(result.text, *KEY_LINES)


@pytest.mark.parametrize("copies", [1_000, 20_000])
@pytest.mark.parametrize("separator", ["\n", " "])
async def test_no_cut_leaves_half_of_a_secret(sandbox, copies, separator):
    write(sandbox.cwd, {"log": f"{TOKEN}{separator}" * copies})
    steps = call("bash", command="cat log"), call("read", path="log"), call("search", pattern="ghp")
    for result in await use(sandbox, *steps):
        assert HIDDEN in result.text
        assert not shown(result.text, TOKEN)


@pytest.mark.parametrize(
    "step",
    [
        call("read", path=".env"),
        call("search", pattern="."),
        call("bash", command="cat .env"),
        call("bash", command="mv .env .env.new; cat <./.env.new"),
    ],
    ids=["read", "search", "cat", "new file"],
)
async def test_a_secret_file_shows_its_names_and_no_value(sandbox, step):
    write(sandbox.cwd, {".env": "DB_PASSWORD=tiger\nCUSTOMER=acme\n# The door opens to 4711.\n"})
    (result,) = await use(sandbox, step)
    assert "DB_PASSWORD=[withheld-secret-" in result.text
    assert not shown(result.text, "tiger", "acme", "4711")


async def test_edit_and_write_keep_the_real_value(sandbox):
    write(sandbox.cwd, {"a.py": f'old = "{TOKEN}"\r\n', ".env": "A=tiger\r\n"})
    (page,) = await use(sandbox, call("read", path=".env"))
    await use(
        sandbox,
        call("edit", path="a.py", old=f'old = "{HIDDEN}"', new=f'# Why.\nnew = "{HIDDEN}"'),
        call("read", path=".env"),
        call("write", path=".env", content=page.text.removeprefix("1\t") + "B=2\n"),
    )
    assert (sandbox.cwd / "a.py").read_bytes() == f'# Why.\r\nnew = "{TOKEN}"\r\n'.encode()
    assert (sandbox.cwd / ".env").read_bytes() == b"A=tiger\r\nB=2\r\n"


@pytest.mark.parametrize(
    "step",
    [
        call("write", path="b.py", content=HIDDEN),
        call("edit", path="b.py", old="other", new=HIDDEN),
        call("write", path="a.py", content="[withheld-secret-00000000]"),
        call("bash", command=f"echo '{HIDDEN}' > a.py"),
    ],
    ids=["write", "edit", "unknown", "command"],
)
async def test_a_placeholder_that_cannot_be_mapped_back_changes_nothing(sandbox, step):
    files = {"a.py": TOKEN, "b.py": "other"}
    write(sandbox.cwd, files)
    _, refusal = await use(sandbox, call("read", path="a.py"), step)
    assert refusal.is_error
    assert "stands for a secret" in refusal.text
    assert {name: (sandbox.cwd / name).read_text() for name in files} == files
