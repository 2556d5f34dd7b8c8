"""How `go test` and gotestsum appear in CI's logs and JUnit files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.reports.format import Entry, Format, Problem, ProjectFiles, located
from flakebot.reports.options import NAME, CommandLine
from flakebot.reports.report import Case, Report, clip
from flakebot.reports.sites import Source
from flakebot.runners.go.gotest import PANIC, leaves, read_failure
from flakebot.runners.go.log import GO_DIED, GO_STOPPED, GoLog, go_id

GO_TEST = re.compile(r"(?:Test|Example|Fuzz)\w*(?:/\S*)?")
GO_PACKAGE_ENTRIES = frozenset({"TestMain", "Failure", "[build failed]", "[setup failed]"})
TEST_FUNCTION = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE)


class GoFormat(Format):
    name = "go"
    command_line = CommandLine(
        programs={"go": ("test",), "gotestsum": ()},
        hint="go",
        allowed={"-race": None, "-short": None, "-tags": rf"{NAME}(?:,{NAME}){{0,40}}"},
        synonyms={"--race": "-race", "--short": "-short", "-test.short": "-short", "--tags": "-tags"},
        lists=("-tags",),
        short_options=False,
    )
    log_reader = GoLog

    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        whole = entry.name in GO_PACKAGE_ENTRIES
        named_alike = "/" in entry.suite and (whole or GO_TEST.fullmatch(entry.name))
        if "go.version" not in entry.properties and not named_alike:
            return None
        package, name = entry.suite or entry.classname, "" if whole else entry.name
        return go_id(package, name), package, name

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        text = problem.text
        if re.search(r"\[(?:build|setup) failed\]|Build error", f"{entry.name} {problem.message} {text}"):
            return Failure(Signature(test, BUILD), clip(text))
        return read_failure(test, text)

    def finish_file(self, report: Report) -> Report:
        """Go fails every parent of a failed subtest."""
        failed = [case for case in report.cases if case.runner == self.name and case.failed]
        tests = [case.test for case in failed if case.name]
        parents = set(tests) - set(leaves(tests))
        cases = tuple(replace(case, echo=True) if case.test in parents else case for case in report.cases)
        died = any(case.failure and case.failure.signature.kind in (PANIC, CRASH, HANG) for case in failed)
        return replace(report, cases=cases, cut_short=report.cut_short or (GO_DIED if died else ""))

    def resolver(self, report: Report, files: ProjectFiles) -> Callable[[Case], Case]:
        folders = {path.rpartition("/")[0] for path in files.paths if path.endswith("_test.go")}
        module = re.search(r'^module\s+"?([^\s"]+)', files.read("go.mod") or "", re.MULTILINE)

        def resolve(case: Case) -> Case:
            folder = _folder(case.group, module[1] if module else "", folders)
            return located(case, go_id(folder, case.name), files.read, folder)

        return resolve

    def nothing_was_left(self, report: Report, files: ProjectFiles) -> bool:
        return report.cut_short in (GO_DIED, GO_STOPPED) and _last_go_test(report, files.paths, files.read)


def _folder(import_path: str, module: str, folders: set[str]) -> str:
    """The folder of a Go package: the longest ending of its import path that holds tests."""
    if module and f"{import_path}/".startswith(f"{module}/"):
        return import_path[len(module) + 1 :] or "."
    parts = import_path.split("/")[-64:]
    # A module on a forge is named host/owner/repository, whatever its folders are called.
    start = 3 if parts[0] in ("github.com", "gitlab.com", "codeberg.org") else 0
    endings = ("/".join(parts[n:]) for n in range(start, len(parts) + 1))
    return next((ending or "." for ending in endings if ending in folders), import_path)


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
    names = [name for name in TEST_FUNCTION.findall(text) if name != "TestMain"]
    names.sort(key=lambda name: "TFE".index(name[0]))
    return [] if ".Parallel()" in text else names[-1:]
