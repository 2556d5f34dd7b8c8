"""The engine's questions, answered from runs on the repository's own runners.

Each commit has a run of its own. Jobs of one run can overwrite each other's artifacts, so in a shared run a
change could write that base fails too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from flakebot.forges.errors import Unsupported
from flakebot.model.errors import CannotRun
from flakebot.model.question import Question, Replay
from flakebot.model.result import Progress, Result, Verdict
from flakebot.model.scan import Scan
from flakebot.model.trial import Tally
from flakebot.server.context import check_forge
from flakebot.server.engines import TrialConfig, Watch
from flakebot.server.executor.dispatch import exchange
from flakebot.server.executor.messages import Action, ExecutorRequest, Reply, digest
from flakebot.server.jobs.task import Running

# What keeps a request within the forge's limit on inputs.
MOST_CHANGED, MOST_BEFORE = 200, 1000


class RemoteEngine:
    def __init__(self, job: Running, config: TrialConfig, watch: Watch) -> None:
        if config.fork and not job.bot.settings.ci_forks:
            raise CannotRun(
                "a fork's code does not go to the repository's runners unless the operator sets `ci_forks`"
            )
        if config.fork:
            try:
                check_forge(job.bot.forge, job.bot.settings)
            except Unsupported as error:
                raise CannotRun(str(error)) from None
        self._job, self._config, self._watch = job, config, watch
        self._mirror = job.bot.mirror(job.record.repo)
        self._runs: list[str] = []

    def tests(self, selection: Sequence[str] = ()) -> list[str]:
        return list(self._ask("head", "list", selection=selection).tests)

    def scan(self) -> Scan:
        """The bot draws every verdict itself, so what the job found still needs a triage."""
        said = self._ask("head", "sweep").sweep or Scan()
        entries = (
            replace(each, result=replace(each.result, verdict=Verdict.INCONCLUSIVE))
            if each.result.failure
            else each
            for each in said.entries
        )
        return replace(said, entries=tuple(entries))

    def soak(self, test: str, until_fail: bool = False) -> Result:
        try:
            said = self._ask("head", "soak", test=test, until_fail=until_fail).soak
            if said is None or said.verdict or said.head.runs > self._config.profile.runs:
                raise CannotRun(said.reason if said and said.reason else "the CI job did not soak the test")
        except CannotRun as error:
            return self._error(test, error)
        failure = said.failure if said.failure and said.failure.signature.test == test else None
        counted = Result(test, head=said.head, condition=said.condition, failure=failure, notes=said.notes)
        return self._sourced(counted)

    def triage(self, question: Question) -> Result:
        from flakebot.method.change import PROSE
        from flakebot.method.quarantine import did_not_apply
        from flakebot.server.executor import (
            conclusions,  # Its numerical imports would delay the first webhook.
        )

        test, replay = question.test, _shortened(question.replay)
        try:
            changed = self._changed()
            asked = {"test": test, "replay": replay, "explain": True}
            head = self._ask(
                "head",
                "search",
                signature=question.signature,
                changed=changed,
                in_order=bool(changed),
                **asked,
            )
            base = None
            if self._config.base and head.plan:
                base = self._ask("base", "count", plan=head.plan, in_order=head.in_order is not None, **asked)
            elif self._config.base:
                base = Reply(request="")  # With nothing to compare, base has no run.
        except CannotRun as error:
            return self._error(test, error)
        # A job's word is taken only where the change holds no code that could have written it.
        inert = head.inert and 0 < len(changed) < MOST_CHANGED and all(map(PROSE.search, changed))
        result = conclusions.triage(question, head, base, self._config.profile, inert=inert)
        if question.quarantine:
            why = "on the repository's own runners, every failure gets the full triage"
            result = replace(result, notes=(did_not_apply(why), *result.notes))
        # A repro is a shell command, and this one was written where the fork's code could rewrite it.
        return self._sourced(replace(result, repro=None) if self._config.fork else result)

    def fix(self, question: Question) -> Result:
        why = "a patch cannot be proven on the repository's own runners; run `flakebot fix` on such a machine"
        return self._error(question.test, CannotRun(why))

    def verify(self, test: str) -> Result:
        from flakebot.server.executor import conclusions

        try:
            if not self._config.base:
                raise CannotRun("there is no change to verify: head and base are the same tree")
            base = self._ask("base", "search", test=test)
            head = self._ask("head", "count", test=test, plan=base.plan) if base.plan else None
        except CannotRun as error:
            return self._error(test, error)
        return self._sourced(conclusions.verify(test, base, head, self._weakened(test, base)))

    def _ask(self, side: str, action: Action, **details: Any) -> Reply:
        config, test = self._config, details.get("test", "")
        self._watch(Progress(test, f"waiting for {side}'s run on the CI runners", Tally(), None, 0.0))
        commit, merge = config.head, config.base if config.merge and config.base else ""
        if side == "base" and config.base:
            commit, merge = config.base, ""
        # The same after a restart, or the job would not find its requests again.
        seed = int(digest(f"{self._job.record.id} {test}")[:8], 16)
        request = ExecutorRequest(
            action=action,
            commit=commit,
            merge=merge,
            environment=config.environment,
            profile=config.profile,
            seed=seed if config.profile.seed is None else config.profile.seed + 1,
            **details,
        )
        reply, url = exchange(self._job, request)
        self._runs.append(f"{side} in {url}")
        if reply.error:
            raise CannotRun(f"on {side}, {reply.error}")
        return reply

    def _changed(self) -> list[str]:
        head, base = self._config.head, self._config.base
        if not base:
            return []
        self._mirror.fetch(head, base)
        return self._mirror.changed_paths(self._mirror.merge_base(base, head) or base, head)[:MOST_CHANGED]

    def _weakened(self, test: str, base: Reply) -> list[str]:
        """Read from the mirror, which the change cannot talk round."""
        from flakebot.method.loosening import weaker
        from flakebot.method.strictness import strictness

        config = self._config
        if not base.failures or not config.base:
            return []
        failure = base.failures[0]
        file = failure.file or test.split("::")[0]
        path = file if config.environment.root == "." else f"{config.environment.root}/{file}"
        names = {failure.signature.function, test.split("[")[0].rpartition("::")[2].split("/")[0]} - {""}
        self._mirror.fetch(config.base, config.head)
        sources = (self._mirror.read(commit, path) or b"" for commit in (config.base, config.head))
        before, after = (strictness(each.decode("utf-8-sig", "replace"), file, names) for each in sources)
        structure, bounds = weaker(before, after)
        return structure + bounds

    def _error(self, test: str, error: CannotRun) -> Result:
        return self._sourced(Result(test, Verdict.ERROR, str(error)))

    def _sourced(self, result: Result) -> Result:
        runs, self._runs = self._runs, []
        note = f"The trials ran on the repository's own runners: {'; '.join(runs)}"
        return replace(result, notes=(*result.notes, note)) if runs else result


def _shortened(replay: Replay) -> Replay:
    """A file stands for its tests, so the earlier ones of a long order go by their files."""
    early, late = replay.before[:-MOST_BEFORE], replay.before[-MOST_BEFORE:]
    return replace(replay, before=(*dict.fromkeys(test.partition("::")[0] for test in early), *late))
