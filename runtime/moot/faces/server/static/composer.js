// The prompt, its context and its options, and sending them.
import { getJson, post } from "./api.js";
import { byId, kept, setText } from "./dom.js";
import { drawMembers, fromRequest, parse, readDraft, toRequest, writeDraft } from "./draft.js";
import { AddedFiles } from "./files.js";
import { Modes } from "./modes.js";

// After a slash command, these are meant as options. Any other text may begin with a dash.
const OPTION = /^\s*(?:-m|--(?:diff|member|mode|kind|file|context|debate|verify))(?:[=\s]|$)/;
const SENDS_KEPT = 10;
const PLACEHOLDERS = {
  agent: "Ask one agent, or begin with /council, /arena or /campaign",
  council: "What should the council judge?",
  arena: "What should the contestants achieve?",
};
const draft = byId("draft");
const context = byId("context");

export class Composer {
  modes = new Modes((byUser) => (byUser ? this.#focus() : this.#drawMembers()));
  /** What was sent, by run, so that a refusal or a failure loses nothing. */
  #sent = new Map(kept.get("sent"));
  /** A request that got no answer may have arrived, so sending it again uses the same key, also after a reload. */
  #unanswered = kept.get("unanswered");
  #files = new AddedFiles();
  /** Settles when every file that was added so far is in the context. */
  #attaching = Promise.resolve();
  #onStarted;

  constructor(onStarted) {
    this.#onStarted = onStarted;
    writeDraft(kept.get("draft") ?? {});
    byId("composer").onsubmit = async (event) => {
      event.preventDefault();
      await this.#attaching;
      if (!byId("send").disabled) this.#submit();
    };
    draft.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      byId("composer").requestSubmit();
    };
    byId("composer").oninput = ({ target }) => ["checkbox", "file"].includes(target.type) || this.#draw();
    byId("member-list").onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // The browser would submit the form.
      event.target.click();
    };
    byId("diff").onchange = ({ target }) => target.value === "branch" && this.#offerBranches();
    byId("show-context").onclick = () => this.#showContext(!isOpen("show-context"));
    byId("show-members").onclick = ({ target }) => {
      target.ariaExpanded = String(!isOpen("show-members"));
      this.#draw();
    };
    byId("attach").onclick = () => byId("files").click();
    byId("files").onchange = ({ target }) => this.#attach([...target.files]).then(() => (target.value = ""));
    context.ondrop = (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.#attach([...event.dataTransfer.files]);
    };
    this.#draw();
  }

  /** The run has passed preflight and approval. If its draft was given back, that must not be sent again. */
  noteStarted(runId) {
    const sent = this.#sent.get(runId);
    if (!sent) return;
    this.modes.noteSent(sent.mode);
    if (kept.get("draftOf") !== runId) return;
    kept.set("draftOf", null);
    if (draft.value === sent.draft.draft && context.value === sent.draft.context) {
      [draft.value, context.value] = ["", ""];
      this.#draw();
    }
  }

  /** Only the run that was just sent gives its draft back unasked, and only while it stays open. */
  noteOpened(runId) {
    if (kept.get("awaited") !== runId) kept.set("awaited", null);
  }

  /** Put back what the awaited run was sent, unless something else has been typed since. */
  restore(runId) {
    if (kept.get("awaited") !== runId || draft.value || context.value) return;
    this.#putBack(runId, this.#sent.get(runId));
  }

  /** The run has its result, so a reload must not bring its draft back again. */
  noteEnded() {
    kept.set("awaited", null);
  }

