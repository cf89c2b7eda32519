import pytest

from moot.evidence import background
from moot.evidence.background import Background
from moot.evidence.checkout import CheckoutEvidence
from moot.evidence.items import SizeLimits
from moot_sandbox.git.reading import CommitTree, WorkingTree
from moot_sandbox.secrets.filter import SecretFilter
from support.repos import make_repo, write


async def titles(repo, changes):
    write(repo, changes)
    secrets, limits = SecretFilter(), SizeLimits(part=24_000, file=10**6, total=10**6)
    checkout = CheckoutEvidence(repo, secrets, limits, lambda path: False)
    items = [item for batch in await checkout.batches(None) for item in await checkout.items(batch)]
    found = Background(repo, "HEAD", WorkingTree(repo), CommitTree(repo, "HEAD"), secrets)
    return [
        excerpt.text.partition(" ---\n")[0].removeprefix("--- ") for excerpt in await found.excerpts(items)
    ]


@pytest.mark.parametrize(("name", "callers"), [("get", 0), ("settle_order", 4)])
async def test_of_150_files_that_call_a_function_only_those_shown_are_parsed(
    tmp_path, monkeypatch, name, callers
):
    files = {f"user_{n}.py": f"def use_{n}():\n    return {name}({n})\n" for n in range(150)}
    repo = make_repo(tmp_path / "repo", files | {"core.py": f"def {name}(x):\n    return x\n"})
    parsed, parse = [], background.definitions
    monkeypatch.setattr(
        background, "definitions", lambda path, source: parsed.append(path) or parse(path, source)
    )

    shown = await titles(repo, {"core.py": f"def {name}(x):\n    return x + 1\n"})

    assert (sum("a caller of" in title for title in shown), len(parsed)) == (callers, callers + 1)


@pytest.mark.parametrize(
    ("suffix", "definition", "user"),
    [
        ("js", "export const total = (a) => {\n  return a;\n};\n", "function f() {\n  return total(1);\n}\n"),
        ("ts", "class A {\n  async total(a: number) {\n    return a;\n  }\n}\n", "a.total(1);\n"),
        ("c", "static int *total(int a)\n{\n  return 0;\n}\n", "int f() {\n  return total(1);\n}\n"),
        ("java", "class A {\n  public List<B> total(int a) {\n  }\n}\n", "class B { int b = a.total(1); }\n"),
        ("go", "package a\nfunc (a *A) total() int {\n  return 1\n}\n", "package a\nvar b = a.total()\n"),
        ("rb", "class A\n  def self.total(a)\n    a\n  end\nend\n", "A.total(1)\n"),
    ],
)
async def test_a_definition_is_found_in_each_style(tmp_path, suffix, definition, user):
    repo = make_repo(tmp_path / "repo", {f"lib.{suffix}": definition})

    assert f"'lib.{suffix}': the definition of total" in await titles(repo, {f"user.{suffix}": user})
