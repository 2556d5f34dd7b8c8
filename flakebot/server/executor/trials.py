"""The CI job's side: run what the request asks on the one commit that is checked out."""

import math
import random
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from flakebot.causes.registry import ORDER, explain
from flakebot.causes.samples import readings
from flakebot.executors.local import LocalExecutor
from flakebot.method.change import Change
from flakebot.method.ci_order import ci_condition
from flakebot.method.engine import Engine, replay_of
from flakebot.method.first_trials import does_not_build, first_trials, why_not_run
from flakebot.method.replay import as_in_ci, in_ci_order, run_in_order
from flakebot.method.repro import find_repro
from flakebot.method.search import Reproduction, Search
from flakebot.method.triage import CAUSES_SHARE
from flakebot.method.verdict import EVERY_TIME
from flakebot.model.condition import Condition, Variables
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import Failure, Signature
from flakebot.model.interventions import WatchChecks
from flakebot.model.question import Question
from flakebot.model.trial import Isolation, Outcome, Seeds, Trial
from flakebot.runners.protocol import Checkout
from flakebot.server.executor.messages import (
    MAX_TRIALS,
    Attempt,
    ExecutorRequest,
    Plan,
    Reply,
    decode,
    digest,
)
from flakebot.trials.dice import SEED_BITS, Dice
from flakebot.trials.trials import Trials
from flakebot.workspaces.interpreter import find_python
from flakebot.workspaces.repository import Repository
from flakebot.workspaces.snapshots import snapshots

# The number of trials is fixed before they run, to see about this many failures. The bot looks at them once.
FAILURES_WANTED = 100
# The first trials are fresh processes, the only ones that vary hash seeds and imports.
FRESH = 8
ROUND = 200
SEARCH_SHARE = 0.7

Numbered = list[tuple[int, Trial]]
"""Trials, each with its place in the row of seeds that both jobs share."""


def answer(text: str, folder: Path, python: str | None) -> Reply:
    """Trouble after the request is understood goes into the reply, where the bot can show it."""
    request = decode(text)
    try:
        fields = _run(request, Repository(folder), python)
    except UserError as error:
        fields = {"error": str(error)}
    return Reply(request=digest(text), **fields)


def _run(request: ExecutorRequest, repository: Repository, python: str | None) -> dict[str, Any]:
    _check_commit(repository, request)
    top, place = repository.top, request.environment
    profile = replace(request.profile, env={**place.env, **request.profile.env})
    like = Checkout(top, top, root=place.root, runner=place.runner, command=place.command, junit=place.junit)
    like = replace(like, python=find_python(python, top / place.root, top))
    with (
        snapshots(repository, None, like) as copies,
        closing(LocalExecutor(copies.head, None, profile, request.changed)) as source,
    ):
        engine, budget = Engine(source), _budget(request)
        if request.action == "soak":
            return {"soak": engine.soak(request.test, request.until_fail)}
        if request.action == "sweep":
            return {"sweep": engine.scan()}
        if request.action == "list":
            return {"tests": engine.tests(request.selection)}
        replay = replay_of(Question(request.test, request.signature, request.replay))
        trials = Trials(
            source, request.test, budget if request.plan else budget * SEARCH_SHARE, replay=replay
        )
        fields = _repeat(trials, request, request.plan) if request.plan else _search(trials, request)
        return fields | {"options": replay.options if trials.variables else (), "inert": _inert(trials)}


def _check_commit(repository: Repository, request: ExecutorRequest) -> None:
    """A workflow that forgets `ref` checks out the default branch, which would then excuse any change."""
    head, *parents = (repository.ask("rev-parse", "HEAD", "HEAD^@") or "").split() or [""]
    wanted = list(filter(None, (request.commit, request.merge)))
    # Where one of the two contains the other, git makes no merge commit.
    needed_no_merge = head in wanted and all(
        repository.ask("merge-base", "--is-ancestor", each, head) is not None for each in wanted
    )
    if not (needed_no_merge or (request.merge and set(parents) == set(wanted))):
        named = " merged with ".join(wanted)
        raise CannotRun(f"the workflow checked out {head}, and not {named}; compare it with the template")


def _budget(request: ExecutorRequest) -> float:
    return request.profile.budget or 60.0


def _search(trials: Trials, request: ExecutorRequest) -> dict[str, Any]:
    first = first_trials(trials)
    if does_not_build(first.head):
        return _pack([(0, first.head)]) | {"plan": Plan(runs=1)}
    # A plan cannot carry a variation to the other commit's job.
    search = Search(trials, request.signature, request.replay, surveyed=False)
    found = search.run(first.runnable(request.test).head)
    if found is None:
        counts = search.unamplified()
        if not counts.runs:
            raise CannotRun(why_not_run(request.test, first.head))
        others = [ran[0].failure for ran in counts.failing.values()]
        fields = _pack([], others, _in_order(trials, request, search, search.alone.condition))
        tried = [f"No failure {each}" for each in search.tried()]
        return fields | {"searched": counts.tally(), "ruled_out": tried, "notes": search.scopes.notes}

    evidence, suite = explain(found.evidence(trials.budget.until(CAUSES_SHARE)), ORDER), search.scopes.suite
    passed = found.as_ci is not None or found.count.tally().passes > 0
    condition = found.count.condition if found.as_ci is None else evidence.found_under
    if not passed and suite and not suite.tally().passes:
        # Base may pass after an earlier test that the change took away.
        condition = suite.condition
    plan, left = _plan(trials, found, condition, evidence.witness.seeds), trials.budget.left
    counted = _count(trials.anew(_budget(request) / 2), request, plan)
    in_order = _in_order(trials, request, search, condition)
    fields = _pack(counted, [evidence.witness.failure], in_order) | {
        "plan": plan.model_copy(update={"runs": max((number + 1 for number, _ in counted), default=1)}),
        "passed": passed,
        "searched": found.count.tally(found.signature),
        "as_ci": found.as_ci,
        "notes": [*(() if in_order else search.scopes.notes), *found.count.notes],
    }
    if not request.explain:
        return fields | {"bounds": _bounds(trials, request, plan)}
    rest = trials.anew(max(left, 1.0))
    evidence = explain(replace(evidence, trials=rest, budget=rest.budget.until(CAUSES_SHARE)))
    repro, findings = find_repro(evidence)
    return fields | {"findings": findings, "ruled_out": evidence.ruled_out, "repro": repro}


