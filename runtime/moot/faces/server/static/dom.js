// Building the page. Text goes in as text: nothing here parses markup.

const WORDS = {
  approval_required: "needs approval",
  budget_rejected: "over budget",
  checks_unavailable: "the checks could not run",
  context_rejected: "too much to send",
  dirty_worktree: "uncommitted changes",
  insufficient_members: "too few members",
  invalid: "unusable reply",
  local_unavailable: "no local model",
  no_base_commit: "no commit yet",
  not_git: "not a git repository",
  ok: "done", // A council that found a high-severity fault is "ok" too.
  pending: "not done yet",
  sandbox_unavailable: "no sandbox",
  spend_exhausted: "spend cap reached",
  timeout: "timed out",
};

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** Rewriting equal text would drop a selection, and make a screen reader repeat it. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function setState(target, state) {
  target.classList.add("state");
  target.dataset.state = state;
  setText(target, WORDS[state] ?? state.replaceAll("_", " "));
}

/** The button cannot be pressed again while it acts. Not `disabled`, which would take the keyboard's focus away. */
export function onPress(button, action) {
  button.ariaDisabled = "false";
  button.onclick = async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    try {
      await action();
    } finally {
      button.ariaDisabled = "false";
    }
  };
  return button;
}

export function actionButton(label, action, className = "") {
  return onPress(Object.assign(element("button", className, label), { type: "button" }), action);
}

/** What the tab keeps across a reload. A full or forbidden storage only costs that. */
export const kept = {
  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`moot.${name}`));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      sessionStorage.setItem(`moot.${name}`, JSON.stringify(value));
    } catch {}
  },
};

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds} s`;
  return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
}

export function dollars(usd) {
  if (usd > 0 && usd < 0.0001) return "under $0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

export function moment(iso) {
  const date = new Date(iso);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

export const TOOL_NAMES = { council: "Council", arena: "Arena", campaign: "Campaign", check: "Check", run: "Agent" };
