// The server words its advice for the command line. Here each flag becomes the page's way to do the same.

const SMALLER_CONTEXT = { advice: "The limit is modes.maxContextChars in the config.", control: "context" };
/** `advice` takes the place of the clause that names the flag, and `control` names a button to offer. */
const REMEDIES = {
  "--force": { advice: "You can undo anyway.", control: "force" },
  "--diff": { control: "branch" },
  "-m": { control: "members" },
  "--attempts": { control: "attempts" },
  "--adaptive": {},
  "--include-uncommitted": { control: "uncommitted" },
  "--base": { control: "head" },
  "--file": SMALLER_CONTEXT,
  "--exclude": SMALLER_CONTEXT,
  "--max-context": SMALLER_CONTEXT,
  "--enable-if-disabled": {},
  "--allow-known-failures": {},
  "--verify": { advice: "List the check commands under modes.arena.verify in the config." },
  // No request can give trust, so this flag has no control.
  "--trust-project": { advice: "Read it, then restart the server as `moot serve --trust-project`." },
};
// `-m` is also in commands such as python -m unittest.
const FLAG = /(?<![\w/-])--[a-z][a-z-]*|(?<=own |pass )-m\b/g;
const QUOTED_COMMAND = /`[^`]*`/g;
const CLAUSE_END = /(?<=[.;])\s+|(?<=,) (?=or )/;
// Such a label only says which input the rest is about.
const LABEL = /^(--[a-z-]+): /;

/** Returns the message without the flags that are listed above, and the names of the controls for them. */
export function withoutFlags(message) {
  const remedies = new Set([REMEDIES[LABEL.exec(message)?.[1]]].filter(Boolean));
  const clauses = [];
  for (const clause of message.replace(LABEL, "").split(CLAUSE_END)) {
    const named = (clause.replace(QUOTED_COMMAND, "").match(FLAG) ?? []).map((flag) => REMEDIES[flag]).filter(Boolean);
    if (!named.length) clauses.push(clause);
    else if (clauses.length) clauses.push(clauses.pop().replace(/[;,]$/, "."));
    for (const remedy of named) {
      if (remedy.advice && !remedies.has(remedy)) clauses.push(remedy.advice);
      remedies.add(remedy);
    }
  }
  const text = clauses.join(" ").replace(/^the /, "The ");
  return { text, controls: [...remedies].map(({ control }) => control).filter(Boolean) };
}
