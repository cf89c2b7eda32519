// All that the composer holds, as a value that can be kept, put back, and made into a request.
import { byId, element, setText } from "./dom.js";

const FIELDS = ["draft", "context", "specialist", "kind", "arena-mode", "diff", "diff-base"];
const COMMANDS = ["council", "arena", "campaign", "work-mode", "new"];
const SLASH_WORD = /^\s*\/([A-Za-z][\w-]*)(?:\s+|$)/;
/** What a draft has a place for, and the options that a refusal's controls add. */
const DRAFTED = ["tool", "text", "question", "task", "tasks", "name", "context", "members", "specialist", "kind", "mode", "diff"];
const ADDED_BY_CONTROLS = ["attempts", "adaptive", "base", "includeUncommitted", "requireFix"];
let members = [];

export function readDraft() {
  return { ...Object.fromEntries(FIELDS.map((id) => [id, byId(id).value])), members };
}

export function writeDraft(draft) {
  for (const id of FIELDS) byId(id).value = draft[id] ?? byId(id).value;
  members = draft.members ?? [];
}

/** One that was chosen stays on offer, so that it can be seen and taken out. */
export function drawMembers(available, onChange) {
  const names = [...new Set([...available, ...members])];
  const list = byId("member-list");
  if (list.textContent !== names.join("")) {
    const box = (value) => Object.assign(element("input"), { type: "checkbox", value });
    list.replaceChildren(...names.map((name) => element("label", "", box(name), name)));
  }
  for (const box of list.querySelectorAll("input")) box.checked = members.includes(box.value);
  list.onchange = () => {
    members = [...list.querySelectorAll(":checked")].map((box) => box.value);
    onChange();
  };
  setText(byId("show-members"), members.length ? `Members · ${members.length}` : "Members");
}

/** A slip of the keyboard still counts as a command, and a word such as /tmp in a sentence does not. */
export function parse(text) {
  const match = SLASH_WORD.exec(text);
  const command = match?.[1].toLowerCase();
  const isCommand = match && COMMANDS.some((name) => name === command || isSlip(name, command));
  return isCommand ? { command, text: text.slice(match[0].length) } : { command: null, text };
}

/** Whether they differ in one place: a letter more, less or changed, or two swapped. */
function isSlip(name, typed) {
  let [start, end] = [0, 0];
  while (start < name.length && name[start] === typed[start]) start++;
  while (start + end < Math.min(name.length, typed.length) && name.at(-1 - end) === typed.at(-1 - end)) end++;
  const [meant, written] = [name, typed].map((word) => word.slice(start, word.length - end));
  const isSwap = meant.length === 2 && written === meant[1] + meant[0];
  return name.length > 4 && (isSwap || Math.max(meant.length, written.length) === 1);
}

export function toRequest(mode, text, draft) {
  const { context, members } = draft;
  if (mode === "agent") {
    return { tool: "run", text: context ? `${text}\n\n${context}` : text, specialist: draft.specialist || null };
  }
  if (mode === "campaign") return { tool: mode, markdown: text, context, members };
  const diff = { none: null, uncommitted: "", branch: draft["diff-base"].trim() }[draft.diff];
  if (mode === "council") return { tool: mode, question: text, kind: draft.kind, context, members, diff };
  return { tool: mode, task: text, mode: draft["arena-mode"], context, members };
}

/** The mode and draft of a stored request. Null if they would lose an option, such as `localOnly` or `exclude`. */
export function fromRequest(request) {
  const { tool, tasks = [], diff = null } = request;
  const isPlain = Object.keys(request).every((key) => DRAFTED.includes(key) || ADDED_BY_CONTROLS.includes(key));
  if (tool === "check" || !isPlain || tasks.some((task) => Object.keys(task).length > 1)) return null;
  const list = tasks.map(({ task }) => `- ${task.replaceAll("\n", "\n  ")}`).join("\n");
  const draft = {
    draft: request.text ?? request.question ?? request.task ?? list,
    context: request.context ?? "",
    members: request.members ?? [],
    specialist: request.specialist ?? "",
    kind: request.kind ?? "review",
    "arena-mode": request.mode ?? "plan",
    diff: diff === null ? "none" : diff ? "branch" : "uncommitted",
    "diff-base": diff ?? "",
  };
  if (tool !== "council" && diff !== null) return null;
  if (tool === "campaign") return { mode: "agent", draft: { ...draft, draft: `/campaign ${list}` } };
  return { mode: tool === "run" ? "agent" : tool, draft };
}
