// Keeps Jest or Vitest alive, to run the same files again for each line that comes on descriptor 3.
// The answer is the run's exit status plus `plan.alive`. A tool that has grown too much exits instead.
let memory;
function awaitRequest(status) {
  memory ??= process.memoryUsage.rss();
  if (process.memoryUsage.rss() - memory > 2 ** 29) process.exit(status);
  fs.writeSync(3, `${plan.alive + status}\n`);
  if (!fs.readSync(3, Buffer.alloc(1))) process.exit(status);
}
// [jest]
// For `jest --runner`. Each run has a new context and module registry, and reads the script anew.
const fs = require("node:fs");
const from = (near, name) => require("node:module").createRequire(near).resolve(name);
const Runner = require(["jest-cli", "jest-config", "jest-runner"].reduce(from, require.main.filename));
module.exports = class extends (Runner.default ?? Runner) {
  async runTests(...args) {
    let failed;
    this.on("test-file-failure", () => (failed = true));
    this.on("test-file-success", ([, result]) => (failed ||= result.numFailingTests || result.testExecError));
    for (;;) {
      failed = false;
      delete require.cache[fs.realpathSync(plan.script)];
      await super.runTests(...args);
      awaitRequest(failed ? 1 : 0);
    }
  }
};
// [vitest]
// For `vitest --reporter`. Each run has new workers. Vite remembers a module, so each has a copy of the script.
import fs from "node:fs";
export default class {
  onInit(vitest) {
    const runFiles = vitest.runFiles.bind(vitest);
    vitest.runFiles = async (...args) => {
      for (let run = 0; ; run += 1) {
        const copy = `${fs.realpathSync(plan.script)}.${process.pid}.${run}.mjs`;
        fs.copyFileSync(plan.script, copy);
        for (const project of vitest.projects) {
          project.config.setupFiles[0] = copy;
          (project.vite ?? project.server).config.server.fs.allow.push(copy);
        }
        process.exitCode = 0;
        await runFiles(...args);
        fs.rmSync(copy, { force: true });
        awaitRequest(process.exitCode);
      }
    };
  }
}
