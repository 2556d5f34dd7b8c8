"""How cargo and nextest appear in CI's logs and JUnit files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.question import PROCESS_PER_TEST, Replay
from flakebot.reports.format import Entry, Format, Problem, ProjectFiles
from flakebot.reports.options import NAME, CommandLine
from flakebot.reports.report import Case, Report, clip
from flakebot.reports.sites import Source
from flakebot.runners.cargo.libtest import read_panic
from flakebot.runners.cargo.log import CARGO_STOPPED, CargoLog

RUST_TARGET = re.compile(r"src/(?:lib|main)\.rs|(?:src/bin|tests)/[^/]+(?:/main)?\.rs")
DOC_TEST = re.compile(r"//[/!] *```|#!?\[doc *= *include_str")


class CargoCommandLine(CommandLine):
    def options(self, arguments: Sequence[str]) -> list[str]:
        # nextest's `--profile` is one of its own.
        foreign = ("--profile",) if "nextest" in arguments else ()
        own = takewhile("--".__ne__, arguments)
        return super().options([word for word in own if word.partition("=")[0] not in foreign])


class CargoFormat(Format):
    name = "cargo"
    command_line = CargoCommandLine(
        programs={"cargo": ("test", "nextest")},
        hint="cargo",
        allowed={
            "--release": None,
            "--all-features": None,
            "--no-default-features": None,
            "--features": rf"{NAME}(?:/{NAME})?(?:,{NAME}(?:/{NAME})?){{0,40}}",
            "--profile": NAME,
        },
        synonyms={"-r": "--release", "-F": "--features", "--cargo-profile": "--profile"},
        lists=("--features",),
    )
    log_reader = CargoLog

    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        return (entry.name, entry.classname, entry.name) if entry.title == "nextest-run" else None

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        text = problem.text
        if "timeout" in problem.type or "abort" in problem.type:
            return Failure(Signature(test, HANG if "timeout" in problem.type else CRASH), clip(text))
        # The body may be only an excerpt of the output.
        return read_panic(test, entry.name, problem.output if "panicked" in problem.output else text)

    def finish_suite(self, cases: list[Case]) -> list[Case]:
        replay = Replay(distribution=PROCESS_PER_TEST)
        return [replace(case, replay=replay) if case.runner == self.name else case for case in cases]

    def nothing_was_left(self, report: Report, files: ProjectFiles) -> bool:
        return report.cut_short == CARGO_STOPPED and _last_binary(report, files.paths, files.read)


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
