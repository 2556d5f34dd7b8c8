// Records where `Math.random` is called, and gives the places in `redraw` other values.
const draws = new Map();
let when = "import", redrawn = 0;
hooks.push({
  load(realm) {
    const seeded = realm.Math.random;
    realm.Math.random = () => {
      if (inspecting) return 0.5; // Source maps are sorted with random pivots.
      const [value, place] = [seeded(), site()];
      if (place) draws.set(`${when} ${place}`, { generator: "Math.random", site: place, when, seeded: false });
      const chosen = plan.draws.redraw?.some((draw) => draw[1] === place && draw[2] === when);
      return chosen ? mix(mix(plan.draws.salt + 1) + ++redrawn) / 2 ** 32 : value;
    };
  },
  begin() {
    when = "test";
    draws.forEach((draw, key) => draw.when === "test" && draws.delete(key));
  },
  report: (seen) => (seen.draws = { loaded: [], draws: [...draws.values()] }),
});
