// A script is its `plan`, these lines, the parts that the plan needs, and last the tool's adapter.
// The adapter tells the parts when a file is about to `load`, and when a test is about to `begin`.
const hooks = [];
const tell = (event, ...facts) => hooks.forEach((hook) => hook[event]?.(...facts));
