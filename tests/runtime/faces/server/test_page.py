"""The page in Chromium, against a real server."""

import json
import re
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from moot.scripted import Answer, Call, Hang, Status
from moot.scripted.server import ScriptedProvider
from support.advice import NAMES_THE_COMMAND_LINE, advice_in_source
from support.arenas import FIX, IDLE, calc_repo
from support.arenas import write_config as write_arena_config
from support.campaigns import Crew, adding, campaign_config, campaign_repo, subjects
from support.mcp_clients import Panel
from support.product import moot_json, write_config
from support.repos import commit, run_git, write
from support.serving import PATIENCE, TOKEN, Server, eventually, serving

pytestmark = pytest.mark.xdist_group("page")

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'

expect.set_options(timeout=PATIENCE * 1_000)


@dataclass
class Site:
    server: Server
    provider: ScriptedProvider
    project: Path
    config: Path

    def configure(self, **settings):
        write_config(self.config, self.provider, **settings)

    def run_count(self):
        return len(self.server.client.get("/v1/runs").json()["runs"])


def bare_environment(home):
    """Fixtures of a whole module are made before the one that clears the environment."""
    return {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """One for all the tests, since a new window costs more than most of them."""
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        home = tmp_path_factory.mktemp("browser")
        tab = playwright.chromium.launch(executable_path=chromium, env=bare_environment(home)).new_page()
        tab.set_default_timeout(PATIENCE * 1_000)
        yield tab


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    project, config = calc_repo(folder), write_config(folder / "moot.json")
    with (
        ScriptedProvider(Panel()) as provider,
        serving(project, config, "--yes", environ=bare_environment(folder)) as server,
    ):
        yield Site(server, provider, project, config)


@pytest.fixture
def site(shared_site):
    shared_site.provider.script = Panel()
    shared_site.provider.requests.clear()
    shared_site.configure()
    return shared_site


@pytest.fixture
def page(tab):
    """No test may end with an exception in the page, or a breach of its policy."""
    tab.clear_page_errors()
    tab.clear_console_messages()
    yield tab
    said = [line.text for line in tab.console_messages(filter="all")]
    faults = [*tab.page_errors(filter="all"), *(text for text in said if "Policy" in text)]
    tab.evaluate("sessionStorage.clear()")
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.goto("about:blank")
    assert faults == []


def visit(page, server, mode=None):
    page.goto(f"{server.url}#token={TOKEN}")
    page.locator("#welcome").get_by_role("button", name=re.compile(f"^{mode or 'Agent'}")).click()


def send(page, text):
    page.get_by_label("Prompt").fill(text)
    page.get_by_label("Prompt").press("Enter")


def come_back(page):
    page.evaluate("dispatchEvent(new Event('focus'))")


def report(page):
    return page.frame_locator("#report").locator("main")


def row(page, member):
    return page.locator("#members tbody tr", has_text=member)


def test_the_shell_needs_no_token_and_allows_nothing_from_outside(site):
    policy = httpx.get(site.server.url).headers["content-security-policy"]
    frame_policy = httpx.get(f"{site.server.url}page/frame.html").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert not re.search(r"unsafe|\*|http", policy)
    assert "sandbox" in frame_policy
    assert "script" not in frame_policy
    assert httpx.get(f"{site.server.url}page/routes.py").status_code == 404


def test_the_browser_itself_refuses_markup_and_a_reports_scripts(page, site):
    visit(page, site.server)
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>text</b>'")
    show = "html => import('/page/report.js').then(it => it.showReport(html, new AbortController().signal))"
    page.evaluate(show, """<main><img src="/healthz" onerror="parent.document.title = 'ran'"></main>""")
    eventually(lambda: page.title() and any("sandboxed" in line.text for line in page.console_messages()))
    assert page.title() == "Moot · project"
    page.clear_console_messages()


def test_the_token_is_asked_for_and_leaves_the_address(page, site):
    page.goto(site.server.url)
    for token, problem in (("wrong", "does not accept"), ("wröng token", "ASCII")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#gate-problem")).to_contain_text(problem)
    expect(page.get_by_label("Prompt")).to_be_hidden()
    visit(page, site.server)
    assert page.url == site.server.url
    page.reload()
    expect(page.get_by_label("Prompt")).to_be_focused()


def test_a_council_is_watched_and_then_read(page, site):
    site.provider.script.held = {"c"}
    visit(page, site.server, "Council")
    expect(page.locator("#chip")).to_have_text("Council · 3")
    expect(page.locator("#hint")).to_have_text(
        "Council mode · up to 3 reviewers · advisory · approval on first use"
    )
    page.get_by_role("button", name="Add context").click()
    files = {"login.py": b"\xef\xbb\xbfdef login():\r\n    pass\r\n", "logo.png": b"\x89PNG\0"}
    page.set_input_files("#files", [{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()])
    expect(page.locator("#problem")).to_have_text(
        "logo.png was left out: it is not UTF-8 text. If it is text, save it as UTF-8."
    )
    send(page, "Is the login safe?")
    expect(row(page, "mock/a")).to_contain_text("done")
    expect(page.locator("#hint")).to_be_empty()
    assert "=== file: login.py ===\n1| def login():\n2|     pass\n" in site.provider.requests[0].text

    page.reload()
    expect(row(page, "mock/c")).to_contain_text(re.compile(r"running\d+ s of 3 min"))
    site.provider.script.held.clear()
    expect(report(page)).to_contain_text("The token is never checked.")
    expect(report(page).locator(".card").first).to_have_css("border-left-width", "4px")
    expect(page.locator("#runs li").first).to_contain_text("Is the login safe?done")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save report").click()
    assert "The token is never checked." in saving.value.path().read_text()


def test_an_unavailable_mode_keeps_the_draft_and_sends_nothing(page, site):
    visit(page, site.server)
    before, chip = site.run_count(), page.locator("#chip")
    expect(chip).to_be_hidden()
    expect(page.locator("#posture")).to_have_text("sandbox: workspace-write · network off · autonomous")
    send(page, "/work-mode")
    arena = page.get_by_role("dialog").get_by_role("button", name="Arena")
    expect(arena).to_be_disabled()
    expect(arena).to_contain_text("it is turned off")
    page.get_by_role("dialog").get_by_role("button", name=re.compile("^Council")).click()

    site.configure(models=["a"])
    come_back(page)
    expect(chip).to_have_text("Council (off)")
    expect(chip).to_have_class("hollow")
    expect(page.locator("#hint")).to_contain_text("it needs two models")
    for text, problem in (
        ("Safe?", "Not sent"),
        ("/counsil Safe?", "no /counsil"),
        ("/arena --diff", "not flags"),
        ("/new words to keep", "takes no arguments"),
    ):
        send(page, text)
        expect(page.locator("#problem")).to_contain_text(problem)
        expect(page.get_by_label("Prompt")).to_have_value(text)
    assert site.run_count() == before

    chip.click()
    expect(chip).to_be_hidden()


def test_a_slash_command_works_once_and_its_run_can_be_cancelled(page, site):
    site.provider.script.held = {"c"}
    visit(page, site.server)
    send(page, "/council Safe?")
    expect(row(page, "mock/b")).to_contain_text("done")
    expect(page.locator("#chip")).to_be_hidden()
    page.get_by_role("button", name="Cancel run").press("Enter")
    expect(page.locator("#run-status")).to_have_text("cancelled")
    expect(page.locator("#run-title")).to_be_focused()
    expect(report(page)).to_contain_text("The token is never checked.")
    site.provider.script.held.clear()
    page.get_by_role("button", name="Resume").press("Enter")
    expect(page.locator("#run-status")).to_have_text("done")


def test_a_council_that_is_cancelled_before_any_answer_does_not_claim_that_it_made_no_call(page, site):
    site.provider.script.held = {"a", "b", "c"}
    visit(page, site.server)
    send(page, "/council Safe?")
    eventually(lambda: len(site.provider.requests) == 3)
    page.get_by_role("button", name="Cancel run").click()
    expect(report(page)).to_contain_text("calls cut off before any answer · cost unknown")


def test_a_plan_arenas_table_says_why_a_lower_score_ranks_higher(page, site):
    def script(request):
        if request.schema_name == "proposal":
            approach = "Rewrite every caller." if request.model == "c" else "Check the token."
            return {"approach": approach, "steps": [approach], "risks": [], "riskScore": 2}
        marks = {"feasibility": 6, "verificationPlan": 6, "riskEvidence": 6}
        scores = [
            {"id": label, "requirementCoverage": 6 if "Rewrite" in plan else 7, **marks}
            for label, plan in re.findall(r"^(P\d): (.*)", request.text, re.M)
        ]
        return {"scores": scores}

    site.provider.script = script
    site.configure(arena={"enabled": True})
    visit(page, site.server)
    send(page, "/arena Secure it.")
    expect(report(page).locator("tbody tr")).to_contain_text(
        ["25/40", "24/40", "near-duplicate of mock/a (-1.5)25/40"]
    )


def test_free_text_goes_to_one_agent_with_its_specialist(page, site):
    site.provider.script = lambda request: "It holds names."
    visit(page, site.server, "Council")
    page.get_by_role("button", name="New", exact=True).click()
    page.get_by_label("Specialist").select_option("security")
    send(page, "/tmp is full, why?")
    expect(report(page)).to_contain_text("It holds names.")
    assert site.server.result(page.url.partition("#run=")[2])["specialist"] == "security"


def test_a_refusal_gives_the_draft_back(page, site):
    visit(page, site.server)
    send(page, "/arena Fix it.")
    expect(page.locator("#run-notice")).to_have_text("Arenas are off. Set modes.arena.enabled to true.")
    expect(page.get_by_label("Prompt")).to_have_value("/arena Fix it.")

    page.get_by_label("Prompt").clear()
    page.get_by_role("button", name="New", exact=True).click()
    page.locator("#runs a").first.click()
    edit = page.get_by_role("button", name="Edit the prompt")
    expect(edit).to_be_visible()
    expect(page.get_by_label("Prompt")).to_be_empty()
    edit.click()
    expect(page.get_by_label("Prompt")).to_have_value("/arena Fix it.")


def test_a_refusal_gives_the_draft_back_and_keeps_the_first_hint(page, site):
    site.configure(modes={"maxPromptBytes": 1_000})
    visit(page, site.server, "Council")
    send(page, draft := "Safe? " * 200)
    expect(page.locator("#run-status")).to_have_text("too much to send")
    expect(page.get_by_label("Prompt")).to_have_value(draft)
    expect(page.locator("#hint")).to_contain_text("approval on first use")


def test_an_agents_live_words_are_its_own_and_its_replies_stay_apart(page, site):
    def said(member, text):
        return {"type": "text_streamed", "member": member, "text": text, "atMs": 0}

    visit(page, site.server)
    events = [
        {"type": "run_started", "tool": "run", "members": ["a/x", "spare/y"], "atMs": 0},
        said("a/x", "Let me "),
        said("a/x", "look."),
        {"type": "tool_used", "member": "a/x", "tool": "task_parallel", "summary": "", "atMs": 0},
        said("Helper 1", "Found it."),
        said("a/x", "Done."),
    ]
    feed = "(board => events.forEach(event => board.update(event)))(new it.Board())"
    page.evaluate(f"events => import('/page/board.js').then(it => {feed})", events)
    assert page.locator("#streamed").text_content() == "Let me look.\n\nDone."
    assert page.locator("#members code").all_text_contents() == ["a/x"]


def test_markup_from_users_and_models_stays_text(page, site):
    panel = Panel()
    panel.held = {"c"}
    review = {"overall": MARKUP, "issues": [{"severity": "high", "category": "x", "summary": MARKUP}]}
    site.provider.script = lambda request: panel(request) if request.model == "c" else review
    site.configure(models=["a", "<i>b</i>", "c"], council={"matching": "local"})
    visit(page, site.server, "Council")
    send(page, MARKUP)
    expect(row(page, "mock/<i>b</i>")).to_contain_text("done")
    expect(page.locator("#run-title")).to_have_text(MARKUP)
    assert page.locator("main :is(img, script, i), #runs :is(img, script)").count() == 0
    panel.held.clear()
    expect(report(page).locator(".card.bad").first).to_contain_text(MARKUP)
    assert report(page).locator("img, script, i").count() == 0
    assert page.title() == "Moot · project"


def test_a_send_whose_answer_is_lost_makes_one_run(page, site):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    visit(page, site.server, "Council")
    before = site.run_count()
    page.route("**/v1/runs", lose_the_answer, times=1)
    send(page, "Only once?")
    expect(page.locator("#problem")).to_have_text("The server cannot be reached. Your draft is kept.")
    expect(page.locator("#runs li").first).to_contain_text("Only once?done")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    page.reload()
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#run-status")).to_have_text("done")
    assert site.run_count() == before + 1


def test_a_broken_config_and_an_unknown_run_are_named(page, site):
    site.config.write_text(json.dumps({"modes": {"counsil": {}}}))
    page.goto(f"{site.server.url}#token={TOKEN}")
    expect(page.locator("#offline")).to_contain_text("counsil")
    page.goto(f"{site.server.url}#run=abc")
    expect(page.locator("#run-notice")).to_contain_text("no run 'abc'")
    site.configure()
    come_back(page)
    expect(page.locator("#offline")).to_be_hidden()


def test_an_arena_is_approved_outlives_a_crash_and_is_applied(page, tmp_path):
    repo = calc_repo(tmp_path)
    config = write_arena_config(
        tmp_path, {"idle": IDLE, "fixer": f"sleep 1; {FIX}"}, verify=["grep -q 'a + b' calc.py"]
    )
    with serving(repo, config) as server:
        visit(page, server, "Arena")
        page.get_by_label("Arena mode").select_option("implement")
        send(page, "Fix add.")
        expect(page.locator("#plan")).to_contain_text("grep -q 'a + b' calc.py")
        page.get_by_role("button", name="Approve and send").click()
        expect(row(page, "fixer/x")).to_be_visible()
        server.kill()
    expect(page.locator("#offline")).to_contain_text("cannot be reached")
    with serving(repo, config, "--port", server.port):
        page.get_by_role("button", name="Apply the winner").click()
        expect(page.get_by_label("Prompt")).to_be_empty()
        assert "a - b" in (repo / "calc.py").read_text()
        page.get_by_role("dialog").get_by_role("button", name="Apply").click()
        expect(page.locator("#run-notice")).to_contain_text("Applied the patch of fixer/x")
        expect(page.get_by_role("button", name="Apply a patch…")).to_be_focused()
        expect(page.locator("#offline")).to_be_hidden()
        page.reload()
        expect(report(page)).to_contain_text("Applied: fixer/x")
        expect(page.get_by_role("button", name="Apply the winner")).to_be_hidden()
        expect(page.locator("#runs li")).to_have_count(1)
    assert "a + b" in (repo / "calc.py").read_text()


def add_context(page, text):
    page.get_by_role("button", name="Add context").click()
    page.get_by_label("Context", exact=True).fill(text)


def box(locator):
    locator.scroll_into_view_if_needed()
    return locator.bounding_box()


def test_an_approval_outlives_a_reload_and_runs_the_stored_request_whatever_is_on_screen(
    page, site, tmp_path
):
    page.set_viewport_size({"width": 360, "height": 640})
    with serving(site.project, site.config) as server:
        visit(page, server, "Council")
        add_context(page, "the context")
        send(page, "First wording?")
        approve = page.get_by_role("button", name="Approve and send")
        expect(approve).to_be_visible()
        page.reload()
        expect(page.locator("#chip")).to_have_text("Council · 3")
        expect(page.get_by_label("Prompt")).to_have_value("First wording?")
        page.locator("#chip").click()
        page.get_by_label("Prompt").fill(edited := "Second wording? " * 60 + "The end.")
        assert box(approve)["x"] + box(approve)["width"] <= 360
        approve.click()
        expect(report(page)).to_contain_text("The token is never checked.")
        eventually(lambda: box(page.locator("#report"))["height"] > 640)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("#runs li")).to_have_count(1)
        page.get_by_text("What was asked").click()
        expect(page.locator("#asked-text")).to_have_text("First wording?")
        expect(page.get_by_label("Prompt")).to_have_value(edited)
        expect(page.locator("#runs li")).to_contain_text("First wording?done")
    assert all(words in site.provider.requests[0].text for words in ("First wording", "the context"))
    assert not any("Second wording" in request.text for request in site.provider.requests)


def test_another_tab_approves_after_a_restart_and_the_first_follows(page, site):
    with serving(site.project, site.config) as server:
        visit(page, server, "Council")
        send(page, "Safe?")
        expect(page.locator("#plan")).to_contain_text("RequestCouncil")
    with serving(site.project, site.config, "--port", server.port), page.context.browser.new_page() as other:
        other.goto(f"{server.url}#token={TOKEN}")
        other.locator("#runs li", has_text="needs approval").get_by_role("link").click()
        other.get_by_role("button", name="Approve and send").click()
        expect(page.locator("#run-status")).to_have_text("done")
        expect(page.locator("#question")).to_be_hidden()
        expect(page.get_by_label("Prompt")).to_be_empty()
        expect(page.locator("#runs li")).to_have_count(1)


@pytest.mark.parametrize("mode", ["Council", "Agent"])
def test_added_files_lose_their_secrets_in_whichever_order_they_come(page, site, mode):
    password = "plum-orchard-7741-ladder"
    site.provider.script = Panel() if mode == "Council" else lambda request: "Done."
    visit(page, site.server, mode)
    page.get_by_role("button", name="Add context").click()
    for name, text in (("db.py", f"connect('{password}')\n"), (".env", f"DB_PASSWORD={password}\n")):
        page.set_input_files("#files", {"name": name, "mimeType": "", "buffer": text.encode()})
        expect(page.locator("#context")).to_have_value(re.compile(f"=== file: {name}"))
    expect(page.locator("#problem")).to_have_text("The secrets in .env were replaced by placeholders.")
    assert password not in page.evaluate("JSON.stringify(sessionStorage)")
    send(page, "Safe?")
    expect(page.locator("#run-status")).to_have_text("done")
    sent = "".join(request.text for request in site.provider.requests)
    assert password not in sent
    assert "DB_PASSWORD=[withheld-secret-" in sent
    assert "connect('[withheld-secret-" in sent


def test_a_failed_council_gives_back_its_prompt_and_context(page, site):
    site.provider.script = lambda request: "No JSON here."
    visit(page, site.server, "Council")
    add_context(page, "the context")
    send(page, "Safe?")
    expect(page.locator("#run-status")).to_have_text("incomplete")
    expect(page.get_by_label("Prompt")).to_have_value("Safe?")
    expect(page.locator("#context")).to_have_value("the context")


def test_an_agent_gets_its_context_and_its_changes_are_shown_and_undone(page, site):
    edit = Answer(tool_calls=[Call("write", {"path": "new.txt", "content": "fresh line\n"})])
    site.provider.script = lambda request: edit if len(request.messages) == 1 else "Done."
    visit(page, site.server)
    add_context(page, "the context")
    send(page, "Write it.")
    expect(report(page).locator(".diff")).to_contain_text("+fresh line")
    expect(page.locator("#context")).to_have_value("")
    assert "the context" in site.provider.requests[0].text
    page.get_by_role("button", name="Undo").click()
    expect(report(page)).to_contain_text("have been undone")
    assert not (site.project / "new.txt").exists()


def test_the_projects_diff_is_reviewed_by_the_chosen_members(page, site):
    write(site.project, {"draft.py": "UNREVIEWED = 1\n"})
    site.configure(council={"factCheck": False})
    visit(page, site.server, "Council")
    page.get_by_label("Changes to review").select_option("uncommitted")
    page.get_by_role("button", name="Members", exact=True).click()
    for name in ("mock/a", "mock/c"):
        page.get_by_label(name).check()
    send(page, "Safe?")
    expect(page.locator("#run-status")).to_have_text("done")
    write(site.project, {"draft.py": None})
    assert {request.model for request in site.provider.requests if "UNREVIEWED" in request.text} == {"a", "c"}


def test_a_file_that_is_too_large_or_not_utf8_is_named_at_once(page, site):
    visit(page, site.server, "Council")
    files = {"big.txt": b"x" * 900_000, "latin.txt": b"caf\xe9", "wide.txt": "é".encode("utf-16")}
    page.set_input_files("#files", [{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()])
    expect(page.locator("#problem")).to_contain_text(re.compile("big.txt.*24,000 char.*latin.txt.*not UTF-8"))
    expect(page.locator("#context")).to_have_value("=== file: wide.txt ===\n1| é\n")


@pytest.mark.parametrize("width", [390, 800])
def test_a_live_run_is_readable_on_a_narrow_screen(page, site, width):
    site.provider.script.held = {"c"}
    page.set_viewport_size({"width": width, "height": 800})
    visit(page, site.server, "Council")
    send(page, "Safe?")
    expect(row(page, "mock/c")).to_contain_text("running")
    assert max(box(cell)["height"] for cell in row(page, "mock/c").locator("td:visible").all()) < 30
    site.provider.script.held.clear()


def test_the_keyboard_can_skip_the_list(page, site):
    visit(page, site.server)
    page.get_by_role("button", name="New", exact=True).press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Prompt")).to_be_focused()


def test_any_patch_can_be_applied_and_the_dialog_closes_with_its_run(page, tmp_path):
    repo = calc_repo(tmp_path)
    contestants = {"fixer": FIX, "other": "echo 'X = 1' >> calc.py", "slow": "sleep 2"}
    config = write_arena_config(tmp_path, contestants, verify=["grep -q 'a + b' calc.py"])
    with serving(repo, config, "--yes") as server:
        visit(page, server, "Arena")
        page.get_by_label("Arena mode").select_option("implement")
        send(page, "Fix add.")
        expect(row(page, "base commit")).to_contain_text(re.compile("checked.*fail"))
        page.get_by_role("button", name="Apply the winner").click()
        page.go_back()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.go_forward()
        page.get_by_role("button", name="Apply the winner").click()
        assert box(report(page).locator(".diff").first)["y"] < 720
        page.get_by_label("Patch", exact=True).select_option("other/x")
        page.get_by_role("dialog").get_by_role("button", name="Apply").click()
        expect(page.locator("#run-facts")).to_contain_text("applied other/x")
    assert "X = 1" in (repo / "calc.py").read_text()


def test_a_run_that_needs_approval_after_a_restart_says_so_and_goes_on(page, site, tmp_path):
    with ScriptedProvider(lambda request: Hang()) as first:
        config = write_config(tmp_path / "moot.json", first)
        with serving(site.project, config, "--yes") as server:
            visit(page, server, "Council")
            send(page, "Safe?")
            expect(row(page, "mock/a")).to_contain_text("running")
    write_config(config, site.provider)
    with serving(site.project, config, "--port", server.port):
        expect(page.locator("#run-status")).to_have_text("interrupted")
        expect(page.locator("#members")).to_be_hidden()
        page.get_by_role("button", name="Approve and go on").click()
        expect(page.locator("#run-status")).to_have_text("done")


def test_a_campaigns_progress_is_shown(page, tmp_path):
    crew = Crew()
    with ScriptedProvider(lambda request: Hang() if "Add b" in request.text else crew(request)) as provider:
        (config := tmp_path / "moot.json").write_text(json.dumps(campaign_config(provider)))
        with serving(campaign_repo(tmp_path), config) as server:
            visit(page, server)
            send(page, "/campaign " + "".join(f"- {adding(name)}\n" for name in "ab"))
            expect(page.locator("#plan")).to_contain_text("1. Add a 2. Add b")
            page.locator("#approve").click()
            expect(page.locator("#progress")).to_contain_text("1 of 2 tasks done · $0.03")
            expect(row(page, "Add a")).to_contain_text("landed")
            page.get_by_role("button", name="Cancel run").click()
            expect(report(page)).to_contain_text("git merge moot/campaign-")
            expect(page.get_by_label("Prompt")).to_be_empty()

            run_id = page.url.partition("#run=")[2]
            provider.script = crew
            assert moot_json("resume", run_id, cwd=tmp_path / "project")[0] == 0
            expect(page.get_by_role("heading", name="Landed (2)")).to_be_visible()
            events = server.client.get(f"/v1/runs/{run_id}/events").text
            first, resumed = (json.loads(line[6:]) for line in events.splitlines() if '"run_started"' in line)
            assert (first["atMs"], resumed["atMs"] > 0) == (0, True)


def card(page, title):
    return page.get_by_role("article", name=re.compile(title))


def is_on_screen(page):
    return page.evaluate(
        "(({top}) => top >= 0 && top < innerHeight)(document.activeElement.getBoundingClientRect())"
    )


def test_the_morning_review_accepts_drops_answers_and_resumes(page, tmp_path):
    crew, repo = Crew(), campaign_repo(tmp_path)
    unsure = {
        "ruling": "unsure",
        "reason": f"Is X right? {MARKUP}",
        "requirements": [{"text": "It exports X.", "met": True}],
        "openChoices": ["X is an integer."],
    }
    crew.examine = lambda request: unsure if "Add b" in request.text else {"ruling": "right"}
    tasks = [adding("a"), adding("b"), "Make it better\nSAY: QUESTION: Faster, or smaller?"]
    (file := tmp_path / "tasks.json").write_text(json.dumps(tasks))
    with ScriptedProvider(crew) as provider:
        (config := tmp_path / "moot.json").write_text(json.dumps(campaign_config(provider)))
        _, night = moot_json("campaign", str(file), "--yes", "--config", str(config), cwd=repo)
        with serving(repo, config, "--yes") as server:
            visit(page, server)
            page.locator("#runs a").first.click()
            groups = page.locator("#review h2")
            expect(groups).to_have_text(["Needs your answer (1)", "Held for your review (1)", "Landed (1)"])
            held, asking = card(page, "Add b"), card(page, "Make it better")
            held.scroll_into_view_if_needed()
            expect(held.locator(".diff")).to_contain_text("+++ b/b.py")
            expect(held).to_contain_text(f"the examiner is unsure: Is X right? {MARKUP}")
            words, diff = (part.bounding_box() for part in held.locator(".beside > *").all())
            assert (words["y"], words["x"] + words["width"] < diff["x"]) == (diff["y"], True)
            page.screenshot(path=tmp_path / "wide.png")

            page.set_viewport_size({"width": 360, "height": 640})
            asking.get_by_label("Your answer").fill("Smaller.\n" + adding("c").partition("\n")[2])
            page.screenshot(path=tmp_path / "narrow.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            held.get_by_role("button", name="Accept").press("Enter")
            expect(held).to_contain_text("Task 2 landed on")
            expect(held.get_by_role("heading", level=3)).to_be_focused()
            assert is_on_screen(page)
            expect(held.locator(".diff")).to_contain_text("+++ b/b.py")

            page.once("dialog", lambda dialog: dialog.accept())
            card(page, "Add a").get_by_role("button", name="Drop").press("Enter")
            expect(groups).to_have_text(["Needs your answer (1)", "Landed (1)", "Failed (1)"])
            expect(card(page, "Add a")).to_contain_text("Task 1 was dropped")

            expect(page.locator("#resume")).to_be_hidden()
            asking.get_by_label("Your answer").press("Tab")
            page.keyboard.press("Enter")
            expect(asking).to_contain_text("You answered: Smaller.")
            expect(asking).to_contain_text("Task 3 has your answer")
            page.get_by_role("button", name="Resume").press("Enter")
            expect(groups).to_have_text(["Landed (2)", "Failed (1)"])
            assert subjects(repo, night["branch"]) == ["Add b", "Make it better"]
            asking.get_by_role("link", name="Open its arena").press("Enter")
            expect(page.locator("#run-facts")).to_contain_text("Arena")


def test_an_incomplete_campaign_leaves_the_prompt_empty_and_a_held_patch_is_sent_back(page, tmp_path):
    crew, repo = Crew(), campaign_repo(tmp_path)
    crew.examine = lambda request: {"ruling": "right" if "Export X too." in request.text else "unsure"}
    with ScriptedProvider(crew) as provider:
        (config := tmp_path / "moot.json").write_text(json.dumps(campaign_config(provider)))
        with serving(repo, config, "--yes") as server:
            visit(page, server)
            send(page, f"/campaign - {adding('a', 'echo Y = 1 >> a.py')}")
            page.get_by_text("Ask for changes").press("Enter")
            expect(page.locator("#run-status")).to_have_text("incomplete")
            expect(page.get_by_label("Prompt")).to_be_empty()
            page.get_by_label("What should be different").fill("Export X too.")
            page.reload()
            page.get_by_role("button", name="Answer").click()
            page.get_by_role("button", name="Resume").click()
            expect(page.locator("#review h2")).to_have_text(["Landed (1)"])


def test_an_agent_that_a_restart_cut_off_shows_its_diff_and_can_be_undone_by_force(page, tmp_path):
    repo = calc_repo(tmp_path)
    files = {"long.txt": "line\n" * 500, "new.txt": "fresh line\n"}
    edits = Answer(
        tool_calls=[Call("write", {"path": path, "content": text}) for path, text in files.items()]
    )
    with ScriptedProvider(lambda request: edits if len(request.messages) == 1 else Hang()) as provider:
        config = write_config(tmp_path / "moot.json", provider)
        with serving(repo, config, "--yes") as server:
            visit(page, server)
            send(page, "Write it.")
            eventually(lambda: len(provider.requests) == 2)
            server.kill()
        with serving(repo, config, "--yes", "--port", server.port):
            expect(report(page).locator(".diff").last).to_contain_text("+fresh line")
            expect(report(page).locator("summary")).to_contain_text("Show 105 more lines")
            assert "moot " not in report(page).inner_text()
            write(repo, {"new.txt": "my own edit\n"})
            page.get_by_role("button", name="Undo").click()
            expect(page.locator("#run-notice")).to_contain_text("later edit of new.txt. You can undo anyway.")
            page.get_by_role("button", name="Undo anyway").click()
            expect(page.locator("#run-notice")).to_contain_text("that undo replaced or removed are in")
    assert not (repo / "new.txt").exists()


def test_a_dirty_checkout_gets_a_control_and_a_winner_that_was_reset_is_offered_again(page, tmp_path):
    repo = calc_repo(tmp_path)
    config = write_arena_config(
        tmp_path, {"fixer": FIX, "other": "echo 'X = 1' >> calc.py"}, verify=["grep -q 'a + b' calc.py"]
    )
    write(repo, {"notes.txt": "mine\n"})
    with serving(repo, config, "--yes") as server:
        visit(page, server, "Arena")
        page.get_by_label("Arena mode").select_option("implement")
        send(page, "Fix add.")
        expect(page.locator("#run-notice")).to_contain_text(re.compile(r"notes.txt. Commit or stash them\.$"))
        page.get_by_role("button", name="Start from the last commit").click()
        page.get_by_role("button", name="Apply the winner").click()
        commit(repo, {"notes.txt": "mine\n"}, "Later")
        page.get_by_role("dialog").get_by_role("button", name="Apply").click()
        expect(page.locator("#run-notice")).to_contain_text("the combination was not checked")
        expect(page.locator("#run-notice")).to_have_attribute("data-state", "noted")

        run_git(repo, "reset", "--hard")
        page.get_by_role("button", name="Apply a patch…").click()
        expect(page.get_by_label("Patch", exact=True)).to_have_value("fixer/x")
        page.get_by_label("First run the checks").check()
        page.get_by_role("dialog").get_by_role("button", name="Apply").click()
        expect(page.locator("#run-notice")).to_contain_text("The combined tree passed")
    assert "a + b" in (repo / "calc.py").read_text()


def test_a_review_on_a_phone_is_led_from_each_refusal_to_its_control(page, site, tmp_path):
    repo = calc_repo(tmp_path)
    run_git(repo, "branch", "-m", "master")
    run_git(repo, "switch", "-c", "work")
    commit(repo, {"draft.py": "UNREVIEWED = 1\n"}, "Draft")
    site.configure(council={"factCheck": False})
    page.set_viewport_size({"width": 360, "height": 640})
    with serving(repo, site.config, "--yes") as server:
        visit(page, server, "Council")
        page.get_by_label("Changes to review").select_option("uncommitted")
        page.get_by_role("button", name="Members", exact=True).click()
        page.get_by_label("Prompt").fill("--force is safe here?")
        page.get_by_label("mock/a").press("Enter")
        expect(page.get_by_label("mock/a")).to_be_checked()
        assert server.client.get("/v1/runs").json()["runs"] == []
        page.get_by_label("Prompt").press("Enter")
        notice = page.locator("#run-notice")
        expect(notice).to_have_text("The diff is empty; there are no uncommitted changes.")
        page.screenshot(path=tmp_path / "refusal.png")
        page.get_by_role("button", name="Choose a branch to compare with").press("Enter")
        expect(page.get_by_label("Branch to compare with")).to_have_value("master")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Choose members").press("Enter")
        assert " -m" not in notice.text_content()
        page.get_by_label("mock/b").press("Space")
        page.get_by_label("Prompt").press("Enter")

        expect(report(page)).to_contain_text(
            f"Diff: the commits {run_git(repo, 'rev-parse', 'master')[:12]}.."
        )
        expect(page.locator("#run-facts")).to_contain_text("changes since master")
        eventually(lambda: page.locator("#report").bounding_box()["height"] > 640)
        expect(page.locator("#run-title")).to_be_focused()
        assert is_on_screen(page)
        overflows = (
            report(page)
            .locator(".scroll")
            .evaluate_all("all => all.map(it => it.scrollWidth - it.clientWidth)")
        )
        assert set(overflows) == {0}
        page.screenshot(path=tmp_path / "report.png", full_page=True)


def reworded(page, messages):
    reword = "texts => import('/page/remedies.js').then(it => texts.map(it.inPageWords))"
    return page.evaluate(reword, messages)


def test_a_refusal_keeps_its_cause_and_the_flags_of_the_users_own_commands(page, site):
    cause = "a/x passed, but --force is ignored. python -m unittest cannot start. Install what is missing"
    visit(page, site.server)
    assert reworded(page, [f"{cause}, or name the checks with --verify."]) == [
        f"{cause}, or name the checks under modes.arena.verify in the config."
    ]


def test_no_advice_that_the_page_can_show_names_a_flag_or_a_command_that_it_has_a_control_for(page, site):
    messages = list(advice_in_source())
    visit(page, site.server)
    assert len(messages) > 40
    assert [text for text in reworded(page, messages) if NAMES_THE_COMMAND_LINE.search(text)] == []


def test_a_refusal_has_its_controls_in_a_tab_that_did_not_send_it(page, tmp_path):
    repo = calc_repo(tmp_path)
    config = write_arena_config(tmp_path, {"fixer": FIX}, verify=["grep -q 'a + b' calc.py"])
    write(repo, {"notes.txt": "mine\n"})
    with serving(repo, config, "--yes") as server:
        request = {"tool": "arena", "task": "Fix add.", "mode": "implement", "context": "See calc.py."}
        run_id = server.client.post("/v1/runs", json=request).json()["runId"]
        visit(page, server)
        page.goto(f"{server.url}#run={run_id}")
        page.get_by_role("button", name="Edit the prompt").click()
        expect(page.get_by_label("Prompt")).to_have_value("Fix add.")
        expect(page.locator("#context")).to_have_value("See calc.py.")
        expect(page.get_by_label("Arena mode")).to_have_value("implement")
        page.screenshot(path=tmp_path / "refusal-wide.png")

        # Each control keeps what the one before it added.
        for control in ("Start from the last commit", "Send again with two attempts per model"):
            page.evaluate("sessionStorage.removeItem('moot.sent')")
            page.reload()
            page.get_by_role("button", name=control).click()
            expect(page.get_by_role("button", name=control)).to_be_hidden()
        expect(page.get_by_role("button", name="Apply the winner")).to_be_visible()
        expect(report(page).get_by_text("Commands for a terminal")).to_be_visible()
        assert "moot apply" not in report(page).inner_text()


def test_a_refused_request_is_never_sent_again_without_one_of_its_options(page, tmp_path):
    repo = calc_repo(tmp_path)
    config = write_arena_config(tmp_path, {"a": FIX, "b": FIX})
    write(repo, {"notes.txt": "mine\n"})
    with serving(repo, config, "--yes") as server:
        request = {"tool": "arena", "task": "Fix add.", "mode": "implement", "sandbox": "read-only"}
        run_id = server.client.post("/v1/runs", json=request).json()["runId"]
        assert server.client.get(f"/v1/runs/{run_id}/prompt").json()["request"] == request
        visit(page, server)
        page.goto(f"{server.url}#run={run_id}")
        expect(page.locator("#remedies button")).to_have_text(
            ["Start from my uncommitted changes", "Start from the last commit"]
        )


def test_a_campaign_on_a_red_base_offers_to_run_the_checks(page, tmp_path):
    repo = campaign_repo(tmp_path)
    config = write_arena_config(tmp_path, {"a": FIX, "b": FIX}, verify=["echo it is broken; exit 1"])
    with serving(repo, config, "--yes") as server:
        visit(page, server)
        send(page, "/campaign - Add a module")
        expect(page.locator("#run")).to_contain_text("running the checks on the base shows its output")
        assert not NAMES_THE_COMMAND_LINE.search(page.locator("#run").inner_text())
        expect(page.get_by_role("button", name="Send again as a fix for those checks")).to_be_visible()
        page.get_by_role("button", name="Run the checks on the base").click()
        expect(page.locator("#run-facts")).to_contain_text("Check")
        expect(report(page)).to_be_visible()
        expect(report(page)).to_contain_text("it is broken")


def test_a_campaign_that_is_resumed_in_a_terminal_is_followed_and_its_branch_rebased(page, tmp_path):
    crew, repo = Crew(), campaign_repo(tmp_path)
    (file := tmp_path / "tasks.json").write_text(json.dumps([adding("a")]))
    with ScriptedProvider(crew) as provider:
        (config := tmp_path / "moot.json").write_text(json.dumps(campaign_config(provider)))
        moot_json("campaign", file, "--yes", "--config", config, cwd=repo)
        commit(repo, {"later.txt": "later\n"}, "Later")
        file.write_text(json.dumps([adding("a"), adding("b")]))
        provider.script = lambda request: Status(401, "Incorrect API key")
        _, night = moot_json("campaign", file, "--yes", "--config", config, cwd=repo)
        provider.script = crew
        with serving(repo, config, "--yes") as server:
            visit(page, server)
            page.goto(f"{server.url}#run={night['runId']}")
            groups = page.locator("#review h2")
            expect(groups).to_have_text(["Not done yet (1)", "Done in an earlier run (1)"])
            moot_json("resume", night["runId"], "--yes", "--config", config, cwd=repo)
            expect(groups).to_have_text(["Landed (1)", "Done in an earlier run (1)"])
            expect(page.locator("#review > ul")).to_contain_text("lacks the latest commits of your checkout.")
            expect(page.locator("#review > ul")).not_to_contain_text(NAMES_THE_COMMAND_LINE)

            page.once("dialog", lambda dialog: dialog.accept())
            page.get_by_role("button", name="Rebase the branch").click()
            expect(page.locator("#run-notice")).to_have_attribute("data-state", "ok")
            expect(page.locator("#run-notice")).to_contain_text(night["branch"])
    assert run_git(repo, "show", f"{night['branch']}:later.txt").strip() == "later"
    assert subjects(repo, night["branch"]) == ["Add a", "Add b"]


def test_the_clock_of_a_resumed_run_is_right_when_it_is_opened_late(page, site):
    resumed = datetime.now(UTC) - timedelta(minutes=10)
    started = {"type": "run_started", "tool": "council", "members": [], "time": resumed.isoformat()}
    working = {"type": "member_changed", "member": "a/x", "phase": "review", "state": "running"}
    visit(page, site.server)
    feed = "(board => (events.forEach(event => board.update(event)), board.draw()))(new it.Board())"
    events = [{**event, "atMs": 300_000} for event in (started, working)]
    page.evaluate(f"events => import('/page/board.js').then(it => {feed})", events)
    expect(row(page, "a/x")).to_contain_text(re.compile("running1[01] min"))
