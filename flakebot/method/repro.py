"""Choosing a command that fails on demand, and running it before it is believed.

Its output is read as a CI log is, and must show the same signature. For a hang it must show that a time limit
ended the test, and for a crash that the process died.
"""

import math
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from flakebot.causes.evidence import Evidence, Found
from flakebot.model.ambient import variation_of
from flakebot.model.condition import After, Condition
from flakebot.model.failure import HANG, Failure
from flakebot.model.interventions import Pause, WatchDraws
from flakebot.model.result import Cause, Finding, Repro
from flakebot.model.schedules import Paused
from flakebot.model.trial import Isolation, Order, Seeds, Tally
from flakebot.model.words import plural
from flakebot.probe.seeding import ENTROPY, INSTANCES
from flakebot.probe.states import NUMPY, RANDOM, TORCH
from flakebot.runners.launcher import Finished
from flakebot.runners.protocol import Recipe
from flakebot.runners.shell import in_a_copy
from flakebot.stats.intervals import lower_bound, runs_to_see
from flakebot.trials.trials import Trials

CERTAINTY = 0.999
# A loop should end within this time even when every try passes, as it will once the test is fixed.
LONGEST_LOOP = 30.0
FEWEST_TRIES = 20
CHECKS = 2
OTHER_HASH_SEEDS = 4
# Python then finds no cached bytecode, and writes none.
UNCACHED = {"PYTHONPYCACHEPREFIX": os.devnull}
# About how many times longer a run takes that way.
COMPILING = 8


@dataclass(frozen=True, slots=True)
class Candidate:
    command: str | None
    note: str = ""
    needs_flakebot: bool = False
    pinned: bool = False
    """Whether it is one run, with no seed set but those that the causes asked for."""


def find_repro(evidence: Evidence) -> tuple[Repro | None, tuple[Finding, ...]]:
    """With the findings, which name a seed only once a command that sets it has failed."""
    trials = evidence.trials
    trials.show("checking the repro")
    for candidate in _candidates(evidence):
        if not trials.budget.left:
            break
        if candidate.command and (repro := _check(evidence, candidate)):
            found = (answer for answer in evidence.answers if isinstance(answer, Found))
            worded = (
                f.with_seeds(repro.command) if f.with_seeds and candidate.pinned else f.finding for f in found
            )
            return repro, tuple(worded)
    return None, evidence.findings


def replay_command(test: str, seeds: Seeds) -> str:
    return shlex.join(["flakebot", "soak", test, "--replay", ".".join(map(str, seeds))])


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    trials, witness = evidence.trials, evidence.witness
    command = trials.runner.repro
    # Rust and Go are forced by editing a copy of the source, which a repro must not do.
    forced = None if trials.can(Pause) else evidence.forced
    condition, tally = forced or (evidence.condition, evidence.tally)
    if condition.order is Order.SHUFFLED and witness.siblings and trials.runner.serial:
        condition = condition.plus(After(witness.siblings, scope=condition.scope))
    hang = math.ceil(trials.timeout(condition)) if evidence.signature.kind == HANG else None
    recipe = Recipe(trials.test, condition.fresh(), witness.seeds, evidence.pins, 1, hang)

    for replay in evidence.replays:
        yield Candidate(command(replace(recipe, condition=recipe.condition.plus(replay), pins=frozenset())))
    # A busy machine can upset a forced order of threads, so that gets a loop.
    sure = forced and not condition.get(Paused)
    # A command that sets no seed could pass its checks by luck.
    unpinned = (
        evidence.found(Cause.UNSEEDED_RNG)
        and trials.can(WatchDraws)
        and command(recipe) == command(replace(recipe, pins=frozenset()))
    )
    always = not tally.passes and not condition.load and (sure or not evidence.passed)
    if not unpinned and (evidence.certain or always):
        yield Candidate(command(recipe), pinned=evidence.certain)
        for seeds in _other_hash_seeds(evidence):
            yield Candidate(command(replace(recipe, seeds=seeds)), pinned=True)
    if evidence.certain:
        everything = {
            "hash",
            RANDOM,
            ENTROPY,
            INSTANCES,
            *(g for g in (NUMPY, TORCH) if f"import {g}" in evidence.pins),
        }
        for pins in [everything] if unpinned else [{"hash"}, everything]:
            yield Candidate(command(replace(recipe, pins=evidence.pins | pins)))
        if condition.order is Order.ALONE and not (witness.seeds.states or variation_of(condition)):
            yield Candidate(replay_command(trials.test, witness.seeds), needs_flakebot=True)
        recipe, tally = replace(recipe, pins=frozenset()), evidence.tally

    slowed = 1 + condition.load * (1 if condition.one_core else 0.5)
    each = max(min(witness.seconds, (evidence.passed or witness).seconds), 0.002)
    each += sum(intervention.delay for intervention in condition.interventions)
    # With one kind of isolation, a trial's time is already that of a whole process.
    whole = len(trials.runner.isolations) == 1
    loops = [(Isolation.PROCESS, each * slowed if whole else trials.startup * slowed + each)]
    if Isolation.BATCH in trials.runner.isolations and _repeatable(evidence, condition):
        loops.append((Isolation.BATCH, each))
    rate = max(lower_bound(tally, 0.9), 0.5 / max(tally.runs, 1))
    needed = max(2 * runs_to_see(rate, CERTAINTY), FEWEST_TRIES)
    if whole:
        # A race's rate differs between machines, and these tries cost little.
        needed = max(needed, int(LONGEST_LOOP / 6 / loops[0][1]))
    elif condition.load and len(loops) > 1:
        # So does a rate under load, even between a trial and the repro's own loop.
        needed = max(needed, int(LONGEST_LOOP / 3 / (each * slowed)))
    for isolation, seconds in sorted(loops, key=lambda loop: max(needed * loop[1], LONGEST_LOOP * 2 / 3)):
        tries = min(needed, max(int(LONGEST_LOOP / seconds), runs_to_see(rate, 0.5), 3))
        note = f"It tries up to {plural(tries, 'time')}, and stops at the first failure."
        if tries < runs_to_see(rate, CERTAINTY):
            note += f" The test failed {tally}, so a failure may take {seconds / rate:,.0f} s of trying."
        looped = replace(recipe, condition=replace(condition, isolation=isolation), repeats=tries)
        yield Candidate(command(looped), note)


