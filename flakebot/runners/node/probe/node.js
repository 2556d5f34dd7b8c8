// For `node --require`. `node:test` has no hook that sees every test, but each is an async resource.
const file = require("node:path").resolve(process.argv[1] ?? "");
const nameOf = (test) => (test.parent?.parent ? `${nameOf(test.parent)} > ` : "") + test.name;
const isTest = (test) => Boolean(test.parent) && test.constructor.name === "Test";
const around = (owner, name, wrapper) => {
  const real = owner[name];
  owner[name] = function (...args) { return wrapper(this, () => real.apply(this, args)); };
};
const firstTest = require("node:async_hooks").createHook({
  init(id, type, trigger, root) {
    if (type !== "Test") return;
    firstTest.disable();
    const Test = Object.getPrototypeOf(root);
    around(Test, "run", (test, run) => (isTest(test) && !test.skipped && tell("begin", nameOf(test)), run()));
    tell("patch", Test);
  },
});
// The processes and threads that a test starts inherit these arguments.
process.execArgv = process.execArgv.filter((arg) => !arg.includes(__filename));
const isMain = require("node:worker_threads").isMainThread;
if (isMain) firstTest.enable();
// [order]
// Tests that are declared together wait for each other, and then start in the plan's order.
const soon = setImmediate, waiting = [];
const declared = (test) => !test.parent?.parent || test.parent.constructor.name === "Suite";
hooks.push({
  patch: (Test) => around(Test, "start", (test, start) => {
    if (!test.parent || !declared(test)) return start();
    const place = rank(file, nameOf(test));
    if (place < 0) test.hooks = { ...test.hooks, before: [], after: [] };
    // A suite that was skipped this late would count its tests as cancelled.
    if (place < 0 && isTest(test)) Object.assign(test, { skipped: true, fn() {} });
    soon(() => waiting.splice(0).sort((a, b) => a.place - b.place).forEach((each) => each.go()));
    return new Promise((done) => waiting.push({ place, go: () => done(start()) }));
  }),
});
// [record]
const fs = require("node:fs");
const ended = new WeakSet();
function errorOf(test) {
  const { error } = test;
  if (error?.failureType === "cancelledByParent" && test.parent.error) return errorOf(test.parent);
  const failed = error?.failureType === "subtestsFailed" && test.subtests.find((each) => each.error);
  return failed ? errorOf(failed) : describeError(error?.cause ?? error);
}
hooks.push({
  patch(Test) {
    around(Test, "createSubtest", (parent, create) => {
      const test = create();
      if (isTest(test) && !isTest(parent)) record("found", nameOf(test));
      return test;
    });
    around(Test, "postRun", (test, postRun) => {
      const result = postRun();
      if (isTest(test) && !ended.has(test)) {
        ended.add(test);
        const outcome = test.skipped || test.isTodo ? "skipped" : test.passed ? "passed" : "failed";
        recordEnd(nameOf(test), outcome, outcome === "failed" ? errorOf(test) : "");
      }
      return result;
    });
  },
});
// [always]
if (isMain) tell("load", globalThis, file);
