// The project's runs, newest first, whoever started them.

import { getJson } from "./api.js";
import { TOOL_NAMES, byId, dollars, dotted, element, moment, setState, setText } from "./dom.js";

const PAGE = 50;
const MOST = 1000;

export class RunList {
  #limit = PAGE;
  #entries = new Map();
  /** Kept from one drawing to the next, so that focus and a click under way survive it. */
  #rows = new Map();
  #selected = null;

  constructor() {
    byId("older").onclick = () => {
      this.#limit = Math.min(MOST, this.#limit + PAGE);
      this.refresh().catch(() => {}); // The next regular refresh tries again, and names the cause.
    };
  }

  entry(runId) {
    return this.#entries.get(runId);
  }

  select(runId) {
    this.#selected = runId;
    for (const [id, row] of this.#rows) row.firstChild.ariaCurrent = String(id === runId);
  }

  async refresh() {
    const { project, runs, more } = await getJson(`/v1/runs?limit=${this.#limit}`);
    const name = project.split("/").pop();
    document.title = `Moot · ${name}`;
    setText(byId("project"), name);
    byId("project").title = project;
    byId("no-runs").hidden = runs.length > 0;
    byId("older").hidden = !more || this.#limit === MOST;

    this.#entries = new Map(runs.map((run) => [run.runId, run]));
    for (const [id, row] of this.#rows) {
      if (!this.#entries.has(id) && this.#rows.delete(id)) row.remove();
    }
    const list = byId("runs");
    runs.forEach((run, index) => {
      const row = this.#row(run);
      if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
    });
    this.select(this.#selected);
  }

  #row({ runId, title, tool, status, createdAt, costUsd }) {
    if (!this.#rows.has(runId)) {
      const link = element("a", "", element("span", "title", title), element("span"), element("span", "quiet"));
      [link.href, link.title] = [`#run=${runId}`, title];
      this.#rows.set(runId, element("li", "", link));
    }
    const [, state, facts] = this.#rows.get(runId).firstChild.children;
    setState(state, status);
    setText(facts, dotted(TOOL_NAMES[tool], moment(createdAt), costUsd && dollars(costUsd)));
    return this.#rows.get(runId);
  }
}
