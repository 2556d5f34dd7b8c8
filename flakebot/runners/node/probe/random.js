// Each test has a stream of its own, so that its draws do not depend on the tests before it.
let state, home;
const mix = (x) => ((x = Math.imul(x ^ (x >>> 16), 0x7feb352d)), Math.imul(x ^ (x >>> 15), 0x846ca68b) >>> 0);
const seed = (text) => (state = [...text].reduce((sum, letter) => mix(sum ^ letter.codePointAt(0)), 1));
const bits = () => mix((state = (state + 0x9e3779b9) | 0)) >>> 6;
hooks.push({
  load(realm, file) {
    seed(`${plan.seed} ${(home = file.split("/").pop())}`);
    realm.Math.random = () => (bits() * 2 ** 26 + bits()) / 2 ** 52;
  },
  begin: (name) => seed(`${plan.seed} ${home} ${name}`),
});
