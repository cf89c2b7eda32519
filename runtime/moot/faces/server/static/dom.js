// Building the page. Text goes in as text: nothing here parses markup.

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
  setText(target, state.replaceAll("_", " "));
}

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

export const TOOL_NAMES = { council: "Council", arena: "Arena", run: "Agent" };
