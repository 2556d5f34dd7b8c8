"""The CI job's side: run what the request asks on the one commit that is checked out."""

import random
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flakebot.bot.executor.messages import MAX_TRIALS, Attempt, Plan, Reply, Request, decode, digest
from flakebot.causes.inquiry import readings
from flakebot.causes.registry import ORDER, explain
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import Failure, Signature
from flakebot.model.question import Question
from flakebot.model.trial import Condition, Isolation, Order, Outcome, Seeds, Trial
from flakebot.runners.protocol import Checkout
from flakebot.soak.bench import Bench
from flakebot.soak.lab import SEED_BITS, Lab
from flakebot.triage.change import Change
from flakebot.triage.ci_order import as_in_ci, ci_condition, run_in_order
from flakebot.triage.contact import does_not_build, first_contact, why_not_run
from flakebot.triage.engine import Engine
from flakebot.triage.hunt import Hunt, Lead
from flakebot.triage.loop import open_inquiry, run_like_ci
from flakebot.triage.outward import Reach
from flakebot.triage.repro import find_repro
from flakebot.triage.verdict import EVERY_TIME
from flakebot.workspaces.interpreter import find_python
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import snapshots

# The number of trials is fixed before they run, to see about this many failures. The bot looks at them once.
FAILURES_WANTED = 100
# The first trials are fresh processes, the only ones that vary hash seeds and imports.
FRESH = 8
ROUND = 200
SEARCH_SHARE = 0.7


def answer(text: str, folder: Path, python: str | None) -> Reply:
    """Trouble after the request is understood goes into the reply, where the bot can show it."""
    request = decode(text)
    try:
        fields = _run(request, Repository(folder), python)
    except UserError as error:
        fields = {"error": str(error)}
    return Reply(request=digest(text), **fields)


def _run(request: Request, repository: Repository, python: str | None) -> dict[str, Any]:
    _check_commit(repository, request)
    top, place = repository.top, request.environment
    profile = replace(request.profile, env={**place.env, **request.profile.env})
    like = Checkout(top, top, root=place.root, runner=place.runner, command=place.command, junit=place.junit)
    like = replace(like, python=find_python(python, top / place.root, top))
    with snapshots(repository, None, like) as copies:
        if request.action in ("search", "count"):
            lab = Lab(copies.head, None, profile, request.changed)
            try:
                if request.plan:
                    return _repeat(lab, request, request.plan)
                return _search(lab, request)
            finally:
                lab.close()
        with Engine(copies.head, None, profile) as engine:
            if request.action == "soak":
                return {"soak": engine.soak(request.test, request.until_fail)}
            if request.action == "sweep":
                return {"sweep": engine.sweep()}
            return {"tests": engine.tests(request.selection)}


def _check_commit(repository: Repository, request: Request) -> None:
    """A workflow that forgets `ref` checks out the default branch, which would then excuse any change."""
    listed = subprocess.run(["git", "rev-parse", "HEAD", "HEAD^@"], cwd=repository.top, capture_output=True)
    head, *parents = listed.stdout.decode().split() or [""]
    merged = {request.commit, request.merge} <= {head, *parents}
    if not (merged if request.merge else head == request.commit):
        wanted = " merged with ".join(filter(None, (request.commit, request.merge)))
        raise CannotRun(f"the workflow checked out {head}, and not {wanted}; compare it with the template")


def _budget(request: Request) -> float:
    return request.profile.budget or 60.0


