// Loaded into every Node process of a test command. If the process is a test runner, it attaches
// that runner's recorder. It adds no flag, so the project's own reporters work as before.
"use strict";
const fs = require("fs");
const Module = require("module");
const { isMainThread } = require("worker_threads");
const { guarded, hideFromTests } = require("./records.cjs");

const isStartedByTest = ["NODE_TEST_CONTEXT", "JEST_WORKER_ID", "VITEST_WORKER_ID",
  "MOCHA_WORKER_ID", "PYTEST_CURRENT_TEST"].some((name) => name in process.env);

const isVitest = guarded(() =>
  /\/node_modules\/vitest\/(vitest\.mjs|dist\/cli\.js)$/.test(fs.realpathSync(process.argv[1])));

// In a narrowed run, gives Jest or Vitest the names of the files to run.
const selectFiles = guarded(() => {
  const names = JSON.parse(fs.readFileSync(`${__dirname}/only`, "utf8"));
  const isJest = /\/node_modules\/jest(-cli)?\/bin\/jest\.js$/.test(fs.realpathSync(process.argv[1]));
  if (isJest) process.argv.splice(2, 0, ...names);
  else if (isVitest() && process.argv[2] === "run") process.argv.splice(3, 0, ...names);
});

// Jest and Mocha are recognised by their modules, because other programs run them as libraries.
function watchModules() {
  const [jest, mocha] = [require("./jest.cjs"), require("./mocha.cjs")];
  const load = Module._load;
  Module._load = function (request, parent) {
    const loaded = load.apply(this, arguments);
    if (request === "jest-config" && /\/@jest\/core\//.test(parent && parent.filename)) {
      return jest.withRecorder(loaded);
    }
    if (/(^|\/)mocha(\.c?js)?$/.test(request)) guarded(mocha.attach)(loaded);
    return loaded;
  };
}

guarded(() => {
  if (!isMainThread) return;
  if (!isStartedByTest) selectFiles();
  if (isStartedByTest) hideFromTests();
  else if (process.execArgv.includes("--test")) require("./node-test.cjs").attach();
  else if (isVitest()) require("./vitest.cjs").attach();
  else watchModules();
})();
