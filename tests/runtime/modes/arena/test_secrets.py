from moot.reports.render import render
from moot.scripted.script import Answer, Call
from moot.scripted.server import ScriptedProvider
from support.arenas import IDLE, calc_repo, open_arena_runtime, run_arena
from support.product import write_config
from support.secrets import KEY, KEY_LINES, PLACEHOLDER, TOKEN, shown


async def test_a_checks_output_holds_no_secret(tmp_path):
    repo = calc_repo(tmp_path, **{"ci.env": "DB_PASSWORD=tr0ub4dor-3\n", "fixture.txt": KEY * 9})
    check = "cat fixture.txt; cut -d= -f2 ci.env; test ! -e broken"

    result = await run_arena(repo, {"a": "touch broken", "b": IDLE}, verify=[check])

    report = render(result, "json")
    assert PLACEHOLDER.search(report)
    assert not shown(report, "tr0ub4dor-3", *KEY_LINES)
    assert {each.kind for each in result.withheld} == {"private_key", "known_secret"}


async def test_the_judge_sees_no_secret_and_the_patch_keeps_it(tmp_path):
    repo = calc_repo(tmp_path, **{"conf.py": f"TOKEN = '{TOKEN}'\nRETRIES = 0\n"})

    def script(request):
        if "selection" in request.tools:
            return {"choice": "P1", "reason": ""}
        edit = Call("edit", {"path": "conf.py", "old": "RETRIES = 0", "new": f"RETRIES = {request.model}"})
        return Answer(tool_calls=[edit]) if len(request.messages) == 1 else "Done."

    with ScriptedProvider(script) as server:
        config = write_config(
            tmp_path / "c.json", server, ("1", "2"), arena={"enabled": True, "patchJudge": True}
        )
        async with open_arena_runtime(repo, config) as runtime:
            result = await runtime.arena(
                "Retry.", mode="implement", members=["mock/1", "mock/2"], verify=["true"]
            )
            await runtime.apply(result.run_id)

    judged = [request.text for request in server.requests if "selection" in request.tools]
    assert [len(PLACEHOLDER.findall(text)) for text in judged] == [2, 2]
    assert [(each.kind, each.where) for each in result.withheld] == [("token", "conf.py")]
    assert TOKEN in (repo / "conf.py").read_text()
