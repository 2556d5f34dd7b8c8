"""A step's answer as JSON, as Markdown, as lines for its log, and as annotations.

The JSON is that of any command, with one more key, `step`. A green run has no results.

- `command`, `status`: the command, and its own exit status.
- `blocks`, `gaps`: whether the step fails, and why, beside what the results say.
- `head`, `base`: the two commits, or null.
- `reruns`: how often the command ran again.
- `failures`: each as the command had it. Its `verdict` is null if it was not triaged.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from flakebot.model.step import StepReport, Triaged
from flakebot.render import escape, wording
from flakebot.render.json import SCHEMA, failure_object, gap_object, to_object
from flakebot.render.markdown import LIMIT, results_markdown
from flakebot.render.place import Place
from flakebot.render.text import clip, one_line, plural

# GitHub shows no more of each level for one step.
MOST_ANNOTATIONS = 10
MOST_NAMED = 20
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def step_json(report: StepReport) -> str:
    step = {
        "command": list(report.command),
        "status": report.status,
        "blocks": report.blocks,
        "head": report.head or None,
        "base": report.base or None,
        "reruns": report.reruns,
        "gaps": [gap_object(gap) for gap in report.gaps],
        "notes": list(report.notes),
        "failures": [_failure(each) for each in report.failures],
    }
    results = [to_object(result) for result in report.results]
    return json.dumps({"schema": SCHEMA, "results": results, "step": step}, indent=2, allow_nan=False)


def step_lines(report: StepReport) -> list[str]:
    said = [_answer(report), *(f"{gap.missing} {gap.remedy}" for gap in report.gaps), *report.notes]
    return [f"flakebot: {one_line(line)}" for line in said]


def step_markdown(report: StepReport, limit: int = LIMIT) -> str:
    parts = [f"**{_answer(report)}**"]
    parts += (f"> {escape.prose(f'{gap.missing} {gap.remedy}')}" for gap in report.gaps)
    parts += (escape.prose(clip(note, 1000)) for note in report.notes)
    left = [each.failure.signature.test for each in report.failures if not each.result]
    names = [f"- {escape.code(clip(test, 200))}" for test in left[:MOST_NAMED]]
    names += [f"- and {len(left) - MOST_NAMED:,} more"] if left[MOST_NAMED:] else []
    rest = escape.folded(f"{plural(len(left), 'failure')} not triaged", "\n".join(names)) if left else ""
    if report.results:
        room = limit - len("\n\n".join([*parts, rest, ""]).encode())
        parts.append(results_markdown(report.results, Place(report.on_default_branch), limit=room))
    return "\n\n".join(filter(None, [*parts, rest]))


def annotations(report: StepReport) -> Iterator[str]:
    """Workflow commands, which put each verdict at the line that failed."""
    for each in [each for each in report.failures if each.result][: 2 * MOST_ANNOTATIONS]:
        assert each.result
        result, failure = each.result, each.failure
        said = wording.headline(result, Place(report.on_default_branch))
        file = failure.file or (result.failure.file if result.failure else "")
        properties = {
            "file": file and posixpath.normpath(posixpath.join(each.root, file)),
            "line": str(failure.line or ""),
            "title": clip(f"{result.verdict}: {result.test}", 200),
        }
        listed = ",".join(
            f"{key}={value.translate(_IN_PROPERTY)}" for key, value in properties.items() if value
        )
        message = "\n".join(
            [f"{said.answer} {said.observation}", *(f.summary for f in result.findings[:2]), said.next_step]
        )
        yield f"::{'error' if result.blocks else 'warning'} {listed}::{message.translate(_IN_MESSAGE)}"


def _answer(report: StepReport) -> str:
    verdicts = Counter(str(each.result.verdict) if each.result else "not triaged" for each in report.failures)
    counted = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
    if report.blocks:
        return f"The step fails: {counted}." if counted else "The step fails."
    again = " The command then ran again, and nothing else failed." if report.reruns else ""
    return f"The step passes: {counted}.{again}" if counted else "The step passes."


def _failure(triaged: Triaged) -> dict[str, Any]:
    return {
        "test": triaged.failure.signature.test,
        "root": triaged.root,
        "verdict": triaged.result.verdict if triaged.result else None,
        "worker": triaged.worker or None,
        "began": datetime.fromtimestamp(triaged.time, UTC).isoformat() if triaged.time else None,
        **failure_object(triaged.failure),
    }
