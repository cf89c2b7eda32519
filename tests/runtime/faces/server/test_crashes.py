"""SIGKILL in each phase of a run. The provider parks the run there by not answering."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from json import dumps

import pytest

from moot.scripted.script import Answer, Call, Hang
from moot.scripted.server import ScriptedProvider
from moot_actors.arena.implement.verification.reruns import FAILURE_RERUNS
from moot_actors.calls.model import Usage
from support.models import review
from support.product import write_config
from support.repos import make_repo
from support.serving import eventually, serving

PRICE = {"cost": {"input": 1, "output": 1}}
USAGE = Usage(input_tokens=900, output_tokens=100)
USD_A_CALL = 0.001

FINDINGS = {"a": "The file handle leaks", "b": "A query is open to injection", "c": "Dates ignore time zones"}
COUNCIL_PHASES = ("review", "clerk", "debate", "chairman")
PLAN_PHASES = ("proposal", "judge")
SCORES = {"requirementCoverage": 5, "feasibility": 5, "verificationPlan": 5, "riskEvidence": 5}


def await_ends(server, run_id, phase, count):
    """Until that many members have ended the phase well, and so are in the store."""
    ended = set()
    for event in server.events(run_id):
        if (event.get("phase"), event.get("state")) == (phase, "ok"):
            ended.add(event["member"])
        if len(ended) == count:
            return
    pytest.fail(f"it ended before its {phase}: {server.result(run_id)}")


class Advisers:
    """Each run has its own models, named `PHASE-SEAT` for the phase in which it is to be parked."""

    def __init__(self):
        self.parking = True
        self.parked = set()
        self.answered = Counter()

    def __call__(self, request):
        run, seat = request.model.split("-")
        phase = {"grouping": "clerk", "judgement": "judge"}.get(request.schema_name, request.schema_name)
        if phase == "review" and self.answered[run, seat, "review"]:
            phase = "debate"
        if self.parking and phase == run and (seat == "c" or phase in ("clerk", "chairman", "judge")):
            self.parked.add(run)
            return Hang()
        self.answered[run, seat, phase] += 1
        return Answer(dumps(self._reply(phase, seat, request.text)), usage=USAGE)

    def calls_of(self, run):
        return {tuple(call): count for (name, *call), count in self.answered.items() if name == run}

    def _reply(self, phase, seat, text):
        return {
            "clerk": {"groups": []},
            "chairman": {"verdict": "Mend it.", "recommendedActions": [], "dissent": []},
            "proposal": {"approach": FINDINGS[seat], "steps": [seat], "risks": [], "riskScore": 1},
            "judge": {"scores": [{"id": label, **SCORES} for label in ("P1", "P2", "P3")]},
        }.get(phase) or review(FINDINGS[seat])


def test_runs_killed_in_each_phase_finish_once_though_two_servers_start(tmp_path):
    councils, plans = (*COUNCIL_PHASES, "queued", "unharmed"), (*PLAN_PHASES, "unharmedplan")
    models = {f"{run}-{seat}": PRICE for run in (*councils, *plans) for seat in "abc"}

    def submit(server, run):
        asked = {"question": "Safe?"} if run in councils else {"tool": "arena", "task": "Plan it"}
        return server.submit(**asked, members=[f"mock/{run}-{seat}" for seat in "abc"])

    with ScriptedProvider(advisers := Advisers()) as provider, ExitStack() as stack:
        council = {"debateRounds": 1, "chairman": True}
        config = write_config(tmp_path / "c.json", provider, models, council=council, arena={"enabled": True})
        with serving(tmp_path, config, "--yes", "--max-running", 6) as first:
            unharmed = {run: first.result(submit(first, run)) for run in ("unharmed", "unharmedplan")}
            ids = {run: submit(first, run) for run in (*COUNCIL_PHASES, *PLAN_PHASES, "queued")}
            eventually(lambda: advisers.parked == {*COUNCIL_PHASES, *PLAN_PHASES})
            for run in ("review", "debate", "proposal"):
                await_ends(first, ids[run], run, 2)
            assert first.status(ids["queued"]) == "queued"
            first.kill()
        advisers.parking = False
        with ThreadPoolExecutor() as pool:
            servers = list(pool.map(lambda _: stack.enter_context(serving(tmp_path, config)), range(2)))

        for run, run_id in ids.items():
            twin = "unharmed" if run in councils else "unharmedplan"
            result = servers[0].result(run_id)
            assert (run, result["status"], result["cost"]) == (run, "ok", unharmed[twin]["cost"])
            assert advisers.calls_of(run) == advisers.calls_of(twin)
            assert servers[1].result(run_id) == result
            assert list(servers[1].events(run_id))[-1]["type"] == "run_finished"
        resumed = [
            line["runId"] for server in servers for line in server.log() if line["message"] == "run resumed"
        ]
    assert sorted(resumed) == sorted(ids.values())
    assert {phase for _, phase in advisers.calls_of("unharmed")} == set(COUNCIL_PHASES)
    assert {phase for _, phase in advisers.calls_of("unharmedplan")} == set(PLAN_PHASES)
    assert unharmed["unharmed"]["cost"]["usd"] == pytest.approx(
        sum(advisers.calls_of("unharmed").values()) * USD_A_CALL
    )


# Each run of the project's tests tells the provider whose code and new tests it has, and waits for an answer.
CONFTEST = """
import json, pathlib, urllib.request
import calc
tests = "".join(path.stem[-1] for path in pathlib.Path(".").glob("test_by_*.py"))
body = {{"model": "check", "messages": [{{"role": "user", "content": calc.AUTHOR + "+" + tests}}]}}
urllib.request.urlopen("{url}/chat/completions", json.dumps(body).encode()).read()
"""


class Contest:
    def __init__(self):
        self.phase = None
        self.parked = set()
        self.answered = Counter()

    def __call__(self, request):
        turn = sum(message.role == "assistant" for message in request.messages)
        step = request.messages[0].text if request.model == "check" else f"{request.model}{turn}"
        if self._parks(step):
            self.parked.add(step)
            return Hang()
        self.answered[step] += 1
        if request.model == "check" or turn:
            return Answer("Done.", usage=USAGE)
        name = request.model
        test = f"import calc\n\ndef test_{name}():\n    assert calc.ANSWER == 42\n"
        writes = [
            Call("edit", {"path": "calc.py", "old": "'base'\nANSWER = 0", "new": f"{name!r}\nANSWER = 42"}),
            Call("write", {"path": f"test_by_{name}.py", "content": test}),
        ]
        return Answer(tool_calls=writes, usage=USAGE)

    def _parks(self, step):
        crossed = ("a+b", "b+a")
        return {
            "baseline": step in ("base+", "b0"),
            "implement": step == "b1",
            "verify": step == "b+b",
            "cross-tests": step in crossed and any(self.answered[other] for other in crossed),
            None: False,
        }[self.phase]


def test_an_arena_killed_in_each_phase_finishes(tmp_path):
    with ScriptedProvider(contest := Contest()) as provider:
        files = {
            ".gitignore": "__pycache__/\n.pytest_cache/\n",
            "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
            "conftest.py": CONFTEST.format(url=provider.base_url()),
            "calc.py": "AUTHOR = 'base'\nANSWER = 0\n",
            "test_calc.py": "def test_nothing_is_negative():\n    import calc\n    assert calc.ANSWER >= 0\n",
        }
        repo = make_repo(tmp_path / "project", files)
        models = {"a": PRICE, "b": PRICE}
        unconfined = {"mode": "full-access"}  # A confined check cannot reach the provider.
        config = write_config(
            tmp_path / "c.json",
            provider,
            models,
            arena={"enabled": True, "patchJudge": False},
            isolation=unconfined,
        )
        run_id = None
        for phase, parked, ended in [
            ("baseline", "base\\+", ("implement", 1)),
            ("implement", "b1", ("verify", 2)),
            ("verify", "b\\+b", ("implement", 2)),
            ("cross-tests", "a\\+b|b\\+a", ("cross-tests", 1)),
        ]:
            contest.phase = phase
            with serving(repo, config, "--yes") as server:
                run_id = run_id or server.submit("arena", task="Answer", mode="implement")
                await_ends(server, run_id, *ended)
                eventually(
                    lambda parked=parked: any(re.fullmatch(parked, step) for step in list(contest.parked))
                )
                server.kill()
        contest.phase = None
        with serving(repo, config) as server:
            result = server.result(run_id)

    assert result["status"] == "ok"
    assert [contestant["verification"] for contestant in result["contestants"]] == ["pass", "pass"]
    checks = dict.fromkeys(["base+", "a+a", "b+b", "a+b", "b+a"], 1)
    # A failure on the base is evidence only if it repeats.
    checks |= dict.fromkeys(["base+a", "base+b"], 1 + FAILURE_RERUNS)
    assert contest.answered == {**checks, "a0": 1, "a1": 1, "b0": 1, "b1": 1}
    assert (result["cost"]["calls"], result["cost"]["usd"]) == (4, pytest.approx(4 * USD_A_CALL))
