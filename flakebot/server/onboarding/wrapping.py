"""Rewriting a workflow's test steps to go through the action, and nothing else in its text. No I/O."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from typing import Any

import yaml

from flakebot.ci.shapes import items, text
from flakebot.ci.workflows import load_workflow, test_commands
from flakebot.model.errors import UserError
from flakebot.settings.toml import table

FOLDER = "working-directory"
# The action's shell is bash, with -e and pipefail.
SAME_SHELLS = ("", "bash")


@dataclass(frozen=True, slots=True)
class Wrapped:
    text: str
    left: tuple[str, ...]
    """For each test step that was left as it is: its job, and why."""


def wrap_test_steps(source: str, file: str, action: str) -> Wrapped:
    left = []
    for key, index in _test_steps(load_workflow(source.encode(), file)):
        workflow = load_workflow(source.encode(), file)
        job = table(workflow, "jobs", key)
        shell, folder = (_setting(workflow, job, index, name) for name in ("shell", FOLDER))
        if shell not in SAME_SHELLS:
            left.append(f"job {key}: its shell is `{shell}`, and the action's is bash")
        elif not shell and "windows" in str([job.get("runs-on"), job.get("strategy")]).lower():
            left.append(f"job {key}: on Windows its shell is PowerShell, and the action's is bash")
        elif "GITHUB_OUTPUT" in items(job["steps"])[index]["run"]:
            left.append(f"job {key}: its step sets outputs, which an action would not pass on")
        elif (edited := _edit(source, key, index, action, folder)) and _means(
            edited, _expected(workflow, key, index, action, folder)
        ):
            source = edited
        else:
            left.append(f"job {key}: its step is written in braces, or is shared through an anchor")
    return Wrapped(source, tuple(dict.fromkeys(left)))


def _test_steps(workflow: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for key, job in table(workflow, "jobs").items():
        for index, step in enumerate(items(table(job).get("steps"))):
            if any(test_commands([table(step)])) and not re.search(r"\bflakebot\"? +run\b", step["run"]):
                yield key, index


def _setting(workflow: dict[str, Any], job: dict[str, Any], index: int, name: str) -> str:
    """`defaults.run` does not reach an action, so the step has to say it."""
    places = (items(job["steps"])[index], table(job, "defaults", "run"), table(workflow, "defaults", "run"))
    return next(filter(None, (text(place, name) for place in places)), "")


def _edit(source: str, key: str, index: int, action: str, folder: str) -> str | None:
    steps = reduce(_child, ("jobs", key, "steps"), yaml.compose(source, yaml.BaseLoader))
    if not isinstance(steps, yaml.SequenceNode) or (step := steps.value[index]).flow_style:
        return None
    newline = "\r\n" if "\r\n" in source else "\n"
    # Each entry runs from its key to the end of its value's last line.
    spans = {
        name.value: (name.start_mark.index, _line_end(source, value.end_mark.index))
        for name, value in step.value
    }
    indent = " " * step.value[0][0].start_mark.column
    inputs = [source[slice(*spans["run"])]]
    if FOLDER in spans:
        inputs.append(source[slice(*spans[FOLDER])])
    elif folder:
        inputs.append(yaml.safe_dump({FOLDER: folder}, width=2**20).strip())
    deeper = (re.sub(r"\n(?=[^\r\n])", "\n  ", each) for each in inputs)
    entry = f"{newline}{indent}".join([f"uses: {action}", "with:", *(f"  {each}" for each in deeper)])

    names = list(spans)
    edits = [(*spans["run"], entry)]
    for name in {FOLDER, "shell"} & spans.keys():
        start, end = spans[name]
        if all(each in (FOLDER, "shell") for each in names[: names.index(name)]):
            end = spans[names[names.index(name) + 1]][0]  # The next key takes its place after the dash.
        else:
            start = len(source[:start].rstrip(" ").removesuffix(newline))
        edits.append((start, end, ""))
    for start, end, new in sorted(edits, reverse=True):
        source = source[:start] + new + source[end:]
    return source


def _child(node: Any, name: str) -> Any:
    return next((value for key, value in reversed(node.value) if key.value == name), node)


def _line_end(source: str, index: int) -> int:
    """A block of text ends where the next key's line begins, which is too far."""
    last = len(source[:index].rstrip())
    return last + len(re.split(r"[\r\n]", source[last:], maxsplit=1)[0])


def _expected(workflow: dict[str, Any], key: str, index: int, action: str, folder: str) -> dict[str, Any]:
    job = deepcopy(workflow["jobs"][key])
    step = job["steps"][index]
    kept = {name: value for name, value in step.items() if name not in ("run", "shell", FOLDER)}
    inputs = {"run": step["run"]} | ({FOLDER: folder} if folder else {})
    job["steps"][index] = kept | {"uses": action, "with": inputs}
    return workflow | {"jobs": workflow["jobs"] | {key: job}}


def _means(source: str, expected: dict[str, Any]) -> bool:
    """YAML has many ways to write a step, so each edit is read back."""
    try:
        return load_workflow(source.encode(), "") == expected
    except UserError:
        return False
