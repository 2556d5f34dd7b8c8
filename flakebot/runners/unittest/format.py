"""How unittest and Django appear in CI's logs."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from flakebot.model.failure import Failure
from flakebot.reports.format import Entry, Format, Problem, ProjectFiles, renamed
from flakebot.reports.report import Case, Report
from flakebot.runners.pytest.output.source import parse
from flakebot.runners.unittest.ids import from_dotted, to_dotted
from flakebot.runners.unittest.log import NAME, UnittestLog
from flakebot.runners.unittest.options import COMMAND_LINE
from flakebot.runners.unittest.traceback import read_traceback


class UnittestFormat(Format):
    name = NAME
    command_line = COMMAND_LINE
    log_reader = UnittestLog

    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        return None  # Neither runner writes JUnit.

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        return read_traceback(test, problem.text.split("\n"))

    def resolver(self, report: Report, files: ProjectFiles) -> Callable[[Case], Case]:
        by_name = defaultdict(list)
        for path in files.paths if any(case.runner == NAME for case in report.cases) else ():
            by_name[posixpath.basename(path)].append(path)

        def locate(path: str) -> str | None:
            """Discovery may have started in any folder."""
            fitting = [each for each in by_name[posixpath.basename(path)] if f"/{each}".endswith(f"/{path}")]
            return min(fitting, key=lambda each: each.count("/"), default=None)

        @cache
        def id_of(test: str) -> str:
            return from_dotted(to_dotted(test), locate) or test

        def resolve(case: Case) -> Case:
            test = id_of(case.test)
            if not case.failure:
                return renamed(case, test)
            file = test.partition("::")[0]
            source = files.read(file) or ""
            failure = _placed(case.failure, file, source) if case.failure.file else case.failure
            replay = replace(case.replay, before=tuple(map(id_of, case.replay.before)))
            test = _test_of_fixture(test, case.name, source) if case.name else test
            return renamed(replace(case, failure=failure, replay=replay), test)

        return resolve


def _placed(failure: Failure, file: str, source: str) -> Failure:
    """A traceback may point into a statement, where a trial names its first line."""
    lines, signature = source.split("\n"), failure.signature
    if "".join(lines[failure.line - 1 : failure.line]).strip() != signature.statement:
        return replace(failure, file=file)
    statements = (node for node in ast.walk(parse(source)) if isinstance(node, ast.stmt))
    starts = (node.lineno for node in statements if node.lineno <= failure.line <= (node.end_lineno or 0))
    line = max(starts, default=failure.line)
    return replace(
        failure, signature=replace(signature, statement=lines[line - 1].strip()), file=file, line=line
    )


def _test_of_fixture(owner: str, fixture: str, source: str) -> str:
    """The test that a class or a module is set up for, or torn down after, in the usual order."""
    file, _, name = owner.partition("::")
    tests = sorted(
        f"{file}::{node.name}::{method.name}"
        for node in parse(source).body
        if isinstance(node, ast.ClassDef) and name in ("", node.name)
        for method in node.body
        if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef) and method.name.startswith("test")
    )
    return tests[0 if fixture.startswith("setUp") else -1] if tests else owner
