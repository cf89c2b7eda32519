// The run that is open: live until it has a result, and then its report.
import { getJson, getText, post, readEvents } from "./api.js";
import { Board } from "./board.js";
import { TOOL_NAMES, byId, dollars, dotted, setState, setText } from "./dom.js";
import { saveReport, showReport } from "./report.js";
import { askApproval, notify, offer, offerApply, offerUndo, withdraw } from "./run-actions.js";

const PENDING = ["queued", "running", "interrupted"];
const RETRY_MS = 1000;
const TICK_MS = 500;

/** Made anew for each run that is opened. All that it shows comes from the server. */
export class RunView {
  #closing = new AbortController();
  #board = new Board();
  #lastEvent = 0;
  #hasPrompt = false;
  /** The refusal whose plan is on screen, by when it was made. */
  #askedAt = null;
  #runId;
  #path;
  #list;
  #composer;

  constructor(runId, list, composer) {
    [this.#runId, this.#path, this.#list, this.#composer] = [runId, `/v1/runs/${runId}`, list, composer];
    withdraw("cancel", "apply", "undo", "save", "question", "live", "report", "asked");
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
        if (await this.#step(signal)) break;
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

  /** Whether the run's result is now shown. */
  async #step(signal) {
    if (!this.#hasPrompt) this.#showPrompt(await getJson(`${this.#path}/prompt`, signal));
    let state = await getJson(this.#path, signal);
    if (state.status === "queued" || state.status === "running") {
      await this.#watch(state, signal);
      state = await getJson(this.#path, signal);
    }
    if (state.status === "interrupted") this.#showInterrupted(state);
    if (PENDING.includes(state.status)) return false;
    // It may be approved here or in another tab, so it is followed further.
    if (state.status === "approval_required" && state.plan && !state.timeline.length) {
      await this.#showApproval(state);
      return false;
    }
    await this.#showResult(state, signal);
    return true;
  }

  async #showApproval(result) {
    if (this.#askedAt === result.startedAt) return;
    this.#askedAt = result.startedAt;
    this.#composer.restore(this.#runId);
    withdraw("live", "cancel");
    this.#showHeader(result);
    notify(result.notes.join(" "), "interrupted");
    askApproval(result);
    await this.#list.refresh();
  }

  #showPrompt({ text, context }) {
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
    // Events do not say when a run began, and one that did not wait for a turn began when it was made.
    const createdAt = pending.status === "running" && this.#list.entry(this.#runId)?.createdAt;
    for await (const batch of readEvents(this.#runId, this.#lastEvent, signal)) {
      for (const { id, event } of batch) {
        const isFirstStart = createdAt && !this.#board.hasStarted;
        this.#board.update(event, isFirstStart ? Date.parse(createdAt) : undefined);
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
    notify(state.plan ? "The server was restarted, and this run now needs approval." : state.message, state.status);
    if (byId("cancel").hidden) offer("cancel", () => post(`${this.#path}/cancel`));
    if (state.plan && byId("question").hidden) askApproval(state);
  }

  async #showResult(result, signal) {
    const html = await getText(`${this.#path}/report?format=html`, signal);
    if (result.status === "ok" || result.status === "cancelled") this.#composer.noteStarted(this.#runId);
    else this.#composer.restore(this.#runId);
    if (byId("run-notice").dataset.state === "interrupted") notify("");
    withdraw("question");
    await showReport(html, signal);
    withdraw("live", "cancel");
    this.#showHeader(result);
    offer("save", () => saveReport(html, `moot-${this.#runId}.html`));
    if (result.mode === "implement") offerApply(result, (outcome) => this.#showOutcome(outcome));
    if (result.tool === "run") offerUndo(result, (outcome) => this.#showOutcome(outcome));
    await this.#list.refresh();
  }

  /** After an apply or an undo, which the run's own result then shows too. */
  async #showOutcome({ status, message, conflicts }) {
    const { signal } = this.#closing;
    if (signal.aborted) return;
    notify(conflicts.length ? `${message} Conflicts: ${conflicts.join(", ")}` : message, status);
    await this.#showResult(await getJson(this.#path, signal), signal);
  }

  #showHeader({ tool, status, cost, applied, undone }) {
    setState(byId("run-status"), status);
    const spent = cost && (cost.usd === null ? "cost unknown" : dollars(cost.usd));
    const since = applied?.length ? `applied ${applied.join(", ")}` : undone && "undone";
    setText(byId("run-facts"), dotted(TOOL_NAMES[tool], this.#runId, spent, since));
  }
}
