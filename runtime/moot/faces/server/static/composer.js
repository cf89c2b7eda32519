// The prompt, its context and its options, and what they become when they are sent.

import { post } from "./api.js";
import { byId, setText } from "./dom.js";
import { Modes } from "./modes.js";

// A path such as /etc/hosts is not one.
const SLASH_COMMAND = /^\s*\/([A-Za-z][\w-]*)(?:\s+|$)/;
const FLAG = /^\s*--?[a-z]/;
const MOST_FILE_BYTES = 1024 * 1024;
const PLACEHOLDERS = {
  agent: "Ask one agent, or begin with /council or /arena",
  council: "What should the council judge?",
  arena: "What should the contestants achieve?",
};

const draft = byId("draft");
const context = byId("context");

export class Composer {
  modes = new Modes(() => this.#focus());
  /** What was sent, by run, so that a refusal loses nothing. */
  #sent = new Map();
  /** A request that got no answer may have arrived, so sending it again uses the same key. */
  #unanswered = null;
  #onStarted;

  constructor(onStarted) {
    this.#onStarted = onStarted;
    byId("composer").onsubmit = (event) => {
      event.preventDefault();
      if (!byId("send").disabled) this.#submit();
    };
    draft.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      byId("composer").requestSubmit();
    };
    draft.oninput = context.oninput = () => this.#draw();
    byId("show-context").onclick = () => this.#showContext(byId("show-context").ariaExpanded !== "true");
    byId("attach").onclick = () => byId("files").click();
    byId("files").onchange = ({ target }) => this.#attach([...target.files]).then(() => (target.value = ""));
    context.ondrop = (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.#attach([...event.dataTransfer.files]);
    };
    this.#draw();
  }

  remembers(runId) {
    return this.#sent.has(runId);
  }

  async sendAgain(runId) {
    await this.#send(this.#sent.get(runId));
  }

  /** The run has passed preflight and approval, so its send has succeeded. */
  noteStarted(runId) {
    if (this.#sent.has(runId)) this.modes.noteSent(this.#sent.get(runId).mode);
  }

  /** Put back what a refused run was sent, unless something else has been typed since. */
  restore(runId) {
    const sent = this.#sent.get(runId);
    if (!sent || sent.restored || draft.value || context.value) return;
    [draft.value, context.value, sent.restored] = [sent.draft, sent.context, true];
    this.#draw();
  }

  #read() {
    const match = SLASH_COMMAND.exec(draft.value);
    if (!match) return { command: null, mode: this.modes.armed.mode, text: draft.value };
    const command = match[1].toLowerCase();
    const mode = ["council", "arena"].includes(command) ? command : null;
    return { command, mode, text: draft.value.slice(match[0].length) };
  }

  async #submit() {
    const { command, mode, text } = this.#read();
    if (command === "work-mode" || command === "new") {
      if (text.trim()) return complain(`/${command} takes no arguments.`);
      draft.value = "";
      this.#draw();
      return command === "new" ? byId("new").click() : this.modes.pick();
    }
    if (!mode) return complain(`There is no /${command} here. Use /council, /arena, /work-mode or /new.`);
    if (!text.trim()) return complain(command ? `Say what the ${command} is to work on.` : "");
    if (mode !== "agent" && FLAG.test(text)) return complain("Options are the controls below, and not flags.");
    if (!command && this.modes.armed.blocked) return complain("Not sent. Your draft is kept.");
    const body = request(mode, text);
    await this.#send({ mode, request: body, draft: draft.value, context: body.context ?? "" });
  }

  async #send(sent) {
    const body = JSON.stringify(sent.request);
    if (this.#unanswered?.body !== body) {
      this.#unanswered = { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    byId("send").disabled = true;
    try {
      const { runId } = await post("/v1/runs", sent.request, { "Idempotency-Key": this.#unanswered.key });
      this.#unanswered = null;
      this.#sent.set(runId, { ...sent, restored: false });
      if (draft.value === sent.draft) draft.value = "";
      if (context.value === sent.context) context.value = "";
      this.#showContext(false);
      this.#onStarted(runId);
    } catch (error) {
      complain(`${error.message} Your draft is kept.`);
    } finally {
      byId("send").disabled = false;
    }
  }

  async #attach(files) {
    const problems = [];
    for (const file of files) {
      try {
        const section = `=== file: ${file.name} ===\n${numbered(await readText(file))}`;
        context.value += context.value ? `\n${section}` : section;
      } catch (error) {
        problems.push(`${file.name} was left out: ${error.message}`);
      }
    }
    this.#draw();
    complain(problems.join(" "));
  }

  #showContext(shown) {
    byId("show-context").ariaExpanded = String(shown);
    this.#draw();
    (shown ? context : draft).focus();
  }

  #focus() {
    this.#draw();
    draft.focus();
  }

  #draw() {
    const mode = this.#read().mode ?? this.modes.armed.mode;
    const toggle = byId("show-context");
    for (const control of document.querySelectorAll("[data-for]")) {
      control.hidden = !control.dataset.for.split(" ").includes(mode);
    }
    byId("evidence").hidden = toggle.hidden || toggle.ariaExpanded !== "true";
    const size = context.value.length;
    setText(toggle, size ? `Context · ${size.toLocaleString()} characters` : "Add context");
    draft.placeholder = PLACEHOLDERS[mode];
    complain("");
  }
}

function request(mode, text) {
  if (mode === "agent") return { tool: "run", text, specialist: byId("specialist").value || null };
  const ensemble = { tool: mode, context: context.value };
  if (mode === "council") return { ...ensemble, question: text, kind: byId("kind").value };
  return { ...ensemble, task: text, mode: byId("arena-mode").value };
}

async function readText(file) {
  if (file.size > MOST_FILE_BYTES) throw new Error("it is larger than 1 MiB.");
  const text = await file.text();
  if (text.includes("\0")) throw new Error("it is not UTF-8 text.");
  return text;
}

/** As `--file` gives it, so that findings can name their lines. */
function numbered(text) {
  return text.replace(/\r?\n$/, "").split(/\r?\n/).map((line, index) => `${index + 1}| ${line}\n`).join("");
}

function complain(problem) {
  setText(byId("problem"), problem);
}