  /** The controls that can fix this run, by name. `request` is the server's copy, so they work in any tab. */
  remediesFor(runId, request) {
    if (!request) return {};
    const sent = this.#sent.get(runId) ?? fromRequest(request);
    const edit = (label, then) => {
      const action = () => {
        if (!draft.value && !context.value) this.#putBack(runId, sent);
        return then();
      };
      return sent && [label, action];
    };
    const resend = (label, options) => [label, () => this.#send({ ...request, ...options }, sent)];
    const { tool, base, includeUncommitted, sandbox } = request;
    return {
      edit: edit("Edit the prompt", () => draft.focus()),
      context: edit("Edit the context", () => this.#showContext(true)),
      members: edit("Choose members", () => this.#showMembers()),
      branch: edit("Choose a branch to compare with", () => this.#chooseBranch()),
      attempts: resend("Send again with two attempts per model", { attempts: 2 }),
      adaptive: resend("Send again as an adaptive arena", { adaptive: true }),
      requireFix: resend("Send again as a fix for those checks", { requireFix: true }),
      head: resend("Start from the last commit", { base: "HEAD" }),
      uncommitted: tool !== "campaign" && resend("Start from my uncommitted changes", { includeUncommitted: true }),
      check: ["Run the checks on the base", () => this.#send({ tool: "check", base, includeUncommitted, sandbox })],
    };
  }

  #putBack(runId, sent) {
    if (!sent) return;
    writeDraft(sent.draft);
    kept.set("draftOf", runId);
    if (!parse(draft.value).command) this.modes.arm(sent.mode, { byUser: false });
    this.#draw();
  }

  #showMembers() {
    byId("show-members").ariaExpanded = "true";
    this.#draw();
    byId("member-list").querySelector("input")?.focus();
  }

  async #chooseBranch() {
    byId("diff").value = "branch";
    this.#draw();
    byId("diff-base").focus();
    await this.#offerBranches();
  }

  /** Without the list, a branch can still be typed. */
  async #offerBranches() {
    const branches = await getJson("/v1/branches").catch(() => ({ names: [] }));
    byId("branches").replaceChildren(...branches.names.map((name) => new Option(name)));
    byId("diff-base").value ||= branches.default ?? "";
    kept.set("draft", readDraft());
  }

  async #submit() {
    const { command, mode, text } = this.#read();
    if (command === "work-mode" || command === "new") {
      if (text.trim()) return complain(`/${command} takes no arguments.`);
      draft.value = "";
      this.#draw();
      return command === "new" ? byId("new").click() : this.modes.pick();
    }
    if (!mode) return complain(`There is no /${command} here. Use /council, /arena, /campaign, /work-mode or /new.`);
    if (!text.trim()) return complain(command ? `Say what the ${command} is to work on.` : "");
    if (command && OPTION.test(text)) return complain("Options are the controls below, and not flags.");
    if (!byId("diff-base").hidden && !byId("diff-base").value.trim()) {
      byId("diff-base").focus();
      return complain("Name the branch to compare with.");
    }
    if (!command && this.modes.armed.blocked) return complain("Not sent. Your draft is kept.");
    if (this.#excess()) return complain(`Not sent. ${this.#excess()}`);
    return this.#send(toRequest(mode, text, readDraft()), { mode, draft: readDraft() });
  }

  #read() {
    const { command, text } = parse(draft.value);
    if (!command) return { command, mode: this.modes.armed.mode, text };
    return { command, mode: ["council", "arena", "campaign"].includes(command) ? command : null, text };
  }

  /** `sent` is the mode and the draft that the request was made from, if there are any. */
  async #send(request, sent = null) {
    const body = JSON.stringify(request);
    if (this.#unanswered?.body !== body) {
      this.#unanswered = { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
      kept.set("unanswered", this.#unanswered);
    }
    byId("send").disabled = true;
    try {
      const { runId } = await post("/v1/runs", request, { "Idempotency-Key": this.#unanswered.key });
      this.#unanswered = null;
      kept.set("unanswered", null);
      if (sent) this.#remember(runId, sent);
      byId("show-members").ariaExpanded = "false";
      this.#showContext(false);
      await this.#onStarted(runId);
    } catch (error) {
      return complain(`${error.message} Your draft is kept.`);
    } finally {
      byId("send").disabled = false;
    }
  }

  #remember(runId, sent) {
    kept.set("awaited", runId);
    this.#sent = new Map([...this.#sent, [runId, sent]].slice(-SENDS_KEPT));
    kept.set("sent", [...this.#sent]);
    kept.set("draftOf", null);
    if (draft.value === sent.draft.draft) draft.value = "";
    if (context.value === sent.draft.context) context.value = "";
  }

  #attach(files) {
    this.#attaching = this.#attaching.then(async () => {
      const failed = (error) => [`The files were not added. ${error.message}`];
      const remarks = await this.#files.addTo(context, files, this.modes.mostContext).catch(failed);
      this.#draw();
      complain(remarks.join(" "));
    });
    return this.#attaching;
  }

  #excess() {
    const [size, most] = [context.value.length, this.modes.mostContext];
    return size > most ? `The context has ${size.toLocaleString()} characters, and may have ${most.toLocaleString()}.` : "";
  }

  #showContext(shown) {
    byId("show-context").ariaExpanded = String(shown);
    this.#draw();
    (shown ? context : draft).focus({ preventScroll: !shown });
  }

  #focus() {
    this.#draw();
    draft.focus({ preventScroll: true });
  }

  #drawMembers() {
    drawMembers(this.modes.members, () => this.#draw());
  }

  #draw() {
    const mode = this.#read().mode ?? this.modes.armed.mode;
    for (const control of document.querySelectorAll("[data-for]")) {
      control.hidden = !control.dataset.for.split(" ").includes(mode);
    }
    byId("evidence").hidden = !isOpen("show-context");
    byId("member-list").hidden = byId("show-members").hidden || !isOpen("show-members");
    byId("diff-base").hidden = byId("diff").hidden || byId("diff").value !== "branch";
    const size = context.value.length;
    setText(byId("show-context"), size ? `Context · ${size.toLocaleString()} characters` : "Add context");
    draft.placeholder = PLACEHOLDERS[mode] ?? "";
    this.#drawMembers();
    kept.set("draft", readDraft());
    complain(this.#excess());
  }
}

const isOpen = (id) => byId(id).ariaExpanded === "true";

function complain(problem) {
  setText(byId("problem"), problem);
}
