// Where a test or a suite runs in its file, or -1 if it is left out. A suite has the place of its last test.
// With no order at all, every test is left out. A file that it does not name runs as it is.
const folder = process.cwd();
function rank(file, name) {
  const tests = plan.order ? plan.order[file.slice(folder.length + 1)] : [];
  return tests?.findLastIndex((test) => `${test} > `.startsWith(`${name} > `)) ?? 0;
}
