"""`unseeded-rng`: the outcome is a function of a seed that the test does not set."""

from dataclasses import replace

from flakebot.causes.counterexample import WatchCounterexample, with_counterexample
from flakebot.causes.draws import Draw, Drawn, trace
from flakebot.causes.evidence import Answer, Evidence, Found, Unsettled, despite_pinning
from flakebot.causes.seeds import dependence
from flakebot.model.result import Arm, Cause, Finding
from flakebot.model.trial import Order
from flakebot.probe.draws import AT_IMPORT, EARLIER
from flakebot.probe.seeding import CHILDREN, ENTROPY, INSTANCES, RANDOMLY
from flakebot.probe.states import NUMPY, RANDOM, TORCH
from flakebot.runners.command.variables import SEED
from flakebot.runners.node.script import MATH_RANDOM
from flakebot.runners.pytest.repro import seeding_call

GENERATORS = {
    RANDOM: ("`random`'s global generator", "`random.Random(seed)`"),
    NUMPY: ("NumPy's global generator", "`numpy.random.default_rng(seed)`"),
    TORCH: ("PyTorch's global generator", "`torch.manual_seed(seed)`"),
    ENTROPY: (
        "the system's entropy (as `default_rng()`, `uuid4` and `os.urandom` do)",
        "a seed or a fixed value",
    ),
    INSTANCES: ("a `random.Random()` with no seed", "`random.Random(seed)`"),
    MATH_RANDOM: ("`Math.random`", "a generator that it passes in, or a mock of `Math.random`"),
    CHILDREN: ("an unseeded generator in the Python process that it starts", "a seed passed to that process"),
}
SEEDED = {"command": f"`{SEED}`", "node": f"The seed of `{MATH_RANDOM}`"}
WHEN = {AT_IMPORT: " while the tests are imported", EARLIER: " in an earlier test"}


def describe(generator: str) -> tuple[str, str]:
    """The generator in words, and what to use in its place."""
    if generator.startswith("faker."):
        return "Faker's shared generator", "`fake.seed_instance(seed)`"
    if generator.startswith("factory."):
        return "factory_boy's generator", "`factory.random.reseed_random(seed)`"
    return GENERATORS.get(generator, (f"`{generator}`", f"`{generator}.seed(seed)`"))


def investigate(evidence: Evidence) -> Answer:
    if not evidence.trials.runner.seeded:
        return Unsettled()
    found = evidence.once(dependence)
    evidence = found.leaves(evidence)
    if found.part is None:
        # Not the cause as a whole: a generator in C code or in another process follows no seed of ours.
        answer = despite_pinning(
            SEEDED.get(evidence.trials.runner.name, "The seeds of Python's generators"),
            Arm("with those of a failing trial", found.replayed),
            Arm("with others", found.natural),
        )
        return replace(answer, leaves=evidence)
    if found.part == "hash":
        return Unsettled(evidence)
    drawn = trace(evidence, found)

    places = [
        f"`{draw.site}` draws from {describe(draw.generator)[0]}{WHEN.get(draw.when, '')}."
        for draw in drawn.decisive
    ]
    remedy = f", such as {describe(drawn.decisive[0].generator)[1]}" if places else ""
    follows = "The outcome follows" if evidence.certain else "How often it fails follows"
    headline = f"{follows} a seed that the test does not set."
    finding = Finding(
        Cause.UNSEEDED_RNG,
        " ".join([headline, *places[:1]]),
        "The change made the test fail more often: look at the change before you seed the test."
        if evidence.worse
        else f"Check that the failure shows no real bug, then give the test a seeded source{remedy}.",
        (Arm("with a failing trial's seed", found.replayed), Arm("with another seed", found.changed)),
        tuple(places[1:]),
        sites=tuple(draw.site for draw in drawn.decisive),
        generators=tuple(dict.fromkeys(draw.generator for draw in (*drawn.decisive, *drawn.needed))),
    )

    def with_seeds(command: str) -> Finding:
        settings = _settings(evidence, drawn, command)
        if not settings:
            return finding
        calls = " and ".join(f"`{setting}`{when}" for setting, when in settings)
        label = "with " + " and ".join(f"`{setting}`" for setting, _ in settings)
        return replace(
            finding,
            summary=" ".join([headline, *places[:1], f"It fails with {calls}."]),
            contrast=(Arm(label, found.replayed), finding.contrast[1]),
        )

    evidence = replace(evidence, pins=evidence.pins | drawn.pins | {RANDOMLY})
    # Hypothesis's search starts from a `random.Random()` or, in older versions, from `random`.
    searched = {draw.generator for draw in drawn.needed} <= {INSTANCES, RANDOM} and evidence.trials.can(
        WatchCounterexample
    )
    return (searched and with_counterexample(evidence, finding)) or Found(finding, evidence, with_seeds)


def _settings(evidence: Evidence, drawn: Drawn, command: str) -> list[tuple[str, str]]:
    """All that a person must set to see the failure, and when. Nothing, unless the repro sets just that."""
    seeds = evidence.witness.seeds
    calls = [
        (seeding_call(d.generator, seeds.startup if d.when == AT_IMPORT else seeds.test), _when(evidence, d))
        for d in drawn.needed
    ]
    settings = [(call, when) for call, when in calls if call and call in command]
    options = (f"--randomly-seed={seeds.test}", f"{SEED}={seeds.test}")
    return settings + [(o, "") for o in options if o in command] if len(settings) == len(calls) else []


def _when(evidence: Evidence, draw: Draw) -> str:
    if draw.when == AT_IMPORT:
        return " before the tests are imported"
    if evidence.condition.order is Order.ALONE:
        return " before the test and its fixtures"
    return " before the first test of the repro"
