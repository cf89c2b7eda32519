// A run as it goes: a row a member, its notes, and an agent's words.

import { byId, dollars, dotted, duration, element, setState, setText } from "./dom.js";
import { inPageWords } from "./remedies.js";

const WORKING = ["running", "verifying"];
const CHECKS = ["verify", "cross-tests"];
const UNFINISHED = [...WORKING, "waiting", "retrying"];
// In a split council, a row for each part takes the place of the member's own.
const IN_PART = /^(.+) \(part \d+\)$/;

export class Board {
  #rows = new Map();
  /** When the run began, by this browser's clock. Events give their times from then. */
  #began = Infinity;
  /** The models that may speak as the single agent. Contestants and helpers all speak at once. */
  #agents = [];
  #speaking = false;

  constructor() {
    this.#clear();
  }

  update(event) {
    if (event.type === "run_started") {
      this.#clear();
      this.#began = event.time ? Date.parse(event.time) - event.atMs : Infinity;
      // Only one of an agent's models is likely to work, so the others are not shown as waiting.
      if (event.tool === "run") this.#agents = event.members;
      else if (event.tool !== "campaign") event.members.forEach((member) => this.#row(member));
    }
    this.#began = Math.min(this.#began, Date.now() - event.atMs);
    if (event.type === "member_changed") this.#change(event);
    if (event.type === "task_changed") this.#changeTask(event);
    if (event.type === "tool_used") this.#row(event.member).detail = `${event.tool}: ${event.summary}`;
    if (this.#agents.includes(event.member)) this.#listen(event);
    if (event.type === "noted") byId("notes").append(element("li", "", inPageWords(event.text)));
  }

  draw() {
    byId("members").hidden = this.#rows.size === 0;
    for (const { cells, phase, state, detail, startedMs, endedMs, timeoutMs } of this.#rows.values()) {
      const elapsed = startedMs === null ? "" : duration((endedMs ?? Date.now() - this.#began) - startedMs);
      const deadline = elapsed && timeoutMs && endedMs === null ? ` of ${duration(timeoutMs)}` : "";
      setText(cells[1], phase);
      setState(cells[2].firstChild, state);
      setText(cells[3], elapsed + deadline);
      setText(cells[4], detail);
      cells[4].title = detail;
    }
  }

  #clear() {
    this.#rows.clear();
    for (const part of [byId("members").tBodies[0], byId("notes"), byId("streamed")]) part.replaceChildren();
    byId("members").hidden = byId("progress").hidden = true;
    setText(byId("members").tHead.rows[0].cells[0], "Member");
  }

  #changeTask({ number, title, state, detail, questions, done, total, cost, atMs }) {
    const row = this.#row(`${number}. ${title}`, "span");
    if (state === "running") row.startedMs ??= atMs;
    Object.assign(row, { state, detail: questions.join(" ") || inPageWords(detail ?? ""), endedMs: state === "running" ? null : atMs });
    const [bar, words] = byId("progress").children;
    Object.assign(bar, { max: total, value: done });
    const spent = cost.usd === null ? "cost unknown" : dollars(cost.usd);
    setText(words, dotted(`${done} of ${total} tasks done`, spent, duration(atMs)));
    setText(byId("members").tHead.rows[0].cells[0], "Task");
    byId("progress").hidden = false;
  }

  /** Whatever else an agent does ends its reply. */
  #listen({ type, text }) {
    const speaks = type === "text_streamed";
    if (speaks || this.#speaking) byId("streamed").append(speaks ? text : "\n\n");
    this.#speaking = speaks;
  }

  #change({ member, phase, round, state, detail, timeoutMs, atMs }) {
    const whole = IN_PART.exec(member)?.[1];
    this.#rows.get(whole)?.cells[0].parentNode.remove();
    this.#rows.delete(whole);
    const row = this.#row(member);
    const name = round ? `${phase} ${round}` : phase;
    if (name !== row.phase) Object.assign(row, { phase: name, startedMs: null, timeoutMs: null });
    if (WORKING.includes(state)) row.startedMs ??= atMs;
    row.endedMs = UNFINISHED.includes(state) ? null : atMs;
    // A check that has ended may have failed, so "ok" would mislead.
    if (state === "ok" && CHECKS.includes(phase)) state = "checked";
    Object.assign(row, { state, detail: detail ?? "", timeoutMs: timeoutMs ?? row.timeoutMs });
  }

  #row(member, tag = "code") {
    if (!this.#rows.has(member)) {
      const name = element("td", "", element(tag, "", member));
      const state = element("td", "", element("span"));
      const cells = [name, element("td"), state, element("td"), element("td", "quiet")];
      byId("members").tBodies[0].append(element("tr", "", ...cells));
      this.#rows.set(member, { cells, phase: "", state: "waiting", detail: "", startedMs: null });
    }
    return this.#rows.get(member);
  }
}
