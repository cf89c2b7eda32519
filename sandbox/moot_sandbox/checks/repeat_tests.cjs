// Loaded into every Node process of a check that is rerun. It does nothing except in a test runner, which it
// runs several times on the selected tests. See by_title.py.
"use strict";

const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const INSIDE_RUNNER = "MOOT_REPEATS_TESTS";
const ENTRY_POINTS = {
  vitest: /\/vitest\/(vitest\.mjs|dist\/cli\.m?js)$/,
  jest: /\/jest(-cli)?\/bin\/jest(\.js)?$/,
  mocha: /\/mocha\/bin\/_?mocha(\.js)?$/,
};
const OWN_FILTER = /^(-t|-g|-f|--testNamePattern|--test-name-pattern|--f?grep)(=|$)/;
const RAN_A_TEST = /\b[1-9]\d* (passed|failed|passing|failing)|^[#ℹ] (pass|fail|cancelled) [1-9]/m;

// Returns the arguments with which Node runs only the selected tests, or null if this is no test runner.
function narrowedArguments({ pattern, files }) {
  const given = process.argv.slice(2);
  const canFilter = pattern && !given.some((argument) => OWN_FILTER.test(argument));
  const filter = (option) => (canFilter ? [`${option}=${pattern}`] : []);
  if (process.execArgv.includes("--test")) {
    return [...filter("--test-name-pattern"), ...process.execArgv, ...process.argv.slice(1)];
  }
  if (!process.argv[1] || !fs.existsSync(process.argv[1])) {
    return null;
  }
  const script = fs.realpathSync(process.argv[1]);
  if (script === __filename) {
    return [...filter("--test-name-pattern"), ...given]; // It was started in place of `node --test`.
  }
  const runner = Object.keys(ENTRY_POINTS).find((name) => ENTRY_POINTS[name].test(script));
  if (!runner) {
    return null;
  }
  const added = filter(runner === "mocha" ? "--grep" : "--testNamePattern");
  if (runner === "vitest") {
    // Last, an option such as `--coverage` would take a file for its value.
    const afterCommand = given[0] === "run" ? 1 : 0;
    given.splice(afterCommand, 0, ...(afterCommand || !given[0] || given[0][0] === "-" ? files : []));
  }
  const endOfOptions = given.includes("--") ? given.indexOf("--") : given.length;
  given.splice(endOfOptions, 0, ...added);
  return [...process.execArgv, process.argv[1], ...given];
}

// Both streams go to one file, so that their lines stay in order.
function runOnce(nodeArguments) {
  const log = path.join(__dirname, `${process.pid}.log`);
  const descriptor = fs.openSync(log, "w");
  const env = { ...process.env, [INSIDE_RUNNER]: "1" };
  spawnSync(process.execPath, nodeArguments, { env, stdio: ["ignore", descriptor, descriptor] });
  fs.closeSync(descriptor);
  return fs.readFileSync(log, "utf8").replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
}

function print(text) {
  spawnSync("cat", { input: text, stdio: ["pipe", "inherit", "inherit"] }); // Waits for a pipe that is full.
}

function main() {
  const request = JSON.parse(fs.readFileSync(path.join(__dirname, "request.json"), "utf8"));
  const nodeArguments = narrowedArguments(request);
  if (!nodeArguments) {
    return;
  }
  const deadline = Date.now() + request.budgetMs;
  for (let number = 1; number <= request.times && (number === 1 || Date.now() < deadline); number++) {
    const output = runOnce(nodeArguments);
    if (number === 1 && !RAN_A_TEST.test(output)) {
      print(output); // The tests are in another package.
      break;
    }
    print(`\n[moot: run ${number}]\n${output}\n[moot: end of run]\n`);
  }
  process.exit(0); // The script goes on to its other runners, whatever failed here.
}

if (!process.env[INSIDE_RUNNER] && !process.env.NODE_TEST_CONTEXT) {
  main();
}
