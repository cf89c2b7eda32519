// What can be done with the run that is open: approve it, apply a patch, undo it.
import { post } from "./api.js";
import { TOOL_NAMES, byId, dollars, element, setProblem, setText } from "./dom.js";

const VERDICTS = { pass: "passed", fail: "failed", unknown: "not verified", changed_checks: "changed the checks" };
const DECISIONS = { needs_review: "passed, but needs review", rejected: "passed, but rejected" };

export function notify(message, state = "ok", code = undefined) {
  setProblem(byId("run-notice"), message, code);
  byId("run-notice").dataset.state = state;
}

/** Show a button that cannot be pressed again while it acts, and says so if it fails. */
export function offer(id, action) {
  const button = Object.assign(byId(id), { hidden: false, ariaDisabled: "false" });
  // Not `disabled`, which would take the keyboard's focus away.
  button.onclick = async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      notify(error.message, "failed", error.code);
    } finally {
      button.ariaDisabled = "false";
    }
  };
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
  const patches = contestants.filter(({ id, changedFiles }) => changedFiles.length && !applied.includes(id));
  if (!patches.length) return withdraw("apply");
  const isWinner = patches[0].id === winner && !applied.length;
  setText(byId("apply"), isWinner ? "Apply the winner" : applied.length ? "Another patch…" : "Apply a patch…");
  byId("apply").className = isWinner ? "primary" : "";
  offer("apply", () => {
    const [dialog, choice] = [byId("confirm"), byId("confirm-patch")];
    const verdict = ({ verification, decision }) => (verification === "pass" && DECISIONS[decision]) || VERDICTS[verification];
    const label = (patch) => `${patch.id} · ${patch.id === winner ? "winner" : verdict(patch)}`;
    choice.replaceChildren(...patches.map((patch) => new Option(label(patch), patch.id)));
    byId("confirm-no").onclick = () => dialog.close();
    offer("confirm-yes", async () => {
      dialog.close();
      await onDone(await post(`/v1/runs/${runId}/apply`, { contestant: choice.value }));
    });
    dialog.showModal();
  });
}

export function offerUndo({ runId, changedFiles, undone }, onDone) {
  if (undone || !changedFiles.length) withdraw("undo");
  else offer("undo", async () => onDone(await post(`/v1/runs/${runId}/undo`)));
}
