// The run that is open: live until it has a result, and then its report.
import { getJson, getText, post, readEvents } from "./api.js";
import { Board } from "./board.js";
import { TOOL_NAMES, byId, dollars, dotted, setState, setText } from "./dom.js";
import { saveReport, showReport } from "./report.js";
import { inPageWords, withoutFlags } from "./remedies.js";
import { Review, describeChange } from "./review.js";
import { askApproval, notify, offer, offerApply, offerUndo, withdraw } from "./run-actions.js";

const PENDING = ["queued", "running", "interrupted"];
const RETRY_MS = 1000;
const TICK_MS = 500;
// The list of runs shows most changes to a finished run sooner than this.
const REREAD_MS = 15000;
const RESULT_PARTS = ["apply", "undo", "resume", "save", "review", "show-report", "report"];

/** Made anew for each run that is opened. All that it shows comes from the server. */
export class RunView {
  #closing = new AbortController();
  #board = new Board();
  #lastEvent = 0;
  #hasPrompt = false;
  /** The refusal whose plan is on screen, by when it was made. */
  #askedAt = null;
  /** The result on screen as JSON, when it was read, and what the list said of the run then. */
  #shown = null;
  /** While this page changes a campaign, the server reports it as running. */
  #isChanging = false;
  #diffRead = "";
  /** The run's request, if the page could send it again. */
  #request = null;
  #review;
  #runId;
  #path;
  #list;
  #composer;