def _other_hash_seeds(evidence: Evidence) -> Iterator[Seeds]:
    for _ in range(OTHER_HASH_SEEDS if evidence.found(Cause.HASH_ORDER) else 0):
        for trial in evidence.unpinned().sample(evidence.condition.fresh(), failures=1).failing[:1]:
            yield trial.seeds


def _repeatable(evidence: Evidence, condition: Condition) -> bool:
    """Whether repeating in one process gives new tries, and no failure of its own."""
    if evidence.forced or evidence.pins or condition.order is not Order.ALONE:
        return False
    return evidence.found_under.isolation is not Isolation.PROCESS and bool(evidence.once(_passes_again))


def _passes_again(evidence: Evidence) -> bool:
    calm = replace(evidence.found_under.idle().uninstrumented(), isolation=Isolation.BATCH, solo=True)
    return any(
        trial.position and trial.ran and not trial.failure for trial in evidence.trials.run(calm, 6, 3)
    )


def _check(evidence: Evidence, candidate: Candidate) -> Repro | None:
    assert candidate.command
    trials, checks, seconds = evidence.trials, Tally(), 0.0
    while (
        checks.runs < CHECKS
        and trials.budget.left
        and (not checks.runs or seconds < min(2, trials.budget.left / 2))
    ):
        started = trials.budget.spent
        if candidate.needs_flakebot:
            fresh = evidence.condition.fresh()
            failed = any(map(evidence.fails, trials.run(fresh, [evidence.witness.seeds])))
        else:
            failed = _shows(evidence, candidate.command)
        if not failed:
            return None
        checks, seconds = checks + Tally(1, 1), seconds + trials.budget.spent - started
    if not checks.runs:
        return None
    each = seconds / checks.runs
    # A set that is written out in the source can have another order on a first run than from cached bytecode.
    doubtful = evidence.found(Cause.HASH_ORDER) and "PYTHONHASHSEED=" in candidate.command
    if (
        doubtful
        and trials.budget.left > 2 * COMPILING * each
        and not _shows(evidence, candidate.command, UNCACHED)
    ):
        return None
    return Repro(candidate.command, checks, each, candidate.needs_flakebot, candidate.note)


def _run(trials: Trials, always: Mapping[str, str], command: str, variables: Mapping[str, str]) -> Finished:
    checkout = trials.checkout
    environ, source = checkout.launcher.environ, checkout.tree / checkout.root / "src"
    env = {**always, **variables}
    if checkout.origin and source.is_dir() and not trials.foreign:
        # An editable install points at the original, where even bytecode must not be written.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(source), environ.get("PYTHONPATH")]))
    return trials.source.shell(trials.subject, command, env, trials.budget.left)


def _shows(evidence: Evidence, command: str, variables: Mapping[str, str] | None = None) -> bool:
    failure = replace(evidence.witness.failure or Failure(evidence.signature), signature=evidence.signature)
    return run_repro(evidence.trials, command, failure, evidence.condition, evidence.leaves_files, variables)


def run_repro(
    trials: Trials,
    command: str,
    failure: Failure,
    condition: Condition,
    leaves_files: bool,
    variables: Mapping[str, str] | None = None,
) -> bool:
    """Whether the command shows that failure."""
    command = in_a_copy(command) if leaves_files else command
    return trials.runner.shows(command, failure, condition, partial(_run, trials, variables or {}))
