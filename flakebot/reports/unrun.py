"""Where a runner stops without saying what was left, only the tree can tell that nothing was."""

import re
from collections.abc import Sequence

from flakebot.reports.report import CARGO_STOPPED, GO_DIED, GO_STOPPED, Report
from flakebot.reports.sites import Source

RUST_TARGET = re.compile(r"src/(?:lib|main)\.rs|(?:src/bin|tests)/[^/]+(?:/main)?\.rs")
DOC_TEST = re.compile(r"//[/!] *```|#!?\[doc *= *include_str")
GO_TEST = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)


def nothing_was_left(report: Report, files: Sequence[str], source: Source) -> bool:
    """`report` has its ids resolved."""
    if report.cut_short == CARGO_STOPPED:
        return _last_binary(report, files, source)
    return report.cut_short in (GO_DIED, GO_STOPPED) and _last_go_test(report, files, source)


def _last_binary(report: Report, files: Sequence[str], source: Source) -> bool:
    """cargo runs a library, its programs, `tests/` by name, and then the examples in comments."""
    if sum(file.endswith("Cargo.toml") for file in files) > 1:
        return False
    stops = {case.group for case in report.cases if case.runner == "cargo" and case.failed}
    if stops == {""}:
        return True
    targets = sorted(filter(RUST_TARGET.fullmatch, files), key=lambda file: (file != "src/lib.rs", file))
    sources = (source(file) or "" for file in files if file.startswith("src/") and file.endswith(".rs"))
    return bool(targets) and stops == {targets[-1]} and not any(map(DOC_TEST.search, sources))


def _last_go_test(report: Report, files: Sequence[str], source: Source) -> bool:
    """A package's tests run in the order of its files, unless they are shuffled or run in parallel."""
    by_folder: dict[str, list[str]] = {}
    for file in files:
        if file.endswith("_test.go"):
            by_folder.setdefault(file.rpartition("/")[0], []).append(file)
    # `-failfast` also keeps other packages from starting.
    if report.cut_short == GO_STOPPED and len(by_folder) > 1:
        return False
    last: dict[str, list[str]] = {}
    for case in report.cases:
        if case.runner == "go" and case.failed:
            folder = case.test.rpartition("::")[0]
            if folder not in last:
                last[folder] = _last_in([source(file) or "" for file in by_folder.get(folder, ())])
            if case.replay.seed is not None or last[folder] != [case.name]:
                return False
    return bool(last)


def _last_in(sources: Sequence[str]) -> list[str]:
    external = re.compile(r"^package \w+_test\b", re.MULTILINE)
    text = "\n".join(sorted(sources, key=lambda text: bool(external.search(text))))
    names = [name for name in GO_TEST.findall(text) if name != "TestMain"]
    names.sort(key=lambda name: "TFE".index(name[0]))
    return [] if ".Parallel()" in text else names[-1:]
