// Slow motion: timers take `factor` times as long and clocks run as much slower, as if the machine were faster.
const waits = new Set();
const noteWait = () => waits.add(site());
hooks.push({
  load(realm) {
    const factor = plan.slow_clock;
    for (const name of ["setTimeout", "setInterval"]) {
      watch(realm, name, (args) => {
        noteWait();
        if (args[1] > 0 && site()) args[1] = Math.min(args[1] * factor, 2 ** 31 - 1);
      });
    }
    const sleeps = require("node:timers/promises");
    watch(sleeps, "setTimeout", (args) => (noteWait(), args[0] > 0 && (args[0] *= factor)));
    require("node:module").syncBuiltinESMExports();
    for (const [clock, round] of [[realm.Date, Math.floor], [realm.performance, Number]]) {
      const read = clock.now.bind(clock), start = read();
      const value = () => (noteWait(), round(start + (read() - start) / factor));
      Object.defineProperty(clock, "now", { value, writable: true, configurable: true });
    }
  },
  begin: () => waits.clear(),
  report: (seen) => (seen.slow_clock = [...waits].filter(Boolean)),
});