  constructor(runId, list, composer) {
    [this.#runId, this.#path, this.#list, this.#composer] = [runId, `/v1/runs/${runId}`, list, composer];
    this.#review = new Review(runId, (request) => this.#change(request));
    withdraw("cancel", "question", "live", "asked", ...RESULT_PARTS);
    byId("run-status").className = "";
    for (const id of ["run-status", "run-facts"]) setText(byId(id), "");
    setText(byId("run-title"), list.entry(runId)?.title ?? `Run ${runId}`);
    notify("");
    this.#follow();
  }

  close() {
    this.#closing.abort();
    byId("confirm").close();
  }

  async #follow() {
    const { signal } = this.#closing;
    const ticking = setInterval(() => signal.aborted || this.#board.draw(), TICK_MS);
    while (!signal.aborted) {
      try {
        if (this.#mayHaveChanged()) await this.#step(signal);
      } catch (error) {
        if (signal.aborted) break;
        // A server that is away may come back, and go on with the run. Until then no clock should run.
        withdraw("live");
        if (error.code !== "unreachable") {
          notify(error.message, "failed");
          break;
        }
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    clearInterval(ticking);
  }

  /** A finished run can be resumed or amended from the command line, or in another tab. */
  #mayHaveChanged() {
    if (this.#isChanging) return false;
    if (!this.#shown) return true;
    return this.#shown.listed !== this.#listed() || (!document.hidden && Date.now() > this.#shown.readAt + REREAD_MS);
  }

  #listed() {
    return JSON.stringify(this.#list.entry(this.#runId));
  }

  async #step(signal) {
    if (!this.#hasPrompt) this.#showPrompt(await getJson(`${this.#path}/prompt`, signal));
    let state = await getJson(this.#path, signal);
    if (this.#isChanging) return;
    if (PENDING.includes(state.status) && this.#shown) {
      this.#shown = null;
      withdraw(...RESULT_PARTS);
      notify("");
    }
    if (state.status === "queued" || state.status === "running") {
      await this.#watch(state, signal);
      state = await getJson(this.#path, signal);
    }
    if (state.status === "interrupted") this.#showInterrupted(state);
    if (PENDING.includes(state.status)) return;
    if (state.status === "approval_required" && state.plan && !state.timeline.length) await this.#showApproval(state);
    else await this.#showResult(state, signal);
  }

  /** Change the campaign, and show it as it then is. The server takes one change at a time. */
  async #change(request) {
    if (this.#isChanging) throw new Error("Another change to this campaign is in progress. Wait for it to end.");
    const { signal } = this.#closing;
    this.#isChanging = true;
    try {
      const response = await request();
      const state = await getJson(this.#path, signal);
      if (!PENDING.includes(state.status)) await this.#showResult(state, signal);
      return response;
    } finally {
      this.#isChanging = false;
    }
  }

  async #showApproval(result) {
    if (this.#askedAt === result.startedAt) return;
    this.#askedAt = result.startedAt;
    this.#composer.restore(this.#runId);
    withdraw("live", "cancel");
    this.#showHeader(result);
    notify(inPageWords(result.notes.join(" ")), "interrupted");
    askApproval(result);
    await this.#list.refresh();
  }

  #showPrompt({ text, context, diff, request }) {
    this.#request = request;
    if (diff !== null) this.#diffRead = diff ? `changes since ${diff}` : "uncommitted changes";
    setText(byId("asked-text"), text);
    setText(byId("asked-context"), context);
    setText(byId("run-title"), text.slice(0, 200));
    [byId("asked").hidden, byId("asked").open, this.#hasPrompt] = [false, false, true];
  }

  async #watch(pending, signal) {
    this.#showHeader(pending);
    setText(byId("waiting"), pending.status === "running" ? "" : pending.message);
    if (byId("run-notice").dataset.state === "interrupted") notify("");
    withdraw("question");
    byId("live").hidden = false;
    offer("cancel", () => post(`${this.#path}/cancel`));
    for await (const batch of readEvents(this.#runId, this.#lastEvent, signal)) {
      for (const { id, event } of batch) {
        this.#board.update(event);
        this.#lastEvent = id;
        if (event.type === "run_started") {
          this.#composer.noteStarted(this.#runId);
          this.#showHeader({ ...pending, status: "running" });
          setText(byId("waiting"), "");
        }
      }
      this.#board.draw();
    }
  }

  #showInterrupted(state) {
    this.#showHeader(state);
    withdraw("live");
    notify(state.plan ? "The server was restarted, and this run now needs approval." : inPageWords(state.message), state.status);
    if (byId("cancel").hidden) offer("cancel", () => post(`${this.#path}/cancel`));
    if (state.plan && byId("question").hidden) askApproval(state);
  }

  async #showResult(result, signal) {
    const json = JSON.stringify(result);
    if (json !== this.#shown?.json) await this.#drawResult(result, signal);
    // What the list says from here on is news, even if it is only catching up.
    this.#shown = { json, listed: this.#listed(), readAt: Date.now() };
    await this.#list.refresh();
  }

  async #drawResult(result, signal) {
    const html = await getText(`${this.#path}/report?format=html`, signal);
    const hasReview = result.tool === "campaign" && Boolean(result.branch);
    const hasFailed = !hasReview && result.status !== "ok" && result.status !== "cancelled";
    const didWork = result.timeline.length || result.cost.calls || result.changedFiles?.length || result.checks?.length;
    const didNothing = hasFailed && !didWork;
    if (hasFailed) this.#composer.restore(this.#runId);
    else this.#composer.noteStarted(this.#runId);
    this.#composer.noteEnded();
    if (byId("run-notice").dataset.state === "interrupted") notify("");
    withdraw("question");
    await showReport(html, signal);
    withdraw("live", "cancel");
    this.#showHeader(result);
    offer("save", () => saveReport(html, `moot-${this.#runId}.html`));
    if (hasReview) {
      setText(byId("run-title"), result.title);
      this.#review.draw(result);
    }
    if (didNothing) this.#showRefusal(result);
    else if (!byId("run-notice").textContent) notify("", "ok", this.#controls(controlsNamedIn(result)));
    this.#foldReport(hasReview || didNothing);
    this.#offerResume(result);
    if (result.mode === "implement") offerApply(result, (outcome) => this.#showOutcome(outcome));
    if (result.tool === "run") offerUndo(result, (outcome) => this.#showOutcome(outcome));
  }

  #showRefusal({ message, notes, status }) {
    const said = [message, ...notes].join(" ");
    // It has options that only a terminal or a program can give, so that is where to send it again.
    if (!this.#request) return notify(said, status);
    const { text, controls } = withoutFlags(said);
    notify(text, status, this.#controls([...controls, "edit"]));
  }

  #controls(names) {
    const remedies = this.#composer.remediesFor(this.#runId, this.#request);
    remedies.rebase = ["Rebase the branch", () => this.#rebase()];
    return [...new Set(names)].map((name) => remedies[name]).filter(Boolean);
  }

  async #rebase() {
    if (!confirm("Rebuild the branch on the latest commit? Tasks that no longer pass the checks are left out.")) return;
    notify("Checking each commit again…", "running");
    const change = await this.#change(() => post(`${this.#path}/rebase`));
    notify(describeChange(change), change.status);
  }

  /** Where the page says the same with controls, the report is one press away. */
  #foldReport(isFolded) {
    const button = byId("show-report");
    const show = (isShown) => ([button.ariaExpanded, byId("report").hidden] = [String(isShown), !isShown]);
    show(!isFolded || (!button.hidden && button.ariaExpanded === "true"));
    if (isFolded) offer("show-report", () => show(byId("report").hidden));
    else withdraw("show-report");
  }

  #offerResume({ tool, status, stopped }) {
    // A campaign's arenas and reviews, whose ids have a dash, are resumed with it.
    const canResume = tool !== "run" && !this.#runId.includes("-") && (status === "cancelled" || stopped);
    if (!canResume) return withdraw("resume");
    offer("resume", async () => {
      await post(`${this.#path}/resume`);
      this.#shown = null;
      withdraw(...RESULT_PARTS);
      notify("");
    });
  }

  /** After an apply or an undo, which the run's own result then shows too. */
  async #showOutcome({ status, message, notes, conflicts }) {
    const { signal } = this.#closing;
    if (signal.aborted) return;
    const parts = [message, ...notes, conflicts.length && `Conflicts: ${conflicts.join(", ")}`].filter(Boolean).map(withoutFlags);
    const force = async () => this.#showOutcome(await post(`${this.#path}/undo`, { force: true }));
    const canForce = parts.some(({ controls }) => controls.includes("force"));
    const state = status === "ok" && notes.length ? "noted" : status;
    notify(parts.map(({ text }) => text).join("\n"), state, canForce ? [["Undo anyway", force]] : []);
    await this.#showResult(await getJson(this.#path, signal), signal);
  }

  #showHeader({ tool, status, cost, applied, undone }) {
    setState(byId("run-status"), status);
    const spent = cost && (cost.usd === null ? "cost unknown" : dollars(cost.usd));
    const since = applied?.length ? `applied ${applied.join(", ")}` : undone && "undone";
    setText(byId("run-facts"), dotted(TOOL_NAMES[tool], this.#runId, this.#diffRead, spent, since));
  }
}

function controlsNamedIn({ message, notes }) {
  return [message, ...notes].flatMap((text) => withoutFlags(text).controls);
}
