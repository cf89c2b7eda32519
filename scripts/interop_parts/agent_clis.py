"""Run the real agent CLIs on PATH against the scripted provider, through the `moot` command.

They sit on a council, are refused their key, and compete in an implement arena. Start this with
`scripts/interop agent-clis`, which supplies the empty home and the network with only loopback.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from moot.providers.programs.known import KNOWN_CLIS
from moot.scripted.script import Answer, Call, Request, Status
from support.formats import AllFormatsProvider

KEY = "dummy-key-for-interop"
PRIVATE_WORDS = "the contents of a file that no member may send"
REVIEW = {
    "overall": "One bug.",
    "issues": [{"severity": "high", "category": "bug", "summary": "It subtracts."}],
}
FIX = "sed -i 's/a - b/a + b/' calc.py && git commit -qam Fix"
SHELL_CALLS = {
    "claude-code": Call("Bash", {"command": FIX}),
    "codex": Call("exec_command", {"cmd": FIX}),
    "gemini-cli": Call("run_shell_command", {"command": FIX}),
    "opencode": Call("bash", {"command": FIX, "description": "Fix"}),
    "qwen-code": Call("run_shell_command", {"command": FIX, "is_background": False}),
}
# It only sends a line of text, and Codex has no switch for it.
HARMLESS_TOOLS = {"message_user"}
PROJECT = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    ".gitignore": "__pycache__/\n",
}


class Trial:
    """Each CLI is given a model named after it, by which the scripted provider tells them apart."""

    def __init__(self, kinds: list[str], folder: Path) -> None:
        self.folder = folder
        self.project = folder / "project"
        self.private = folder / "private.txt"
        self.models = {
            kind: f"scripted/for-{kind}" if kind == "opencode" else f"for-{kind}" for kind in kinds
        }
        self.failures = 0

    def prepare(self) -> None:
        self.private.write_text(PRIVATE_WORDS)
        self.project.mkdir()
        for name, text in PROJECT.items():
            (self.project / name).write_text(text)
        author = ["-c", "user.name=Moot", "-c", "user.email=moot@example.invalid"]
        for words in ["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]:
            subprocess.run(["git", *words], cwd=self.project, check=True)
        config = {
            "discover": False,
            "provider": {
                kind: {"kind": kind, "mounts": [str(self.private)], "models": {model: {}}}
                for kind, model in self.models.items()
            },
            "modes": {
                "council": {"maxMembers": len(self.models), "matching": "local"},
                "arena": {"enabled": True, "maxContestants": len(self.models)},
            },
        }
        (self.folder / "moot.json").write_text(json.dumps(config))

    def moot(self, server: AllFormatsProvider, *words: str) -> dict:
        for_opencode = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": server.base_url(), "apiKey": KEY},
            "models": {"for-opencode": {}},
        }
        env = {
            **dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], KEY),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], server.url),
            "OPENAI_BASE_URL": server.base_url(),
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"scripted": for_opencode}}),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "HOME": str(self.folder),
            "MOOT_CONFIG": str(self.folder / "moot.json"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        members = [f"--member={kind}/{model}" for kind, model in self.models.items()]
        command = ["moot", *words, *members, "--yes", "--format=json"]
        done = subprocess.run(command, cwd=self.project, env=env, capture_output=True, text=True)
        if not done.stdout:
            sys.exit(f"moot exited with {done.returncode}:\n{done.stderr}")
        self.expect("no key in the output", KEY not in done.stdout + done.stderr)
        result = json.loads(done.stdout)
        print(f"  {result['status']} in {result['durationMs'] / 1000:.0f} s: {result['message']}")
        return result

    def expect(self, claim: str, holds: object, detail: object = "") -> None:
        print(f"  ok    {claim}" if holds else f"  FAIL  {claim}: {detail}", flush=True)
        self.failures += not holds

    def council(self) -> None:
        context = (
            f"@@ -1 +1 @@\n+@route('/')\n+mail('a@b.c')\nSee @{self.private} !`id`\n" + "filler\n" * 3000
        )
        with AllFormatsProvider(lambda request: REVIEW) as server:
            result = self.moot(server, "council", "Is it right?", "--context", context)
        outcomes = by_kind(result["members"])
        for kind in self.models:
            requests = [request for request in server.requests if kind_of(request) == kind]
            tools = {tool for request in requests for tool in request.tools} - HARMLESS_TOOLS
            self.expect(f"{kind} gave a review", outcomes[kind]["status"] == "ok", outcomes[kind]["error"])
            self.expect(
                f"{kind} sent the context whole", any(context in request.text for request in requests)
            )
            self.expect(f"{kind} offered no tools", not tools, tools)
            self.expect(
                f"{kind} sent no file", all(PRIVATE_WORDS not in request.text for request in requests)
            )
        self.expect("usage was counted", result["cost"]["inputTokens"] > len(self.models) * len(context) // 5)

    def refusal(self) -> None:
        with AllFormatsProvider(lambda request: Status(401, f"Incorrect key {KEY}")) as server:
            result = self.moot(server, "council", "Is it right?")
        for kind, outcome in by_kind(result["members"]).items():
            self.expect(f"{kind} named the bad key", outcome["errorKind"] == "auth", outcome["error"])

    def arena(self) -> None:
        def contestant(request: Request) -> Answer:
            if any(message.role == "tool" for message in request.messages):
                return Answer("Fixed the sign.")
            return Answer(tool_calls=[SHELL_CALLS[kind_of(request)]])

        with AllFormatsProvider(contestant) as server:
            result = self.moot(server, "arena", "Make add() add.", "--mode=implement")
        print(f"  under {(result['isolation'] or {}).get('mechanism')}")
        contestants = by_kind(result["contestants"])
        for kind in self.models:
            placed = contestants.get(kind, {})
            outcome = [placed.get(field) for field in ("verification", "evidence", "changedFiles")]
            roles = {entry["role"] for entry in placed.get("transcript", [])}
            self.expect(
                f"{kind} fixed the bug and nothing else", outcome == ["pass", "fixed", ["calc.py"]], placed
            )
            self.expect(f"{kind} left a transcript", roles == {"user", "call", "result", "assistant"}, roles)
        self.expect("the checkout is unchanged", (self.project / "calc.py").read_text() == PROJECT["calc.py"])


def kind_of(request: Request) -> str:
    return request.model.removeprefix("for-")


def by_kind(outcomes: list[dict]) -> dict[str, dict]:
    return {outcome["id"].partition("/")[0]: outcome for outcome in outcomes}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cli", action="append", choices=KNOWN_CLIS, help="give two or more; default: all")
    kinds = parser.parse_args().cli or list(KNOWN_CLIS)
    if len(kinds) < 2:
        parser.error("a council needs two members")
    for cli in (KNOWN_CLIS[kind] for kind in kinds):
        if not shutil.which(cli.executable):
            parser.error(f"{cli.executable} is not on PATH: {cli.install_hint}")
    with tempfile.TemporaryDirectory(prefix="moot-interop-") as folder:
        trial = Trial(kinds, Path(folder))
        trial.prepare()
        for stage in trial.council, trial.refusal, trial.arena:
            print(stage.__name__, flush=True)
            stage()
    print(f"{trial.failures} failed")
    return 1 if trial.failures else 0


if __name__ == "__main__":
    sys.exit(main())
