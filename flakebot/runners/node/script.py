"""The script that acts inside a test's process, put together from the parts in `probe/`.

A repro carries the same script as a trial, less whatever only records.
"""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from flakebot.model.ambient import Clock, Glance
from flakebot.model.condition import Condition
from flakebot.model.interventions import SlowClock, WatchDraws
from flakebot.model.trial import Seeds
from flakebot.runners.node.packages import Tool
from flakebot.runners.programs.session import ALIVE

MATH_RANDOM = "Math.random"
WATCHERS = tuple(kind.instrument for kind in (WatchDraws, Glance, SlowClock))
# The part that each key of a plan calls for. Those that watch come after those that they watch.
PARTS = {"events": "record", "order": "order", "seed": "random", "clock": "clock"} | {w: w for w in WATCHERS}
SECTION = re.compile(r"^// \[(\w+)\]\n", re.MULTILINE)

Plan = Mapping[str, Any]


def seeding(seeds: Seeds) -> Plan:
    return {"seed": seeds.test}


def moving(condition: Condition) -> Plan:
    if not (clock := condition.get(Clock)):
        return {}
    start, at = (round(moment.timestamp() * 1000) for moment in (clock.start, clock.at))
    return {"clock": {"start": start, "at": at, "held": clock.held}}


def watching(condition: Condition) -> Plan:
    return {name: options for name, options in condition.instruments.items() if name in WATCHERS}


def script_name(tool: Tool) -> str:
    return "probe.mjs" if tool is Tool.VITEST else "probe.cjs"


def script(tool: Tool, plan: Plan) -> str:
    parts = [part for key, part in PARTS.items() if key in plan]
    return _program(plan, *map(_source, ("hooks", *parts)), _sections(tool, "always", *parts))


def server_script(tool: Tool, script_path: str) -> str:
    """Keeps the tool alive between runs."""
    return _program({"script": script_path, "alive": ALIVE}, _sections("serve", tool))


def _sections(part: str, *wanted: str) -> str:
    first, *marked = SECTION.split(_source(part))
    pairs = zip(marked[::2], marked[1::2], strict=True)
    return first + "".join(text for name, text in pairs if name in wanted)


def _program(plan: Plan, *code: str) -> str:
    return f"const plan = {json.dumps(plan)};\n" + re.sub(r"(?m)^ *(//.*)?\n", "", "".join(code))


@cache
def _source(part: str) -> str:
    return (Path(__file__).with_name("probe") / f"{part}.js").read_text()
