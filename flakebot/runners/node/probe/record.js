// A trial's events, one line of JSON each. They are written at once, so that they outlast a crash.
const { stringify } = JSON;
const nanoseconds = process.hrtime.bigint;
const project = `${plan.root}/`;
let write, own, RealmError, began;
let inspecting = false;
const record = (event, name = "", facts = {}) => write(`${stringify({ event, file: own, name, ...facts })}\n`);

function recordEnd(name, outcome, error = "") {
  const seen = {};
  tell("report", seen);
  record(outcome, name, { error, seen, seconds: began ? Number(nanoseconds() - began) / 1e9 : 0 });
}

function describeError(error) {
  if (typeof error?.message !== "string") return String(error);
  const frames = String(error.stack).split("\n").filter((line) => /^\s+at /.test(line));
  return [error.name ? `${error.name}: ${error.message}` : error.message, ...frames].join("\n");
}

// The nearest place in the project's own code from which the current call came, if any.
function site() {
  if (inspecting) return "";
  inspecting = true;
  const frames = String(new RealmError().stack).split("\n");
  inspecting = false;
  const frame = frames.find((line) => line.includes(project) && !line.includes("/node_modules/"));
  return frame?.split(project).pop().match(/^.*?:\d+/)?.[0] ?? "";
}

// Calls `note` with the arguments before each call of a function, or each use of a constructor.
function watch(owner, name, note) {
  owner[name] = new Proxy(owner[name], {
    apply: (real, self, args) => (note(args), Reflect.apply(real, self, args)),
    construct: (real, args, kind) => (note(args), Reflect.construct(real, args, kind)),
  });
}

hooks.push({
  load(realm, file) {
    const [events, { writeSync }] = [fs.openSync(plan.events, "a"), fs];
    [write, own, RealmError] = [(line) => writeSync(events, line), file, realm.Error];
    record("load");
  },
  begin(name) {
    began = nanoseconds();
    record("begin", name);
  },
});
