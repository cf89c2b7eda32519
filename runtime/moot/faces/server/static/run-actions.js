// What can be done with the run that is open: approve it, apply a patch, undo it.
import { post } from "./api.js";
import { TOOL_NAMES, actionButton, byId, dollars, element, onPress, setText } from "./dom.js";

const VERDICTS = { pass: "passed", fail: "failed", unknown: "not verified", changed_checks: "changed the checks" };
const DECISIONS = { needs_review: "passed, but needs review", rejected: "passed, but rejected" };

/** `controls` are buttons that act on the message. Each is a label and a function. */
export function notify(message, state = "ok", controls = []) {
  setText(byId("run-notice"), message);
  byId("run-notice").dataset.state = state;
  withdraw("remedies");
  byId("remedies").replaceChildren(...controls.map(([label, action]) => actionButton(label, reporting(action))));
  byId("remedies").hidden = !controls.length;
}

const reporting = (action) => async () => {
  try {
    await action();
  } catch (error) {
    notify(error.message, "failed");
  }
};

/** Show a button, which says so if it fails. */
export function offer(id, action) {
  onPress(byId(id), reporting(action)).hidden = false;
}

/** The focus goes to the run's title if it was on what is hidden. */
export function withdraw(...ids) {
  for (const id of ids) {
    if (byId(id).contains(document.activeElement)) byId("run-title").focus();
    byId(id).hidden = true;
  }
}

export function askApproval({ runId, tool, mode, status, plan }) {
  const facts = Object.entries({
    Request: mode ? `${TOOL_NAMES[tool]} (${mode})` : TOOL_NAMES[tool],
    Tasks: plan.tasks.join("\n"),
    Members: plan.members.join(", "),
    "On standby": plan.standby.join(", "),
    "Judged by": plan.judges.join(", "),
    "Text goes to": plan.hosts.join(", "),
    "Reads this repository": plan.reads,
    Runs: plan.commands.join("\n"),
    Isolation: plan.isolation,
    "Reviewed in": plan.parts > 1 ? `${plan.parts} parts` : "",
    "Estimated cost": plan.estimatedUsd === null ? "unknown" : `at most ${dollars(plan.estimatedUsd)}`,
    "Likely cost of the arenas": plan.likelyUsd == null ? "" : dollars(plan.likelyUsd),
  }).filter(([, value]) => value);
  byId("plan").replaceChildren(...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
  setText(byId("approve"), status === "interrupted" ? "Approve and go on" : "Approve and send");
  byId("asked").open = true;
  byId("question").hidden = false;
  // The server runs the request that it stored. What the composer holds now plays no part.
  offer("approve", async () => {
    await post(`/v1/runs/${runId}/approve`, { plan });
    withdraw("question");
    byId("asked").open = false;
  });
}

export function offerApply({ runId, winner, applied, contestants }, onDone) {
  // A patch that was applied stays on offer, since it may have been reset in git. The server knows.
  const patches = contestants.filter(({ changedFiles }) => changedFiles.length);
  if (!patches.length) return withdraw("apply");
  const isWinner = Boolean(winner) && !applied.length;
  setText(byId("apply"), isWinner ? "Apply the winner" : "Apply a patch…");
  byId("apply").className = isWinner ? "primary" : "";
  offer("apply", () => {
    const [dialog, choice] = [byId("confirm"), byId("confirm-patch")];
    const verdict = ({ verification, decision }) => (verification === "pass" && DECISIONS[decision]) || VERDICTS[verification];
    const label = (patch) => `${patch.id} · ${patch.id === winner ? "winner" : verdict(patch)}`;
    const before = ({ id }) => (applied.includes(id) ? " · applied before" : "");
    choice.replaceChildren(...patches.map((patch) => new Option(label(patch) + before(patch), patch.id, false, patch.id === winner)));
    byId("confirm-no").onclick = () => dialog.close();
    offer("confirm-yes", async () => {
      dialog.close();
      const verify = byId("confirm-verify").checked;
      if (verify) notify("Running the checks…", "running");
      await onDone(await post(`/v1/runs/${runId}/apply`, { contestant: choice.value, verify }));
    });
    dialog.showModal();
  });
}

export function offerUndo({ runId, changedFiles, undone }, onDone) {
  if (undone || !changedFiles.length) withdraw("undo");
  else offer("undo", async () => onDone(await post(`/v1/runs/${runId}/undo`)));
}
