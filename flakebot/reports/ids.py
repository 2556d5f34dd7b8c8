"""From the names in a report to ids that the project's runner accepts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from flakebot.reports.format import Format, ProjectFiles
from flakebot.reports.report import Report, firmer


def with_runner_ids(report: Report, files: ProjectFiles, formats: Sequence[Format]) -> Report:
    resolvers = {format.name: format.resolver(report, files) for format in formats}
    report = replace(
        report, cases=tuple(filter(None, (resolvers[case.runner](case) for case in report.cases)))
    )
    complete = any(format.nothing_was_left(report, files) for format in formats)
    reasons = (format.left_out(report, files) for format in formats)
    return replace(report, cut_short=reduce(firmer, reasons, "" if complete else report.cut_short))
