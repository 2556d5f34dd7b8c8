"""How Vitest, Jest and `node --test` appear in CI's logs and JUnit files."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import replace

from flakebot.model.failure import Failure
from flakebot.reports.format import Entry, Format, Problem, ProjectFiles, located, renamed
from flakebot.reports.report import Case, Report
from flakebot.runners.node.failures import does_not_load, read_failure
from flakebot.runners.node.ids import LEVEL, called, node_id, split_id
from flakebot.runners.node.output.log import NodeLog
from flakebot.runners.node.packages import folders_above, scripts_of

VITEST, JEST = "vitest tests", "jest tests"
# Node wraps a test's error in one of its own.
CAUSE = re.compile(r"\[?Error \[ERR_TEST_FAILURE\].*?\bcause: ", re.DOTALL)


class NodeFormat(Format):
    name = "node"
    log_reader = NodeLog

    def identify(self, entry: Entry) -> tuple[str, str, str] | None:
        """Until it is resolved, the id is the one by which the command runner knows the entry."""
        name = entry.name.strip()
        if entry.title == VITEST and entry.classname:
            whole = entry.classname == name
            return name if whole else entry.classname + LEVEL + name, entry.classname, "" if whole else name
        if name and (
            entry.title == JEST or (entry.classname == "test" and not entry.title and not entry.properties)
        ):
            return name, "", name
        return None

    def failure(self, test: str, entry: Entry, problem: Problem) -> Failure:
        if entry.title == VITEST:
            whole = entry.classname == entry.name
            return (
                does_not_load(test, problem.text)
                if whole
                else read_failure(test, entry.classname, problem.text)
            )
        text = problem.text
        if wrapper := CAUSE.match(text):
            text = textwrap.dedent("  " + text[wrapper.end() :].removesuffix("\n}"))
        # Jest's checks throw a plain `Error`, which its log does not name.
        return read_failure(test, "", re.sub(r"^Error: (?=expect[(.]|assert[(.])", "", text))

    def resolver(self, report: Report, files: ProjectFiles) -> Callable[[Case], Case | None]:
        if files.by_command:
            return lambda case: None if is_logged(case) else located(case, case.test, files.read)
        by_name: dict[str, list[str]] = {}
        if any(case.runner == self.name for case in report.cases):
            for path in files.paths:
                by_name.setdefault(path.rpartition("/")[2], []).append(path)
        logged = [case for case in report.cases if is_logged(case)]

        def resolve(case: Case) -> Case:
            # The reports of Jest and Node name neither the file nor, reliably, the suites.
            if case.failure and not case.group:
                twins = {(each.group, each.name) for each in logged if called(case.name, [each.name])}
                group, name = twins.pop() if len(twins) == 1 else (case.failure.file, case.name)
                case = replace(case, group=group, name=name)
            file = _file(case, by_name.get(case.group.rpartition("/")[2], []), files)
            if not file:
                return case
            if not (case.failure and case.failure.file):
                return renamed(case, node_id(file, case.name))
            placed = replace(case, failure=replace(case.failure, file=file))
            return located(placed, node_id(file, case.name), files.read)

        return resolve

    def left_out(self, report: Report, files: ProjectFiles) -> str:
        failed = {split_id(case.test)[0] for case in report.cases if case.failed and case.runner == self.name}
        folders = {folder for file in failed for folder in folders_above(file)}
        if any("posttest" in scripts_of(files.read, folder) for folder in folders):
            return "npm runs the package's `posttest` script only once its tests have passed"
        return ""


def is_logged(case: Case) -> bool:
    return case.runner == NodeFormat.name and bool(case.group) and case.test == node_id(case.group, case.name)


def _file(case: Case, namesakes: list[str], files: ProjectFiles) -> str:
    """The printed path may begin at CI's own folder, or at a package of a workspace."""
    printed = split_id(case.group)[0]
    if printed.startswith("/"):
        return max((path for path in namesakes if printed.endswith(f"/{path}")), key=len, default="")
    fitting = [path for path in namesakes if f"/{files.prefix}{path}".endswith(f"/{printed}")]
    if len(fitting) > 1:
        own = case.name.rpartition(LEVEL)[2]
        fitting = [path for path in fitting if own and own in (files.read(path) or "")] or fitting
    return printed if printed in fitting else fitting[0] if len(fitting) == 1 else ""
