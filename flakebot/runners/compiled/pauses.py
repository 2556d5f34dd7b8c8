"""The `Pause` intervention: a copy of the source in which a test waits where its siblings could disturb it.

Its `after` names functions, such as the one that seeds: the test waits after each call of them or,
with none, after each of its own statements. Or the siblings that are `within` it do. Every other test
starts late, so as to run during a wait. A wait changes nothing for code that is properly locked.
Edits keep every line's number.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence

from flakebot.model.interventions import Pause
from flakebot.model.trial import Seeds
from flakebot.runners.compiled.outline import Function, SourceOutline, closings

PAUSE, DELAY = "FLAKEBOT_PAUSE_US", "FLAKEBOT_DELAY_US"
MOST_STATEMENTS = 12

# A call in a loop waits only the first few times.
RUST = (
    " {{ static N: ::std::sync::atomic::AtomicU32 = ::std::sync::atomic::AtomicU32::new(0);"
    " if N.fetch_add(1, ::std::sync::atomic::Ordering::Relaxed) < 8 {{ ::std::thread::sleep("
    "::std::time::Duration::from_micros("
    '::std::env::var("{}").map_or(0, |us| us.parse().unwrap_or(0)))); }} }};'
)
GO_HELPER = """package {package}

import (flakebotOS "os"; flakebotAtomic "sync/atomic"; flakebotTime "time")

var flakebotPauses int32

func flakebotWait(variable string) {{
    if variable != "{pause}" || flakebotAtomic.AddInt32(&flakebotPauses, 1) <= 32 {{
        wait, _ := flakebotTime.ParseDuration(flakebotOS.Getenv(variable) + "us")
        flakebotTime.Sleep(wait)
    }}
}}
"""
STATEMENT = {
    ".rs": re.compile(r";(?=[ \t]*(?:\n|\S))"),
    ".go": re.compile(r"(?<=[\w)\]+])(?=[ \t]*\n)"),
}
CHECK = re.compile(r"\s*(?:assert|return|break|continue|defer|t\.(?:Err|Fatal|Log|Parallel))")


def variables(asked: Pause, seeds: Seeds) -> dict[str, str]:
    pause = int(asked.seconds * 1e6)
    # After seeding there is one window. Among statements any may be it, so the siblings try them all.
    latest = pause if asked.after else 4 * pause
    return {PAUSE: str(pause), DELAY: str(pause // 4 + seeds.test % latest * 3 // 4)}


def with_pauses(files: Mapping[str, str], test: str, asked: Pause) -> dict[str, str]:
    """The files that change or are new."""
    outline, after = SourceOutline(files), asked.after
    own = [function for waiting in asked.within or [test] for function in outline.tests(waiting)]
    reached = outline.reach(test).functions
    pauses = [(f.file, at) for f in reached if after for at in _statement_ends(f, after)]
    pauses = pauses or [(f.file, at) for f in own for at in _statement_ends(f, ())[:MOST_STATEMENTS]]
    others = (f for named in outline.functions.values() for f in named if f.is_test and f not in own)
    edits = [(*place, PAUSE) for place in pauses] + [(f.file, _start(f), DELAY) for f in others]

    changed: dict[str, str] = {}
    for file, at, variable in sorted(set(edits), reverse=True):
        text = changed.get(file, files[file])
        wait = RUST.format(variable) if file.endswith(".rs") else f'; flakebotWait("{variable}");'
        changed[file] = text[:at] + wait + text[at:]
    return {**changed, **go_helpers(changed, GO_HELPER.replace("{pause}", PAUSE))}


def go_helpers(changed: Mapping[str, str], helper: str) -> dict[str, str]:
    """One more file for each package that has a changed one."""
    added = {}
    for file, text in changed.items():
        if file.endswith(".go") and (package := re.search(r"^package (\w+)", text, re.MULTILINE)):
            name = "flakebot_test.go" if package[1].endswith("_test") else "flakebot_probe.go"
            added[posixpath.join(posixpath.dirname(file), name)] = helper.format(package=package[1])
    return added


def _start(test: Function) -> int:
    """A Go test runs beside others only from `t.Parallel()` on."""
    parallel = re.search(r"\.Parallel\(\)", test.body)
    return test.start + (parallel.end() if parallel else 0)


def _statement_ends(function: Function, calling: Sequence[str]) -> list[int]:
    body, ends = function.body, closings(function.body)
    called = re.compile(rf"\b(?:{'|'.join(map(re.escape, calling))})\(")
    found = []
    for end in STATEMENT[function.file[-3:]].finditer(body):
        inside = max((start for start, close in ends.items() if start < end.end() <= close), default=None)
        line = body[body.rfind("\n", 0, end.start()) + 1 : end.start()]
        if (
            (inside is None or body[inside] == "{")
            and not CHECK.match(line)
            and (not calling or called.search(line))
        ):
            found.append(function.start + end.end())
    return found