def _search(lab: Lab, request: Request) -> dict[str, Any]:
    bench = Bench(lab, request.test, _budget(request) * SEARCH_SHARE)
    run_like_ci(bench, Question(request.test, request.signature, request.replay))
    contact = first_contact(bench)
    if does_not_build(contact.head):
        return _pack([(0, contact.head)]) | {"plan": Plan(runs=1)}
    if contact.head.outcome is Outcome.NOT_RUN:
        raise CannotRun(why_not_run(request.test, contact.head))
    hunt = Hunt(bench, request.signature, request.replay)
    lead = hunt.run(contact.head)
    if lead is None:
        counts = hunt.unamplified()
        if not counts.runs:
            raise CannotRun(why_not_run(request.test, contact.head))
        tried = [f"No failure {each}" for each in hunt.tried()]
        others = [trials[0].failure for trials in counts.failing.values()]
        in_order = _in_order(bench, request, hunt.reach, hunt.alone.condition)
        fields = _pack([], others, in_order) | _circumstances(bench, request)
        return fields | {"searched": counts.tally(), "ruled_out": tried, "notes": hunt.notes}

    inquiry = open_inquiry(bench, lead.series.condition, lead.series.counts(), lead.signature, lead.as_ci)
    explain(inquiry, ORDER)
    passed = lead.as_ci is not None or lead.series.tally().passes > 0
    condition = inquiry.found_under if lead.as_ci is not None else lead.series.condition
    if not passed and hunt.suite and not hunt.suite.tally().passes:
        # Base may pass after an earlier test that the change took away.
        condition = hunt.suite.condition
    plan = _plan(lab, lead, condition, inquiry.witness.seeds)
    counting = Bench(lab, request.test, _budget(request) / 2)
    counting.limit, counting.startup, counting.env, counting.read = (
        bench.limit,
        bench.startup,
        bench.env,
        bench.read,
    )
    counted = _count(counting, request, plan)
    in_order = _in_order(bench, request, hunt.reach, condition)
    fields = (
        _pack(counted, [inquiry.witness.failure], in_order)
        | _circumstances(bench, request)
        | {
            "plan": plan.model_copy(update={"runs": max((number + 1 for number, _ in counted), default=1)}),
            "passed": passed,
            "searched": lead.series.tally(lead.signature),
            "as_ci": lead.as_ci,
            "notes": [*([] if in_order else hunt.notes), *lead.series.notes],
        }
    )
    bench.started += counting.spent
    inquiry.deadline += counting.spent
    if not request.explain:
        return fields | {"bounds": _bounds(lab, request, plan)}
    explain(inquiry)
    repro = find_repro(inquiry)
    return fields | {"findings": inquiry.findings, "ruled_out": inquiry.ruled_out, "repro": repro}


def _repeat(lab: Lab, request: Request, plan: Plan) -> dict[str, Any]:
    bench = Bench(lab, request.test, _budget(request))
    run_like_ci(bench, Question(request.test, replay=request.replay))
    first = first_contact(bench).head
    if does_not_build(first) or first.outcome is Outcome.NOT_RUN:
        return _pack([(0, first)])
    replayed = bench.run(_condition(bench, plan), [plan.witness]) if plan.witness else []
    counted = _count(bench, request, plan)
    return (
        _pack(counted, [], _in_order(bench, request, None, Condition()))
        | _circumstances(bench, request)
        | {
            "replayed": [trial.failure.signature for trial in replayed if trial.failure],
            "bounds": () if request.explain else _bounds(lab, request, plan),
        }
    )


def _circumstances(bench: Bench, request: Request) -> dict[str, Any]:
    read = bench.read if "footprint" in bench.subject.runner.probes else None
    inert = Change(bench.subject.checkout.tree, request.changed).is_inert(read)
    return {"options": request.replay.options if bench.env else (), "inert": inert}


def _in_order(
    bench: Bench, request: Request, reach: Reach | None, counted: Condition
) -> list[tuple[int, Trial]] | None:
    """With a budget of its own, and the same seeds in both jobs. Base's job has no `reach`."""
    if not request.in_order or (reach and _circumstances(bench, request)["inert"]):
        return None
    again = Bench(bench.lab, request.test, _budget(request))
    again.limit, again.env = replace(bench.limit), bench.env
    condition = ci_condition(again, request.replay, reach or Reach(), counted)
    if condition is None:
        return None
    dice = random.Random(f"{request.seed} in order")
    startup, hash_seed = dice.getrandbits(SEED_BITS), dice.getrandbits(SEED_BITS)
    row = [Seeds(dice.getrandbits(SEED_BITS), startup, hash_seed) for _ in range(ROUND)]
    row = as_in_ci(row, request.replay, first=True)
    numbers = {seeds: number for number, seeds in enumerate(row)}
    trials = run_in_order(again, again.subject, condition, row, again.left)
    bench.started += again.spent
    return list({numbers[trial.seeds]: trial for trial in trials}.items())


