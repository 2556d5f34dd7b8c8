// The clock starts at `start`. With `held`, it jumps to `at` as a test begins, and stays for so many reads.
const trueNow = Date.now;
let ahead = plan.clock.start - trueNow(), held = 0;
const now = () => {
  if (!held) return trueNow() + ahead;
  if (!--held) ahead = plan.clock.at + 1 - trueNow();
  return plan.clock.at;
};
hooks.push({
  load(realm) {
    realm.Date.now = now;
    realm.Date = realm.Date.prototype.constructor = new Proxy(realm.Date, {
      construct: (Real, args, kind) => Reflect.construct(Real, args.length ? args : [now()], kind),
      apply: (Real) => new Real(now()).toString(),
    });
  },
  begin() {
    if (plan.clock.held !== null) [ahead, held] = [plan.clock.at - trueNow(), plan.clock.held];
  },
});
