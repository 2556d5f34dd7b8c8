"""Gate jobs: those that only sum up the results of others, so that a branch can require one check."""

import re

from flakebot.ci.expressions import fill
from flakebot.ci.untested.script import commands
from flakebot.ci.untested.workflow import JobSpec, StepSpec

_ACTIONS = re.compile(r"(re-actors/alls-green|actions/checkout)@", re.IGNORECASE)
_DECIDES = re.compile(r"(echo|printf|exit|true|false|:|set|test|\[\[?|\w+=\S*$)(\s|$)")
# A script is split at `||` and `&&`, also within `[[ ]]`.
_REST_OF_A_TEST = re.compile(r"""(["']?\$\w+["']?|"[^"]*") [=!]=? \S+( \]\])?$|-[zn] \S+( \]\])?$""")
_FILTERS = re.compile(r"(jq|grep)\s")
# A substitution runs anything, and `test -f` asks about a file.
_LOOKS_ELSEWHERE = re.compile(r"[$<]\(|`|(^test|\[)\s+(!\s+)?-[defrsx]\s")


def is_gate(job: JobSpec) -> bool:
    """One that reads outputs may hold them to a standard of its own, and is a check."""
    return bool(job.needs and job.steps) and job.reads == {"result"} and all(map(_only_decides, job.steps))


def _only_decides(step: StepSpec) -> bool:
    if step.uses:
        return bool(_ACTIONS.match(step.uses))
    return step.is_shell and all(_decides(*each.stages) for each in commands(fill(step.run, {})))


def _decides(first: str, *rest: str) -> bool:
    fed = _DECIDES.match(first) or _REST_OF_A_TEST.match(first) or (_FILTERS.match(first) and "<<<" in first)
    return (
        bool(fed) and all(map(_FILTERS.match, rest)) and not any(map(_LOOKS_ELSEWHERE.search, (first, *rest)))
    )
