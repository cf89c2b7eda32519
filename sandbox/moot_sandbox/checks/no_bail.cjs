// Loaded into every Node process of a check that may stop at its first failure. It does nothing except in a
// test runner, whose arguments it changes so that all the tests run. See bailing.py.
"use strict";

const fs = require("fs");

const INSIDE_RUNNER = "MOOT_RUNS_ALL_TESTS";
const ENTRY_POINT = /^(.*\/(mocha|jest|vitest|uvu|jasmine)(?:-cli)?)\/(bin\/[^/]+|bin\.js|vitest\.mjs)$/;
// The option that overrides a config file, and the first major version that takes it.
const OVERRIDES = { mocha: ["--no-bail", 6], jest: ["--bail=0", 24], vitest: ["--bail=0", 1] };
const BAIL = /^(-b|--bail|--fail-fast)(=|$)/;

function main() {
  const entry = ENTRY_POINT.exec(fs.realpathSync(process.argv[1]));
  if (!entry || !fs.existsSync(`${entry[1]}/package.json`)) {
    return;
  }
  const [, folder, runner, script] = entry;
  const version = parseInt(JSON.parse(fs.readFileSync(`${folder}/package.json`, "utf8")).version, 10);
  if (runner === "mocha" && version < 6 && script !== "bin/_mocha") {
    return; // It starts `_mocha`, with the options of mocha.opts among the arguments.
  }
  process.env[INSIDE_RUNNER] = "1"; // A runner that the tests themselves start is left alone.
  const given = process.argv.splice(2);
  const isValue = (at) => /^(-b|--bail)$/.test(given[at - 1]) && /^(\d+|true|false)$/.test(given[at]);
  const kept = given.filter((argument, at) => !BAIL.test(argument) && !isValue(at));
  const [override, since] = OVERRIDES[runner] || [];
  if (version >= since) {
    kept.splice(kept.includes("--") ? kept.indexOf("--") : kept.length, 0, override);
  }
  process.argv.push(...kept);
}

if (!process.env[INSIDE_RUNNER] && process.argv[1] && fs.existsSync(process.argv[1])) {
  main();
}
