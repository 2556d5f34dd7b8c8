"""`shared-resource`: another test uses the same port or path while xdist runs the two side by side."""

from dataclasses import replace

from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled
from flakebot.causes.samples import MOST_NAMED, SIGNIFICANT_AT_LAST, named, removes
from flakebot.model.beside import Beside
from flakebot.model.condition import After
from flakebot.model.result import Arm, Cause, Finding
from flakebot.probe.distribution import PORT

RUNS = 4
FOR_A_PORT = "Bind port 0 and ask the socket which port it got"
OF_PYTEST = (
    "xdist",
    "Give each test a path of its own under `tmp_path`",
    "keep both on one worker, with `xdist_group` and `--dist loadgroup`",
)
OF_DJANGO = (
    "`--parallel`",
    "Give each test a path of its own under a `TemporaryDirectory`",
    "make their classes take turns, with Django's `SerializeMixin`",
)


def investigate(evidence: Evidence) -> Answer:
    if not (beside := evidence.condition.get(Beside)):
        return Unsettled()
    overlapping = evidence.tally + evidence.run(evidence.condition, max(RUNS - evidence.tally.runs, 0)).tally
    in_turn = evidence.run(evidence.condition.plus(After((beside.test,))), RUNS).tally
    if not removes(overlapping, in_turn, SIGNIFICANT_AT_LAST):
        return Unsettled()
    resources, hold = beside.resources[:MOST_NAMED], beside.hold
    ports = [each.name for each in resources if each.name.startswith(PORT)]
    what = " and ".join(ports) or named([each.name for each in resources])
    uses = (
        f"This test uses `{name}` at `{ours}`, and the other at `{theirs}`."
        for name, (ours, theirs) in resources
        if ours and theirs
    )
    workers, for_a_path, one_worker = OF_DJANGO if evidence.trials.runner.name == "unittest" else OF_PYTEST
    finding = Finding(
        Cause.SHARED_RESOURCE,
        f"It and `{beside.test}` both use {what}, and {workers} may run them at the same time.",
        f"{FOR_A_PORT if ports else for_a_path}, or {one_worker}.",
        (Arm(f"beside `{beside.test}`", overlapping), Arm("after it, on one worker", in_turn)),
        (
            *uses,
            f"To force the overlap, `{hold.test}` waits at `{hold.file}:{hold.line}` while the other runs.",
        ),
        (beside.test,),
    )
    return Found(
        finding, replace(evidence, certain=not overlapping.passes, leaves_files=len(ports) < len(resources))
    )
