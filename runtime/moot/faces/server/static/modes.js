// The work modes. What is available, and all the words for it, come from the server.

import { getJson } from "./api.js";
import { byId, dotted, element, kept, setText } from "./dom.js";

const CHECKING = { firstHint: "Checking which models are connected…" };

export class Modes {
  #described = { modes: [] };
  #armed = kept.get("mode") ?? "agent";
  #sentIn = new Set();
  #onChange;

  /** `onChange` is told whether it was the user who made the change. */
  constructor(onChange) {
    this.#onChange = onChange;
    byId("chip").onclick = () => this.arm("agent");
    byId("pick").onclick = () => this.pick();
  }

  get armed() {
    return this.#described.modes.find(({ mode }) => mode === this.#armed) ?? { ...CHECKING, mode: this.#armed };
  }

  get members() {
    return this.#described.members ?? [];
  }

  get mostContext() {
    return this.#described.maxContextChars ?? Infinity;
  }

  arm(mode, { byUser = true } = {}) {
    this.#armed = mode;
    kept.set("mode", mode);
    byId("picker").close();
    this.#draw();
    this.#onChange(byUser);
  }

  pick() {
    byId("picker").showModal();
    byId("picker").querySelector("[aria-pressed=true]")?.focus();
  }

  noteSent(mode) {
    this.#sentIn.add(mode);
    this.#draw();
  }

  async refresh() {
    const described = await getJson("/v1/modes");
    if (JSON.stringify(described) === JSON.stringify(this.#described)) return;
    this.#described = described;
    this.#draw();
    this.#onChange(false);
  }

  #draw() {
    const { mode, chip, blocked, firstHint } = this.armed;
    byId("chip").hidden = !chip;
    byId("chip").textContent = chip?.text ?? "";
    byId("chip").classList.toggle("hollow", Boolean(chip?.hollow));
    setText(byId("hint"), blocked ?? (this.#sentIn.has(mode) ? null : firstHint) ?? "");
    byId("hint").classList.toggle("blocked", Boolean(blocked));
    for (const id of ["welcome-modes", "picker-modes"]) {
      byId(id).replaceChildren(...this.#described.modes.map((entry) => this.#row(entry)));
    }
    setText(byId("posture"), describePosture(this.#described));
  }

  #row({ mode, label, meaning, cost, selectable, available, reason, remedy }) {
    const row = element("button", "", element("strong", "", label), element("span", "", meaning));
    row.append(element("span", "quiet", cost));
    if (!available) row.append(element("span", "obstacle", `Unavailable: ${reason} · ${remedy}`));
    row.disabled = !selectable;
    row.ariaPressed = String(mode === this.#armed);
    row.onclick = () => this.arm(mode);
    return row;
  }
}

function describePosture({ posture, untrusted }) {
  if (!posture) return "";
  return dotted(
    `sandbox: ${posture.sandbox}`,
    posture.network ? "network on" : "network off",
    posture.autonomous ? "autonomous" : "not autonomous, so this page's agent cannot edit or run anything",
    posture.localOnly && "local only",
    untrusted && `${untrusted} is not trusted: read it, then start moot serve with --trust-project`,
  );
}
