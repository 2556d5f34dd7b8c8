// Records where the project uses the clock, the local zone and the locale.
const usedEarly = {};
let used = usedEarly, reads = 0;
const use = (kind) => {
  const place = site();
  if (place) (used[kind] ??= {})[place] = "";
  if (kind === "clock" && used !== usedEarly && !inspecting) reads += 1;
};
const zoneOffset = -60 * new Date(2001, 0).getTimezoneOffset();
hooks.push({
  load(realm) {
    const { prototype } = realm.Date;
    for (const name of Object.getOwnPropertyNames(prototype)) {
      const local = /^([gs]et(?!UTC|Time$|Seconds|Milli)|to(Locale)?(Date|Time)?String)/.test(name);
      if (local) watch(prototype, name, () => (use("zone"), name.includes("Locale") && use("locale")));
    }
    watch(realm.Date, "now", () => use("clock"));
    watch(realm.Date, "parse", () => use("zone"));
    watch(realm, "Date", (args) => {
      if (!args.length) use("clock");
      else if (args.length > 1 || (typeof args[0] === "string" && !args[0].endsWith("Z"))) use("zone");
    });
    prototype.constructor = realm.Date;
    watch(realm.Intl, "DateTimeFormat", () => (use("zone"), use("locale")));
    watch(realm.Number.prototype, "toLocaleString", () => use("locale"));
    watch(realm.String.prototype, "localeCompare", () => use("locale"));
  },
  begin: () => ([used, reads] = [{}, 0]),
  report(seen) {
    const kinds = Object.keys({ ...usedEarly, ...used });
    const places = Object.fromEntries(kinds.map((kind) => [kind, { ...usedEarly[kind], ...used[kind] }]));
    const early = Object.keys(usedEarly);
    seen.ambient = { places, early, reads, other_clocks: true, drivers: [], zone_offset: zoneOffset };
  },
});
