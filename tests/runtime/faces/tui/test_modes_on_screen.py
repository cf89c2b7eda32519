import socket

from moot.providers import server_connection
from support.product import provider_config
from support.terminal import open_terminal, piloted

FIRST_HINT = "Council mode · up to 2 reviewers · advisory · approval on first use"
ARENA_ON = {"enabled": True, "judge": False}


@piloted
async def test_the_armed_mode_decides_what_free_text_becomes(tmp_path, configure):
    async with open_terminal(tmp_path, configure(arena=ARENA_ON)) as terminal:
        assert (terminal.chip, terminal.hint) == (None, None)
        assert (await terminal.finish("Is the lock safe?")).tool == "run"
        await terminal.arm("council")
        assert (await terminal.finish("Is the lock safe?")).question == "Is the lock safe?"
        await terminal.sees("/council Is the lock safe?")
        await terminal.arm("arena")
        arena = await terminal.finish("implement a safer lock")
        assert (arena.mode, arena.task) == ("plan", "implement a safer lock")


@piloted
async def test_a_slash_command_works_once_and_is_never_rewritten(tmp_path, configure):
    async with open_terminal(tmp_path, configure(arena=ARENA_ON)) as terminal:
        assert (await terminal.finish("/council Safe?")).question == "Safe?"
        assert terminal.chip is None
        await terminal.arm("council")
        assert (await terminal.finish("/arena Mend it")).task == "Mend it"
        assert terminal.chip == ("Council · 2", "solid")
        await terminal.send("/cuoncil Safe?")
        await terminal.sees("/cuoncil is not a command")
        assert terminal.draft == "/cuoncil Safe?"


@piloted
async def test_the_picker_gives_cost_and_meaning_and_disables_what_is_unavailable(tmp_path, configure):
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.send("/work-mode")
        await terminal.sees("Council  2 models, about 3 calls")
        assert "findings are tiered by agreement" in terminal.text
        assert "It is turned off. To use it, set modes.arena.enabled to true." in terminal.text
        assert [row.disabled for row in terminal.rows.values()] == [False, False, True]
        await terminal.press("down", "down", "enter")  # Past the disabled row, and round to Agent.
        assert terminal.chip is None

        await terminal.press("f2")
        await terminal.sees("It is turned off")
        configure(arena=ARENA_ON)
        await terminal.until(lambda: not terminal.rows["arena"].disabled)
        await terminal.press("down", "down", "enter")
        await terminal.until(lambda: terminal.chip == ("Arena · 2", "solid"))


@piloted
async def test_a_click_on_the_chip_or_a_new_chat_returns_to_agent(tmp_path, configure):
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.arm("council")
        await terminal.sees("Council · 2  workspace-write · autonomous")
        await terminal.click("#chip")
        await terminal.until(lambda: terminal.chip is None)
        await terminal.arm("council")
        assert terminal.chip is not None
        await terminal.send("/new")
        assert (terminal.chip, terminal.hint) == (None, None)


@piloted
async def test_the_first_hint_stays_until_a_send_succeeds(tmp_path, configure, server):
    async with open_terminal(tmp_path, configure(), yes=False) as terminal:
        await terminal.arm("council")
        await terminal.until(lambda: terminal.lines[-5].strip() == FIRST_HINT)
        await terminal.send("Safe?")
        await terminal.answer("Members: mock/a, mock/b", "#decline")
        await terminal.until(lambda: terminal.draft == "Safe?")
        assert (terminal.hint, server.requests) == (FIRST_HINT, [])
        await terminal.press("enter")
        await terminal.answer("y  Start", "#agree")
        await terminal.sees("The lock is never released.")
        await terminal.until(lambda: terminal.hint is None)


