// The run that is open: live until it has a result, and then its report.

import { getJson, getText, post, readEvents } from "./api.js";
import { Board } from "./board.js";
import { TOOL_NAMES, byId, dollars, dotted, element, setState, setText } from "./dom.js";
import { saveReport, showReport } from "./report.js";

const PENDING = ["queued", "running", "interrupted"];
const RETRY_MS = 1000;
const TICK_MS = 500;

/** Made anew for each run that is opened. */
export class RunView {
  #closing = new AbortController();
  #board = new Board();
  #lastEvent = 0;
  #runId;
  #path;
  #list;
  #composer;

  constructor(runId, list, composer) {
    [this.#runId, this.#path, this.#list, this.#composer] = [runId, `/v1/runs/${runId}`, list, composer];
    for (const id of ["cancel", "apply", "save", "question", "live", "report"]) byId(id).hidden = true;
    byId("run-status").className = "";
    for (const id of ["run-status", "run-facts"]) setText(byId(id), "");
    setText(byId("run-title"), list.entry(runId)?.title ?? `Run ${runId}`);
    notify("");
    this.#follow();
  }

  close() {
    this.#closing.abort();
  }

  async #follow() {
    const { signal } = this.#closing;
    const ticking = setInterval(() => signal.aborted || this.#board.draw(), TICK_MS);
    while (!signal.aborted) {
      try {
        if (await this.#step(signal)) break;
      } catch (error) {
        // A server that is away may come back, and go on with the run.
        if (!signal.aborted && error.code !== "unreachable") {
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
    let state = await getJson(this.#path, signal);
    if (PENDING.includes(state.status)) {
      await this.#watch(state, signal);
      state = await getJson(this.#path, signal);
    }
    if (PENDING.includes(state.status)) return false;
    await this.#showResult(state, signal);
    return true;
  }

  async #watch(pending, signal) {
    this.#showHeader(pending);
    setText(byId("waiting"), pending.status === "running" ? "" : pending.message);
    byId("live").hidden = false;
    this.#offer("cancel", () => post(`${this.#path}/cancel`));
    // Events do not say when a run began, and one that did not wait for a turn began when it was made.
    const createdAt = pending.status === "running" && this.#list.entry(this.#runId)?.createdAt;
    for await (const batch of readEvents(this.#runId, this.#lastEvent, signal)) {
      for (const { id, event } of batch) {
        const isFirstStart = createdAt && !this.#board.hasStarted;
        this.#board.update(event, isFirstStart ? Date.parse(createdAt) : undefined);
        this.#lastEvent = id;
        if (event.type === "run_started" && pending.status !== "interrupted") {
          this.#composer.noteStarted(this.#runId);
          this.#showHeader({ ...pending, status: "running" });
          setText(byId("waiting"), "");
        }
      }
      this.#board.draw();
    }
  }

  async #showResult(result, signal) {
    const html = await getText(`${this.#path}/report?format=html`, signal);
    if (result.status === "approval_required" && result.plan) this.#askApproval(result.plan);
    else await showReport(html, signal);
    byId("live").hidden = byId("cancel").hidden = true;
    this.#showHeader(result);
    this.#offer("save", () => saveReport(html, `moot-${this.#runId}.html`));
    if (result.mode === "implement" && result.winner) this.#offer("apply", () => this.#confirmApply(result));
    if (result.status !== "ok" && result.cost.calls === 0) this.#composer.restore(this.#runId);
    else this.#composer.noteStarted(this.#runId);
    await this.#list.refresh();
  }

  #showHeader({ tool, status, cost, question, task }) {
    const title = this.#list.entry(this.#runId)?.title ?? question ?? task;
    if (title) setText(byId("run-title"), title);
    setState(byId("run-status"), status);
    const spent = cost && (cost.usd === null ? "cost unknown" : dollars(cost.usd));
    setText(byId("run-facts"), dotted(TOOL_NAMES[tool], this.#runId, spent));
  }

  #askApproval({ members, standby, hosts, commands, isolation, estimatedUsd }) {
    const facts = Object.entries({
      Members: members.join(", "),
      "On standby": standby.join(", "),
      "Text goes to": hosts.join(", "),
      Runs: commands.join("\n"),
      Isolation: isolation,
      "Estimated cost": estimatedUsd === null ? "unknown" : `at most ${dollars(estimatedUsd)}`,
    }).filter(([, value]) => value);
    const terms = facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
    byId("plan").replaceChildren(...terms);
    const canResend = this.#composer.remembers(this.#runId);
    setText(byId("approve"), canResend ? "Approve and send" : "Approve");
    byId("question").hidden = false;
    this.#offer("approve", async () => {
      await post(`${this.#path}/approve`);
      if (canResend) await this.#composer.sendAgain(this.#runId);
      else notify("Approved. The request can now be sent again.", "ok");
    });
  }

  #confirmApply({ winner }) {
    const dialog = byId("confirm");
    setText(byId("confirm-text"), `The patch of ${winner} is staged in the project, and not committed.`);
    byId("confirm-no").onclick = () => dialog.close();
    this.#offer("confirm-yes", async () => {
      dialog.close();
      const { status, message, conflicts } = await post(`${this.#path}/apply`);
      if (this.#closing.signal.aborted) return;
      notify(conflicts.length ? `${message} Conflicts: ${conflicts.join(", ")}` : message, status);
      byId("apply").hidden = status === "ok";
    });
    dialog.showModal();
  }

  /** Show a button that cannot be pressed again while it acts, and says so if it fails. */
  #offer(id, action) {
    const button = Object.assign(byId(id), { hidden: false, disabled: false });
    button.onclick = async () => {
      button.disabled = true;
      try {
        await action();
      } catch (error) {
        notify(error.message, "failed");
      } finally {
        button.disabled = false;
      }
    };
  }
}

function notify(message, state = "ok") {
  Object.assign(byId("run-notice"), { textContent: message, hidden: !message }).dataset.state = state;
}
