"""The README and docs/ point only at pages, headings, commands and flags that exist, and the guides work."""

import json
import os
import re
import subprocess
from pathlib import Path

import click
import pytest

from moot.demo.replies import MODELS, DemoScript
from moot.faces.cli import moot
from moot.scripted import Answer, Call, ScriptedProvider
from support.campaigns import adding, campaign_repo
from support.models import review
from support.product import MOOT
from support.repos import commit, run_git

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^```.*?^```", re.M | re.S)
CODE_SPAN = re.compile(r"`([^`\n]+)`")
QUOTED = re.compile(r'"[^"\n]*"')
INVOCATION = re.compile(r"(?:^\s*|[;&|]\s+|\s--\s)(?:moot|scripts/run) +([a-z]+)([^|;&#\n]*)", re.M)

each_page = pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_SPAN.sub("", prose(page)))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def invocations(page):
    """Each subcommand in a code block or a code span, with its flags."""
    code = "\n".join([*FENCED.findall(page.read_text()), *CODE_SPAN.findall(prose(page))])
    for name, rest in INVOCATION.findall(QUOTED.sub('""', code.replace("\\\n", " "))):
        yield name, set(re.findall(r"[ \[](--?[a-z][a-z-]*)", rest))


@each_page
def test_links_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_and_flags_exist(page):
    for name, flags in invocations(page):
        command = moot.get_command(click.Context(moot), name)
        assert command, f"moot {name}"
        assert flags <= {
            "--help",
            *(flag for param in command.params for flag in param.opts + param.secondary_opts),
        }, f"moot {name}"


def test_the_readme_lists_every_page():
    assert set(DOCS) <= {ROOT / path for path, _ in links(README)}


def test_every_command_is_shown():
    shown = {name for page in [README, *DOCS] for name, _ in invocations(page)}
    assert shown == set(moot.list_commands(click.Context(moot)))


def play_any_role(request):
    """The demo's reviewers, and contestants who each add a module with its test."""
    asked = {request.schema_name, *request.tools}
    if asked & {"review", "grouping", "fact_check"}:
        return DemoScript()(request) if request.model != "cedar" else review()
    if "selection" in asked:
        return {"choice": "P1", "reason": "It does the task."}
    if "examination" in asked:
        return {"ruling": "right"}
    command = adding(f"part{len(request.messages[0].text)}").partition("DO: ")[2]
    return (
        "Done."
        if request.messages[-1].role == "tool"
        else Answer(tool_calls=[Call("bash", {"command": command})])
    )


# Each question that the guides tell of is answered with a yes.
APPROVING = """moot() {
    case $1 in council|arena|check|campaign) command moot "$@" --yes;; *) command moot "$@";; esac
}"""


@pytest.mark.parametrize(
    ("guide", "exit_code", "said"),
    [
        ("review", 0, "Confirmed"),
        ("fix", 0, "wins"),
        ("gate", 4, "Confirmed"),
        ("campaign", 0, "2 of 2 tasks landed"),
    ],
)
def test_a_guides_commands_run(tmp_path, guide, exit_code, said):
    repo = campaign_repo(tmp_path)
    run_git(repo, "branch", "-M", "main")
    run_git(repo, "switch", "--create", "work")
    commit(
        repo,
        {
            "bills.py": (ROOT / "runtime/moot/demo/project/bills.py").read_text(),
            ".gitignore": "__pycache__/\n",
        },
    )
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / f"docs/guide-{guide}.md").read_text(), re.M | re.S)
    script = "\n".join([APPROVING, *blocks]).replace("moot council", "echo >> bills.py; moot council")

    with ScriptedProvider(play_any_role, models=MODELS) as server:
        (tmp_path / "moot.json").write_text(json.dumps(server.config()))
        path = f"{Path(MOOT).parent}:{os.environ['PATH']}"
        environ = {**os.environ, "PATH": path, "MOOT_CONFIG": str(tmp_path / "moot.json")}
        done = subprocess.run(
            ["sh", "-ec", script], cwd=repo, env=environ, capture_output=True, text=True, check=False
        )

    assert (done.returncode, said in done.stdout) == (exit_code, True), done.stdout + done.stderr
