// Moot words its advice for the command line. Here each such phrase becomes the page's way to do the same.

/**
 * Each row has a phrase, what takes its place, and the controls to offer for it. Whole phrases are matched
 * because a message also quotes models and the user's commands, whose flags must stay.
 */
const REMEDIES = [
  // What is sent.
  [/--diff: the diff is empty/, "The diff is empty", "branch"],
  [/^--diff: /, "", "branch"],
  [/ To review a branch, name its base, as in --diff=main\./, "", "branch"],
  [/Send less, or leave files out with --exclude\./, "Send less.", "context"],
  [/; leave (that file|files) out with --exclude/, "", "context"],
  [/; pass it with --file or --diff/, "", "context"],
  [/Pass it with --file, which can be reviewed in parts/, "Send less", "context"],
  [/--max-context(?: \w+)? \((modes\.maxContextChars)\)/, "$1 in the config", "context"],
  [/--fact-check, --explore and --thorough read/, "The fact check and exploring reviewers read"],
  [/the passes of --thorough/, "the thorough review's passes"],
  [/ \(use --exclude for files that need no review\)| \(if the check is right, use `moot dismiss`\)/, ""],

  // Who takes part.
  [/ ?Name each one with its own -m\. `moot doctor` lists them\./, "", "members"],
  [/ ?Write a member as provider\/model\. `moot doctor` lists them\./, "", "members"],
  [/, or pass -m \S+\/MODEL\./, " in the config."],
  [/(compete with itself): --attempts 2\./, "$1.", "attempts"],
  [/With --adaptive, one is enough\./, "An adaptive arena needs only one.", "adaptive"],
  [/, which needs --yes\./, ", which the page may not do. Set modes.arena.enabled to true."],
  [/, or pass --enable-if-disabled\./, "."],

  // Where the work starts.
  [/; or start from them with --include-uncommitted, or from a commit with --base REV\./, ".", "uncommitted", "head"],
  [/ --branch starts a new one\.| To start a second campaign, name another branch with --branch\./, ""],
  [/ Choose another with --branch\.| \(--until\)/, ""],
  [/ `moot rebase` rebuilds it on them\./, "", "rebase"],
  [/Run `moot rebase` first\./, "Rebase the branch first.", "rebase"],

  // The checks.
  [/([Nn]ame (?:one|them|the checks|another check|a quicker check|a command that runs them)) with --verify\./, "$1 under modes.arena.verify in the config."],
  [/(leave those tests out) with --verify\.|(put it on PATH) in --verify\./, "$1$2 in modes.arena.verify."],
  [/, as in --acceptance PATH:tests/, ""],
  [/`moot check` (shows why they fail|shows its output)/, "running the checks on the base $1", "check"],
  [/ `moot check` runs it again\./, "", "check"],
  [/ or pass --require-fix\./, ".", "requireFix"],
  [/(?:use|pass) --allow-known-failures(?: \(allowKnownFailures\))?\./, "set modes.arena.allowKnownFailures in the config."],
  [/use --allow-check-changes \(allowCheckChanges\)\./, "set modes.arena.allowCheckChanges in the config."],
  [/pass --sandbox read-only/, 'set isolation.mode to "read-only" in the config'],
  [/pass --sandbox full-access or (set isolation\.mode)/, "$1"],

  // What the run's own buttons do.
  [/`moot apply` it with --contestant (\S+), or/, "apply the patch of $1, or"],
  [/`--contestant ID` applies a patch anyway\./, "You can apply a patch anyway."],
  [/Pass --force to undo anyway\./, "You can undo anyway.", "force"],
  [/Pass --force to restore them too\./, "Undoing anyway restores them too.", "force"],
  [/can be undone with `moot undo (\S+)`/, "is $1"],
  [/^To undo them: `moot undo \S+`$/, ""],
  [/, which `moot diff \S+` prints\./, "."],
  [/, which `--format json` lists\./, "."],
  [/^(Read|Land): `moot .*/, ""],
  [/^Answer under the task, .*/, ""],
  [/ Check the plan, then pass --yes\./, ""],

  // No request can give trust, so this flag has no control.
  [/Read it, then pass --trust-project\./, "Read it, then restart the server as `moot serve --trust-project`."],
];

/** Returns a message of Moot's in the page's words, and the names of the controls that act on it. */
export function withoutFlags(message) {
  let text = message;
  const controls = new Set();
  for (const [phrase, replacement, ...offered] of REMEDIES) {
    if (!phrase.test(text)) continue;
    text = text.replace(new RegExp(phrase, "g"), replacement);
    for (const control of offered) controls.add(control);
  }
  return { text, controls: [...controls] };
}

export const inPageWords = (message) => withoutFlags(message).text;
