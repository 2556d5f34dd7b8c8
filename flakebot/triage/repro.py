"""Choosing a command that fails on demand, and running it before it is believed."""

import io
import math
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flakebot.causes.inquiry import Inquiry
from flakebot.model.failure import HANG, Failure
from flakebot.model.result import Cause, Repro
from flakebot.model.trial import Condition, Isolation, Order, Seeds, Tally
from flakebot.probe.seeding import ENTROPY, INSTANCES, NUMPY, RANDOM, TORCH
from flakebot.reports.junit import parse_junit
from flakebot.reports.report import Report
from flakebot.reports.sites import files_of
from flakebot.runners.launcher import Finished, run_to_end
from flakebot.runners.protocol import Recipe
from flakebot.soak.bench import Bench
from flakebot.stats.intervals import lower_bound, runs_to_see
from flakebot.triage.shown import PYTEST_OUTPUT, Expected

CERTAINTY = 0.999
# A loop should end within this time even when every try passes, as it will once the test is fixed.
LONGEST_LOOP = 30.0
FEWEST_TRIES = 20
CHECKS = 2
JITTER_SECONDS = 0.15
KEPT_OUTPUT = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Candidate:
    command: str | None
    note: str = ""
    needs_flakebot: bool = False
    pinned: bool = False
    """Whether it is one run, with no seed set but those that the causes asked for."""


def find_repro(inquiry: Inquiry) -> Repro | None:
    bench = inquiry.bench
    bench.show("checking the repro")
    for candidate in _candidates(inquiry):
        if not bench.left:
            break
        if candidate.command and (repro := _check(inquiry, candidate)):
            if candidate.pinned:
                _name_seeds(inquiry, repro.command)
            return repro
    return None


def _name_seeds(inquiry: Inquiry, command: str) -> None:
    """A finding names a seed only once a command that sets it has failed."""
    for place, finding in enumerate(inquiry.findings):
        if reword := inquiry.with_seeds.get(finding.cause):
            inquiry.findings[place] = reword(command)


def replay_command(test: str, seeds: Seeds) -> str:
    return shlex.join(["flakebot", "soak", test, "--replay", ".".join(map(str, seeds))])


def _candidates(inquiry: Inquiry) -> Iterator[Candidate]:
    bench, witness = inquiry.bench, inquiry.witness
    command = bench.subject.runner.repro
    # Rust and Go are forced by editing a copy of the source, which a repro must not do.
    forced = None if inquiry.offers("pause") else inquiry.forced
    condition, tally = forced or (inquiry.condition, inquiry.tally)
    if condition.order is Order.SHUFFLED and witness.siblings and inquiry.offers("suite"):
        condition = replace(condition, order=Order.LISTED, siblings=witness.siblings)
    hang = math.ceil(bench.timeout(condition)) if inquiry.signature.kind == HANG else None
    recipe = Recipe(
        bench.test, replace(condition, isolation=Isolation.PROCESS), witness.seeds, inquiry.pins, 1, hang
    )

    # A busy machine can upset a forced order of threads, so that gets a loop.
    sure = forced and "stagger" not in condition.probes.get("schedule", {})
    # A command that sets no seed could pass its checks by luck.
    unpinned = (
        inquiry.found(Cause.UNSEEDED_RNG)
        and inquiry.offers("draws")
        and command(recipe) == command(replace(recipe, pins=frozenset()))
    )
    always = not tally.passes and not condition.load and (sure or not inquiry.passed)
    if not unpinned and (inquiry.certain or always):
        yield Candidate(command(recipe), pinned=inquiry.certain)
    if inquiry.certain:
        everything = {
            "hash",
            RANDOM,
            ENTROPY,
            INSTANCES,
            *(g for g in (NUMPY, TORCH) if f"import {g}" in inquiry.pins),
        }
        for pins in [everything] if unpinned else [{"hash"}, everything]:
            yield Candidate(command(replace(recipe, pins=inquiry.pins | pins)))
        if condition.order is Order.ALONE:
            yield Candidate(replay_command(bench.test, witness.seeds), needs_flakebot=True)
        recipe, tally = replace(recipe, pins=frozenset()), inquiry.tally

    slowed = 1 + condition.load * (1 if condition.one_core else 0.5)
    each = max(min(witness.seconds, (inquiry.passed or witness).seconds), 0.002) + _pauses(condition)
    # With one kind of isolation, a trial's time is already that of a whole process.
    whole = len(bench.subject.runner.isolations) == 1
    loops = [(Isolation.PROCESS, each * slowed if whole else bench.startup * slowed + each)]
    if Isolation.BATCH in bench.subject.runner.isolations and _repeatable(inquiry, condition):
        loops.append((Isolation.BATCH, each))
    rate = max(lower_bound(tally, 0.9), 0.5 / max(tally.runs, 1))
    needed = max(2 * runs_to_see(rate, CERTAINTY), FEWEST_TRIES)
    if whole:
        # A race's rate differs between machines, and these tries cost little.
        needed = max(needed, int(LONGEST_LOOP / 6 / loops[0][1]))
    for isolation, seconds in sorted(loops, key=lambda loop: max(needed * loop[1], LONGEST_LOOP * 2 / 3)):
        tries = min(needed, max(int(LONGEST_LOOP / seconds), runs_to_see(rate, 0.5), 3))
        note = f"It tries up to {tries:,} times, and stops at the first failure."
        if tries < runs_to_see(rate, CERTAINTY):
            note += f" The test failed {tally}, so a failure may take {seconds / rate:,.0f} s of trying."
        looped = replace(recipe, condition=replace(condition, isolation=isolation), repeats=tries)
        yield Candidate(command(looped), note)


