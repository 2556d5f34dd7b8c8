"""Gathering, for the gate, what is known of one test's failure beside its counts."""

from dataclasses import dataclass
from functools import cached_property

from flakebot.method.change import Change
from flakebot.method.comparison import Comparison
from flakebot.method.first_trials import FirstTrials
from flakebot.method.gate import Excuse, Findings, flaws_that_matter
from flakebot.model.ambient import variation_of
from flakebot.model.gap import Gap
from flakebot.model.question import Question
from flakebot.model.result import Verdict
from flakebot.model.trial import Tally
from flakebot.trials.trials import Trials


@dataclass(frozen=True, slots=True)
class Judged:
    comparison: Comparison
    """The one that gives the verdict."""
    in_order: Comparison | None
    as_ci: Tally | None
    """Head's count as CI runs the test, if the comparison ran it in some other way."""


@dataclass(frozen=True)
class Circumstances:
    trials: Trials
    question: Question
    first: FirstTrials

    def inert(self, complete: bool = False) -> bool:
        """Asked anew each time, since the next trial may read a changed file."""
        return self._change.is_inert(self.trials.read, complete)

    def flaws(self) -> tuple[Gap, ...]:
        return flaws_that_matter((*self.trials.flaws, *self.first.borrowed), self.trials.read)

    def excuse(self, judged: Judged) -> Excuse:
        trials, comparison, profile = self.trials, judged.comparison, self.trials.source.profile
        always = comparison.decision.verdict is Verdict.BROKEN
        in_order = judged.in_order.pairs if judged.in_order else None
        findings = Findings(
            self.question,
            comparison.signature,
            comparison.pairs,
            always,
            judged.as_ci is not None,
            in_order,
            inert=self.inert(complete=not always and (in_order is None or in_order.head.runs > 0)),
            options=(*profile.args, *(self.question.replay.options if trials.variables else ())),
            limit_is_ours=not profile.timeout,
            variation=variation_of(comparison.condition),
            unvaried=judged.as_ci or Tally(),
        )
        return Excuse(findings, self.flaws(), trials.read, self.question.unrun)

    @cached_property
    def _change(self) -> Change:
        return Change(self.trials.checkout.tree, self.trials.source.changed)
