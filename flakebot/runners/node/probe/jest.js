// For `jest --testRunner`: Jest's own runner, with a listener on its events.
const nameOf = (node) => (node.parent.parent ? `${nameOf(node.parent)} > ` : "") + node.name;
module.exports = (settings, config, environment, runtime, file, ...more) => {
  const theirs = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    tell(event.name, event, state, file);
    if (event.name === "test_start") tell("begin", nameOf(event.test));
    return theirs?.(event, state);
  };
  const from = (near, name) => require("node:module").createRequire(near).resolve(name);
  if (parseInt(require(from(require.main.filename, "jest-cli/package.json")).version) < 27)
    throw new Error("flakebot needs Jest 27 or later; for this one, set `command` in .flakebot.toml");
  const circus = ["jest-cli", "jest-config", "jest-circus/runner"].reduce(from, require.main.filename);
  const run = require(circus);
  tell("load", environment.global, file);
  return (run.default ?? run)(settings, config, environment, runtime, file, ...more);
};
// [record]
const fs = require("node:fs");
const find = (node) => (node.children ? node.children.forEach(find) : record("found", nameOf(node)));
function errorOf({ errors: [first] }) {
  const [error, declared] = Array.isArray(first) ? first : [first];
  if (error?.matcherResult) return describeError(error).replace(/^\w+/, "AssertionError");
  // A timeout is only text, and comes with an error that was made where the test is declared.
  return describeError(error?.message === undefined ? { message: `thrown: ${error}`, stack: declared?.stack } : error);
}
const skipped = ({ test }) => recordEnd(nameOf(test), "skipped");
hooks.push({
  run_start: (event, state) => find(state.rootDescribeBlock),
  test_skip: skipped,
  test_todo: skipped,
  test_done: ({ test }) => recordEnd(nameOf(test), ...(test.errors.length ? ["failed", errorOf(test)] : ["passed"])),
});
// [order]
function arrange(block, file) {
  const place = (node) => rank(file, nameOf(node));
  block.children = block.children.filter((node) => place(node) >= 0).sort((a, b) => place(a) - place(b));
  block.children.forEach((node) => node.children && arrange(node, file));
}
hooks.push({
  run_start(event, state, file) {
    if (rank(file, "") < 0) state.randomize = false;
    arrange(state.rootDescribeBlock, file);
  },
});