def _pauses(condition: Condition) -> float:
    jitter = JITTER_SECONDS if condition.probes.get("schedule", {}).keys() & {"jitter", "stagger"} else 0.0
    return jitter + float(sum(hold[3] for hold in condition.probes.get("draws", {}).get("holds") or ()))


def _repeatable(inquiry: Inquiry, condition: Condition) -> bool:
    """Whether repeating in one process gives new tries, and no failure of its own."""
    if inquiry.forced or inquiry.pins or condition.order is not Order.ALONE:
        return False
    return inquiry.found_under.isolation is not Isolation.PROCESS and bool(inquiry.once(_passes_again))


def _passes_again(inquiry: Inquiry) -> bool:
    calm = replace(
        inquiry.found_under, isolation=Isolation.BATCH, load=0, one_core=False, probes={}, solo=True
    )
    return any(trial.position and trial.ran and not trial.failure for trial in inquiry.bench.run(calm, 6, 3))


def _check(inquiry: Inquiry, candidate: Candidate) -> Repro | None:
    assert candidate.command
    bench, checks, seconds = inquiry.bench, Tally(), 0.0
    while checks.runs < CHECKS and bench.left and (not checks.runs or seconds < min(2, bench.left / 2)):
        started = bench.lab.clock()
        if candidate.needs_flakebot:
            fresh = replace(inquiry.condition, isolation=Isolation.PROCESS)
            failed = any(map(inquiry.fails, bench.run(fresh, [inquiry.witness.seeds])))
        else:
            failed = _shows(inquiry, candidate.command)
        if not failed:
            return None
        checks, seconds = checks + Tally(1, 1), seconds + bench.lab.clock() - started
    if not checks.runs:
        return None
    return Repro(candidate.command, checks, seconds / checks.runs, candidate.needs_flakebot, candidate.note)


def _run(bench: Bench, command: str) -> Finished:
    checkout = bench.subject.checkout
    environ, root = checkout.launcher.environ, checkout.tree / checkout.root
    env = {"TMPDIR": str(checkout.scratch), "CARGO_TARGET_DIR": str(checkout.scratch / "cargo")}
    if bench.subject.runner.name == "pytest":
        env["PYTEST_ADDOPTS"] = f"{environ.get('PYTEST_ADDOPTS', '')} {PYTEST_OUTPUT}"
    if checkout.python:
        env["PATH"] = os.pathsep.join([os.path.dirname(checkout.python), environ.get("PATH", os.defpath)])
    if checkout.origin and (root / "src").is_dir() and not bench.foreign:
        # An editable install points at the original, where even bytecode must not be written.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root / "src"), environ.get("PYTHONPATH")]))
    argv = ["sh", "-c", command]
    return run_to_end(
        checkout.launcher,
        argv,
        cwd=checkout.tree,
        env=env,
        timeout=bench.left,
        keep=KEPT_OUTPUT,
        stop=bench.lab.stop,
    )


def _shows(inquiry: Inquiry, command: str) -> bool:
    bench, checkout = inquiry.bench, inquiry.bench.subject.checkout
    failure = replace(inquiry.witness.failure or Failure(inquiry.signature), signature=inquiry.signature)
    source = files_of(checkout.tree, checkout.root)
    expected = Expected(bench.subject.runner.name, failure, inquiry.condition, source)
    if not checkout.junit or expected.runner != "command":
        return expected.shown_by(_run(bench, command))
    # The launcher's processes remove and read the report, so a link in its place gains nothing.
    report = shlex.quote(os.path.join(checkout.root, checkout.junit))
    _run(bench, f"rm -f -- {report}")
    finished, written = _run(bench, command), _run(bench, f"cat -- {report}")
    junit = Report() if written.status else parse_junit(io.BytesIO(written.output.encode()), checkout.junit)
    return expected.shown_by(finished, junit)
