// The token, the address bar, and keeping the page up to date.

import { token } from "./api.js";
import { Composer } from "./composer.js";
import { byId, setText } from "./dom.js";
import { RunList } from "./run-list.js";
import { RunView } from "./run-view.js";

const RUNS_EVERY_MS = 2000;
// Finding the modes asks providers for their models.
const MODES_EVERY_MS = 15000;

const RETRYING = " Trying again…";

const list = new RunList();
const composer = new Composer(async (runId) => {
  await refreshRuns();
  location.hash = `run=${runId}`;
});
const problems = { runs: "", modes: "" };
let view = null;

const refreshRuns = () => refresh("runs", list);
const refreshModes = () => refresh("modes", composer.modes);

async function refresh(name, part) {
  const used = token.get();
  if (!used) return;
  try {
    await part.refresh();
    problems[name] = "";
    if (name === "runs" && problems.modes.endsWith(RETRYING)) problems.modes = "";
  } catch (error) {
    if (error.code === "unauthorized") {
      if (token.get() === used) askForToken("The server does not accept that token.");
      return;
    }
    problems[name] = error.code === "unreachable" ? error.message + RETRYING : error.message;
  }
  setText(byId("offline"), problems.runs || problems.modes);
  byId("offline").hidden = !byId("offline").textContent;
}

function askForToken(problem = "") {
  token.forget();
  view?.close();
  setText(byId("gate-problem"), problem);
  [byId("gate").hidden, byId("app").hidden] = [false, true];
  byId("token").select();
}

async function enter(given) {
  if (!/^[!-~]+$/.test(given)) return askForToken(given ? "A token is ASCII, without spaces." : "");
  token.set(given);
  await refreshRuns();
  if (!token.get()) return;
  [byId("gate").hidden, byId("app").hidden, byId("token").value] = [true, false, ""];
  byId("draft").focus({ preventScroll: true });
  openRun();
  refreshModes();
}

function openRun() {
  const runId = /^#run=([\w-]+)$/.exec(location.hash)?.[1];
  view?.close();
  composer.noteOpened(runId);
  view = runId ? new RunView(runId, list, composer) : null;
  list.select(runId);
  showRuns(false);
  [byId("welcome").hidden, byId("run").hidden] = [Boolean(runId), !runId];
  // On a small screen the prompt is below the run, which is about to push it out of sight.
  if (runId && byId("show-runs").checkVisibility()) byId("run-title").focus();
}

/** On a narrow screen the list is folded away. */
function showRuns(shown) {
  const hadFocus = byId("runs").contains(document.activeElement);
  byId("show-runs").ariaExpanded = String(shown);
  if (hadFocus && !byId("runs").checkVisibility()) byId("show-runs").focus();
}

/** The address that `moot serve` prints holds the token, which should stay in no history or bookmark. */
function takeTokenFromAddress() {
  const found = /^#token=(.+)$/.exec(location.hash)?.[1];
  if (found) history.replaceState(null, "", "/");
  return found;
}

async function keepFresh(refreshPart, pauseMs) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs()));
    if (!document.hidden) await refreshPart();
  }
}

byId("gate").onsubmit = (event) => {
  event.preventDefault();
  enter(byId("token").value.trim());
};
byId("show-runs").onclick = ({ target }) => showRuns(target.ariaExpanded !== "true");
byId("skip").onclick = () => byId(view ? "run-title" : "draft").focus();
byId("new").onclick = () => {
  location.hash = "";
  composer.modes.arm("agent");
};
onhashchange = () => {
  const found = takeTokenFromAddress();
  if (found) enter(found);
  else if (token.get()) openRun();
};
// The config is most likely to have changed while the user was in another window.
onfocus = refreshModes;

keepFresh(refreshRuns, () => RUNS_EVERY_MS);
keepFresh(refreshModes, () => (problems.modes ? RUNS_EVERY_MS : MODES_EVERY_MS));
enter(takeTokenFromAddress() ?? token.get() ?? "");