@piloted
async def test_an_unavailable_mode_keeps_the_draft_and_sends_it_nowhere(tmp_path, configure, server):
    async with open_terminal(tmp_path, configure(arena=ARENA_ON)) as terminal:
        await terminal.arm("arena")
        for settings, reason in (
            ({}, "it is turned off"),
            ({"arena": {**ARENA_ON, "maxContestants": 1}}, "its cap is 1"),
            ({"arena": ARENA_ON, "models": ("a",)}, "it needs two models, and one is connected"),
        ):
            configure(**settings)
            await terminal.sees(f"Arena is unavailable: {reason}")
            assert terminal.chip == ("Arena (off)", "hollow")
            await terminal.send("Mend it")
            assert terminal.hint.startswith(f"Not sent. Arena is unavailable: {reason}")
            assert (terminal.draft, terminal.app.chat.busy) == ("Mend it", False)
        assert server.requests == []

        configure(arena=ARENA_ON)
        await terminal.until(lambda: terminal.chip == ("Arena · 2", "solid"))
        assert (await terminal.finish(terminal.draft)).task == "Mend it"


@piloted
async def test_a_mode_that_is_being_checked_says_so_and_holds_the_draft(
    tmp_path, configure, server, monkeypatch
):
    monkeypatch.setattr(server_connection, "HOSTED_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(server_connection, "LOCAL_TIMEOUT_SECONDS", 600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        slow = {"options": {"baseURL": f"http://127.0.0.1:{silent.getsockname()[1]}/v1"}}
        config = configure(provider={"mock": provider_config(server, ("a", "b")), "slow": slow})
        async with open_terminal(tmp_path, config, ready="F1 help") as terminal:
            await terminal.arm("council")
            assert terminal.hint == "Council mode · checking which models are connected…"
            await terminal.send("Safe?")
            assert (terminal.draft, terminal.chip, server.requests) == ("Safe?", ("Council …", "hollow"), [])
            silent.close()
            await terminal.until(lambda: terminal.hint == FIRST_HINT)


@piloted
async def test_a_broken_config_is_shown_and_the_draft_survives(tmp_path, configure, server):
    config = configure()
    async with open_terminal(tmp_path, config, size=(200, 24)) as terminal:
        await terminal.press("h", "i")
        config.write_text('{"modes": {"council": {"maxMembers": "[b]many"}}}')
        await terminal.sees("modes.council.maxMembers")
        await terminal.press("enter")
        assert (terminal.draft, server.requests) == ("hi", [])
        await terminal.sees("sandbox and autonomy unknown")

        configure(autonomous=False, isolation={"mode": "read-only"})
        await terminal.sees("read-only · asks first")
        assert "maxMembers" not in terminal.text
        assert terminal.draft == "hi"


@piloted
async def test_the_specialist_has_a_picker_of_its_own(tmp_path, configure, server):
    async with open_terminal(tmp_path, configure()) as terminal:
        await terminal.choose("/specialist", "security")
        assert terminal.chip is None
        await terminal.sees("autonomous · security")
        await terminal.finish("Look around")
        assert "Work as the security specialist" in server.requests[-1].system
        await terminal.choose("/specialist", "automatic")
        assert (await terminal.finish("Look around")).specialist is None


@piloted
async def test_local_only_counts_local_models_alone(tmp_path, configure, server):
    providers = {"near": provider_config(server, ("a",), local=True), "far": provider_config(server)}
    async with open_terminal(tmp_path, configure(provider=providers), local_only=True) as terminal:
        await terminal.sees("autonomous · local-only")
        await terminal.press("f2")
        await terminal.sees("It needs two local models")
        assert terminal.rows["council"].disabled


@piloted
async def test_an_untrusted_project_is_unavailable_until_it_is_trusted(tmp_path, configure):
    configure().rename(tmp_path / "moot.json")
    async with open_terminal(tmp_path, None, size=(200, 24)) as terminal:
        await terminal.sees("is not trusted yet")
        assert terminal.hint.startswith("Agent is unavailable")
        await terminal.send("/trust")
        await terminal.answer("y  Trust", "#decline")  # Although `yes` is set.
        await terminal.sees("It stays untrusted")
        await terminal.send("/trust")
        await terminal.answer("y  Trust", "#agree")
        await terminal.until(lambda: "is not trusted yet" not in terminal.text)
        assert (await terminal.finish("/council Safe?")).successful_members == 2
