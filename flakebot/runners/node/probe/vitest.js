// For `vitest --reporter`. As a reporter it only adds itself to the set-up files, and as one of those it acts.
import { createRequire } from "node:module";
const require = createRequire(import.meta.url), self = require("node:url").fileURLToPath(import.meta.url);
export default class {
  onInit({ projects, cache }) {
    // The file of past results may be a link to the user's own.
    if (cache?.results) cache.results.writeToCache = async () => {};
    for (const project of projects) {
      project.config.setupFiles.unshift(self);
      (project.vite ?? project.server).config.server.fs.allow.push(self);
    }
  }
}
const nameOf = (task) => (task.suite?.id && !task.suite.filepath ? `${nameOf(task.suite)} > ` : "") + task.name;
// [record]
const fs = require("node:fs");
const testsIn = (task) => task.tasks?.flatMap(testsIn) ?? [task];
// A test's result is final only after its hooks, so it is recorded when the next one begins.
const running = new Set(), ended = new Set();
function end(task) {
  const parents = (each) => (each ? [each, ...parents(each.suite ?? (each.file !== each && each.file))] : []);
  const blamed = task.result?.state === "pass" || task.mode === "skip" ? [task] : parents(task);
  const error = blamed.map((each) => each.result?.errors?.[0]).find(Boolean);
  const outcome = task.result?.state === "pass" ? "passed" : error ? "failed" : "skipped";
  running.delete(task);
  ended.add(task);
  recordEnd(nameOf(task), outcome, outcome === "failed" ? describeError(error) : "");
}
hooks.push({
  collected: (file) => testsIn(file).forEach((task) => ((task.retry = 0), record("found", nameOf(task)))),
  next(task) {
    running.forEach((each) => each.result?.state !== "run" && end(each));
    running.add(task);
  },
  finished: (file) => [...running, ...testsIn(file)].forEach((task) => ended.has(task) || end(task)),
});
// [order]
function arrange(suite, file) {
  const place = (task) => rank(file, nameOf(task));
  if (rank(file, "") < 0) suite.shuffle = false;
  suite.tasks.sort((a, b) => place(a) - place(b));
  for (const task of suite.tasks) {
    if (place(task) < 0) task.mode = "skip";
    if (task.tasks) arrange(task, file);
  }
}
hooks.push({ collected: (file) => arrange(file, file.filepath) });
// [always]
const worker = globalThis.__vitest_worker__;
if (worker) {
  const { afterAll, beforeAll, beforeEach } = await import("vitest");
  let file;
  beforeAll(() => tell("collected", (file = worker.current)));
  beforeEach(({ task }) => (tell("next", task), tell("begin", nameOf(task))));
  afterAll(() => tell("finished", file));
  tell("load", globalThis, worker.filepath);
}