def _repeat(trials: Trials, request: ExecutorRequest, plan: Plan) -> dict[str, Any]:
    first = first_trials(trials).head
    if does_not_build(first) or first.outcome is Outcome.NOT_RUN:
        return _pack([(0, first)])
    replayed = trials.run(_condition(trials, plan), [plan.witness]) if plan.witness else []
    return _pack(_count(trials, request, plan), [], _in_order(trials, request, None, Condition())) | {
        "replayed": [trial.failure.signature for trial in replayed if trial.failure],
        "bounds": () if request.explain else _bounds(trials, request, plan),
    }


def _inert(trials: Trials) -> bool:
    return Change(trials.checkout.tree, trials.source.changed).is_inert(trials.read)


def _in_order(
    trials: Trials, request: ExecutorRequest, search: Search | None, counted: Condition
) -> Numbered | None:
    """With a budget of its own, and the same seeds in both jobs. Base's job has made no search."""
    if not request.in_order or (search and _inert(trials)):
        return None
    replay = request.replay
    condition = (
        ci_condition(trials, replay, search.scopes, counted) if search else in_ci_order(trials, replay)
    )
    if condition is None:
        return None
    row = as_in_ci(Dice(request.seed).seeds(ROUND, Isolation.FORK), replay, first=True)
    return _numbered(
        row, run_in_order(trials.anew(_budget(request)), trials.subject, condition, row, math.inf)
    )


def _numbered(row: Sequence[Seeds], ran: Sequence[Trial]) -> Numbered:
    numbers = {seeds: number for number, seeds in enumerate(row)}
    return list({numbers[trial.seeds]: trial for trial in ran}.items())


def _plan(trials: Trials, found: Reproduction, condition: Condition, witness: Seeds) -> Plan:
    amplifiers = [each.instruments for each in trials.runner.amplifiers(condition.uninstrumented())]
    amplified = condition.instruments and condition.instruments in amplifiers
    rate = found.count.tally(found.signature).rate
    return Plan(
        runs=min(max(round(FAILURES_WANTED / rate) if 0 < rate < 1 else 0, EVERY_TIME), MAX_TRIALS),
        # A batch can invent failures, and nothing would audit that on the other commit.
        isolation=condition.unbatched().isolation,
        order=condition.order,
        scope=condition.scope,
        siblings=condition.siblings,
        threads=condition.threads,
        load=condition.load,
        one_core=condition.one_core,
        solo=condition.solo,
        amplifier=amplifiers.index(condition.instruments) if amplified else None,
        witness=witness,
    )


def _condition(trials: Trials, plan: Plan) -> Condition:
    condition = plan.condition().plus(trials.natural().get(Variables))
    amplifiers = dict(enumerate(trials.runner.amplifiers(condition)))
    return condition if plan.amplifier is None else amplifiers.get(plan.amplifier, condition)


def _count(trials: Trials, request: ExecutorRequest, plan: Plan) -> Numbered:
    """Both jobs come to the same seeds, whatever else each has drawn."""
    dice, condition = random.Random(request.seed), _condition(trials, plan)
    drawn = [Seeds(*(dice.getrandbits(SEED_BITS) for _ in Seeds._fields)) for _ in range(plan.runs)]
    forked = condition.isolation is not Isolation.PROCESS
    row = [drawn[0]._replace(test=s.test) if forked and i >= FRESH else s for i, s in enumerate(drawn)]
    ran = trials.run(condition.fresh(), row[:FRESH], trials.budget.left / 2)
    for start in range(FRESH, plan.runs, ROUND):
        ran += trials.run(condition, row[start : start + ROUND])
    return _numbered(row, ran)


def _bounds(trials: Trials, request: ExecutorRequest, plan: Plan) -> list[tuple[str, float]]:
    """As they are at run time, wherever they are written."""
    if not trials.can(WatchChecks):
        return []
    watched = Condition(plan.isolation).plus(WatchChecks())
    seen = readings(trials.anew(_budget(request) / 4).run(watched, 4), WatchChecks)
    return [(each["parameter"], each["bound"]) for each in max(seen, key=len, default={}).values()]


def _pack(
    ran: Numbered,
    first: Sequence[Failure | None] = (),
    in_order: Numbered | None = None,
) -> dict[str, Any]:
    failures: dict[Signature, Failure] = {}
    for failure in filter(None, (*first, *(trial.failure for _, trial in (*ran, *(in_order or ()))))):
        failures.setdefault(failure.signature, failure)
    places = {signature: place for place, signature in enumerate(failures)}

    def attempts(row: Numbered) -> list[Attempt]:
        return [
            Attempt(
                number=number, outcome=t.outcome, failure=places[t.failure.signature] if t.failure else None
            )
            for number, t in row
        ]

    return {
        "trials": attempts(ran),
        "in_order": None if in_order is None else attempts(in_order),
        "failures": list(failures.values()),
        "absent": next((trial.note or trial.outcome for _, trial in ran if not trial.ran), ""),
    }