def _plan(lab: Lab, lead: Lead, condition: Condition, witness: Seeds) -> Plan:
    runner = lab.head.runner
    amplifiers = [each.probes for each in runner.amplifiers(replace(condition, probes={}))]
    # A batch can invent failures, and nothing would audit that on the other commit.
    isolation = next(
        kind
        for kind in runner.isolations
        if kind is not Isolation.BATCH and condition.isolation in (Isolation.BATCH, kind)
    )
    rate = lead.series.tally(lead.signature).rate
    return Plan(
        runs=min(max(round(FAILURES_WANTED / rate) if 0 < rate < 1 else 0, EVERY_TIME), MAX_TRIALS),
        isolation=isolation,
        order=condition.order,
        scope=condition.scope,
        siblings=condition.siblings,
        threads=condition.threads,
        load=condition.load,
        one_core=condition.one_core,
        solo=condition.solo,
        amplifier=amplifiers.index(condition.probes)
        if condition.probes and condition.probes in amplifiers
        else None,
        witness=witness,
    )


def _condition(bench: Bench, plan: Plan) -> Condition:
    condition = Condition(**plan.model_dump(exclude={"runs", "amplifier", "witness"}), env=bench.env)
    amplifiers = dict(enumerate(bench.subject.runner.amplifiers(condition)))
    return condition if plan.amplifier is None else amplifiers.get(plan.amplifier, condition)


def _count(bench: Bench, request: Request, plan: Plan) -> list[tuple[int, Trial]]:
    """Both jobs come to the same seeds, whatever else each has drawn."""
    dice, condition = random.Random(request.seed), _condition(bench, plan)
    drawn = [Seeds(*(dice.getrandbits(SEED_BITS) for _ in Seeds._fields)) for _ in range(plan.runs)]
    forked = condition.isolation is not Isolation.PROCESS
    row = [drawn[0]._replace(test=s.test) if forked and i >= FRESH else s for i, s in enumerate(drawn)]
    numbers = {seeds: number for number, seeds in enumerate(row)}
    trials = bench.run(replace(condition, isolation=Isolation.PROCESS), row[:FRESH], bench.left / 2)
    for start in range(FRESH, plan.runs, ROUND):
        trials += bench.run(condition, row[start : start + ROUND])
    return list({numbers[trial.seeds]: trial for trial in trials}.items())


def _bounds(lab: Lab, request: Request, plan: Plan) -> list[tuple[str, float]]:
    """As they are at run time, wherever they are written."""
    if "checks" not in lab.head.runner.probes:
        return []
    watched = Condition(plan.isolation, Order.ALONE, probes={"checks": {}})
    seen = readings(Bench(lab, request.test, _budget(request) / 4).run(watched, 4), "checks")
    return [(each["parameter"], each["bound"]) for each in max(seen, key=len, default={}).values()]


def _pack(
    trials: list[tuple[int, Trial]],
    first: Sequence[Failure | None] = (),
    in_order: list[tuple[int, Trial]] | None = None,
) -> dict[str, Any]:
    failures: dict[Signature, Failure] = {}
    for failure in filter(None, (*first, *(trial.failure for _, trial in (*trials, *(in_order or ()))))):
        failures.setdefault(failure.signature, failure)
    places = {signature: place for place, signature in enumerate(failures)}

    def attempts(row: list[tuple[int, Trial]]) -> list[Attempt]:
        return [
            Attempt(
                number=number, outcome=t.outcome, failure=places[t.failure.signature] if t.failure else None
            )
            for number, t in row
        ]

    return {
        "trials": attempts(trials),
        "in_order": None if in_order is None else attempts(in_order),
        "failures": list(failures.values()),
        "absent": next((trial.note or trial.outcome for _, trial in trials if not trial.ran), ""),
    }
