// The morning review of a campaign: what needs an answer, what is held, and what has landed.
import { getJson, post } from "./api.js";
import { actionButton, byId, dollars, dotted, element, kept, setState, setText } from "./dom.js";
import { inPageWords } from "./remedies.js";

const GROUPS = {
  "Needs your answer": ["needs_answer"],
  "Held for your review": ["held"],
  Landed: ["landed", "already_done"],
  Failed: ["failed"],
  "Not done yet": ["blocked", "pending"],
};
const EVIDENCE = {
  fixed: "It fixes a failing check.",
  tested: "It adds a test that fails without it.",
  no_regression: "No test shows that it works.",
};
const RULINGS = { right: "found it right", wrong: "found it wrong", unsure: "is unsure" };
const DIFF_STYLES = { "diff ": "file", "@@": "hunk", "+": "added", "-": "removed" };
const MAX_LINES_AT_ONCE = 2000;

export class Review {
  #runId;
  #change;
  /** Each task's heading and place for messages, by its id. */
  #cards = new Map();
  /** A campaign may have a thousand tasks, so a diff is fetched when it comes near the screen. */
  #diffs = new IntersectionObserver((entries) => this.#loadDiffs(entries), { rootMargin: "600px" });

  /** `change` runs a request that changes the campaign, draws the new result, and returns the response. */
  constructor(runId, change) {
    [this.#runId, this.#change] = [runId, change];
  }

  draw({ message, notes, branch, tasks }) {
    this.#cards.clear();
    this.#diffs.disconnect();
    const parts = [element("p", "", inPageWords(message)), ...list("", notes.map(inPageWords), "caution")];
    if (tasks.some(({ commit }) => commit)) {
      parts.push(element("p", "quiet", "To take what has landed: ", element("code", "", `git merge ${branch}`)));
    }
    const isOld = ({ earlier, status }) => earlier && GROUPS.Landed.includes(status);
    for (const [title, statuses] of Object.entries(GROUPS)) {
      parts.push(...this.#group(title, tasks.filter((task) => statuses.includes(task.status) && !isOld(task))));
    }
    parts.push(...this.#group("Done in an earlier run", tasks.filter(isOld)));
    byId("review").replaceChildren(...parts);
    byId("review").hidden = false;
  }

  #group(title, tasks) {
    if (!tasks.length) return [];
    const cards = tasks.map((task) => this.#card(task));
    return [element("section", "group", element("h2", "", `${title} (${tasks.length})`), ...cards)];
  }

  #card(task) {
    const heading = Object.assign(element("h3", "", `${task.id}. ${task.title}`), { tabIndex: -1 });
    const outcome = Object.assign(element("p", "outcome"), { role: "status" });
    this.#cards.set(task.id, { heading, outcome });
    const state = element("span");
    setState(state, task.status);
    const header = element("header", "", heading, state, element("span", "quiet", describeSize(task)));
    if (task.runId) header.append(Object.assign(element("a", "quiet", "Open its arena"), { href: `#run=${task.runId}` }));
    const body = element("div", "beside", element("div", "", ...examination(task)));
    if (task.commit || task.bestAttempt) body.append(this.#diffOf(task));
    const card = element("article", "task", header, outcome, body, ...this.#controls(task));
    card.dataset.state = task.status;
    card.ariaLabel = heading.textContent;
    return card;
  }

  #diffOf({ id }) {
    const diff = Object.assign(element("pre", "diff", "Loading the diff…"), { tabIndex: 0, role: "region" });
    diff.ariaLabel = `Diff of task ${id}`;
    diff.dataset.task = id;
    this.#diffs.observe(diff);
    return diff;
  }

  #loadDiffs(entries) {
    for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
      this.#diffs.unobserve(target);
      this.#loadDiff(target);
    }
  }

  async #loadDiff(target) {
    try {
      const { patch } = await getJson(`/v1/runs/${this.#runId}/diff?${new URLSearchParams({ task: target.dataset.task })}`);
      target.replaceChildren();
      appendLines(target, styledLines(patch));
    } catch (error) {
      const retry = actionButton("Try again", () => this.#loadDiff(target));
      target.replaceChildren(`The diff could not be read. ${error.message} `, retry);
    }
  }

  #controls(task) {
    if (task.status === "needs_answer") return [this.#answerForm(task, "Your answer")];
    if (task.status === "landed") {
      const drop = actionButton("Drop", () => {
        const question = `Rebuild the branch without task ${task.id}? Later tasks that need it are left out too.`;
        if (confirm(question)) return this.#perform(task, "drop", "Checking the later commits without it…");
      });
      return [element("div", "task-actions", drop)];
    }
    if (task.status !== "held" && task.status !== "failed") return [];
    const feedback = element("details", "", element("summary", "", "Ask for changes"));
    feedback.append(this.#answerForm(task, "What should be different"));
    feedback.open = Boolean(feedback.querySelector("textarea").value);
    if (task.status === "failed") return [feedback];
    const accept = actionButton("Accept", () => this.#perform(task, "accept", "Running the checks on the branch…"), "primary");
    return [element("div", "task-actions", accept), feedback];
  }

  /** What is typed is kept, since the review is drawn again after every change. */
  #answerForm(task, label) {
    const name = `answer.${this.#runId}.${task.id}`;
    const box = Object.assign(element("textarea"), { rows: 2, value: kept.get(name) ?? "" });
    box.oninput = () => kept.set(name, box.value);
    const answer = async () => {
      if (!box.value.trim()) return box.focus();
      if (await this.#perform(task, "answer", "Saving…", { text: box.value })) kept.set(name, null);
    };
    return element("div", "answer", element("label", "", label, box), actionButton("Answer", answer, "primary"));
  }

  /** Returns whether it succeeded. The task may move to another group, and the focus follows it. */
  async #perform({ id }, operation, progress, body = {}) {
    this.#say(id, progress, "running");
    try {
      const request = () => post(`/v1/runs/${this.#runId}/${operation}`, { task: id, ...body });
      const change = await this.#change(request);
      this.#say(id, describeChange(change), change.status);
      this.#cards.get(id)?.heading.focus();
      return change.status === "ok";
    } catch (error) {
      this.#say(id, error.message, "failed");
      return false;
    }
  }

  #say(id, text, state) {
    const outcome = this.#cards.get(id)?.outcome;
    if (!outcome) return;
    setText(outcome, text);
    outcome.dataset.state = state;
  }
}

/** What an accept, a drop, an answer or a rebase did. */
export function describeChange({ message, notes, lost }) {
  const losses = lost.map((task) => `Task ${task.id} was left out: ${task.reason}.`);
  return [message, ...losses, ...notes].map(inPageWords).join("\n");
}

function describeSize({ size, cost, winner }) {
  const files = size && `${size.files} file${size.files === 1 ? "" : "s"}, +${size.addedLines} −${size.removedLines}`;
  return dotted(files, winner, cost.usd && dollars(cost.usd));
}

function examination(task) {
  if (task.status === "needs_answer") return task.questions.map((question) => element("p", "question", question));
  const found = task.examination;
  const parts = [task.summary, task.status === "landed" ? "" : inPageWords(task.reason)].filter(Boolean).map((text) => element("p", "", text));
  const why = found && task.status !== "landed" && task.reason.includes(found.reason) ? "" : found?.reason;
  if (found) parts.push(element("p", "", element("strong", "", `The examiner ${RULINGS[found.ruling]}. `), why));
  else if (task.status === "landed" || task.status === "held") parts.push(element("p", "caution", "It was not examined."));
  const requirements = (met) => found?.requirements.filter((each) => each.met === met).map(({ text }) => text);
  const checks = task.passedChecks.map((command) => `It passes ${command}`);
  const fixed = task.fixedTests.map((test) => `It fixes ${test}`);
  return [
    ...parts,
    ...list("Requirements not met", requirements(false), "caution"),
    ...list("Faults that remain", found?.faults, "caution"),
    ...list("Its author warns", task.warnings, "caution"),
    ...list("A contestant asked", task.questions, "caution"),
    ...list("New packages", task.newPackages, "caution"),
    ...list("Choices made for you", found?.openChoices),
    ...list("Requirements met", requirements(true)),
    ...list("Evidence", task.evidence ? [EVIDENCE[task.evidence], ...fixed, ...checks] : []),
    ...list("Notes", task.notes.map(inPageWords)),
  ];
}

function list(title, items, className = "") {
  if (!items?.length) return [];
  const bullets = element("ul", className, ...items.map((item) => element("li", "", item)));
  return title ? [element("h4", "", title), bullets] : [bullets];
}

/** Within a hunk, `---` is a removed line and not a header. */
function styledLines(patch) {
  let isInHeader = false;
  return patch.replace(/\n$/, "").split("\n").map((text) => {
    let style = Object.entries(DIFF_STYLES).find(([start]) => text.startsWith(start))?.[1] ?? "";
    if (isInHeader && style !== "file" && style !== "hunk") style = "header";
    isInHeader = style === "file" || style === "header";
    // A character that reorders or hides text must not change what the reviewer reads.
    const visible = text.replace(/\r$/, "").replace(/(?!\t)[\p{Cc}\p{Cf}]/gu, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
    return [style, visible];
  });
}

function appendLines(target, lines) {
  target.append(...lines.slice(0, MAX_LINES_AT_ONCE).map(([style, text]) => element("span", style, `${text}\n`)));
  const rest = lines.slice(MAX_LINES_AT_ONCE);
  if (!rest.length) return;
  const more = actionButton(`Show more (${rest.length.toLocaleString()} lines are left)`, () => {
    target.focus({ preventScroll: true });
    more.remove();
    appendLines(target, rest);
  });
  target.append(more);
}
