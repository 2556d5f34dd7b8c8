"""Gathering, for the gate, what is known of one test's failure beside its counts."""

from dataclasses import dataclass
from functools import cached_property

from flakebot.model.gap import Gap
from flakebot.model.question import Question
from flakebot.model.result import Verdict
from flakebot.soak.bench import Bench
from flakebot.triage.change import Change
from flakebot.triage.comparison import Comparison
from flakebot.triage.contact import Contact
from flakebot.triage.gate import Excuse, Findings, flaws_that_matter


@dataclass(frozen=True)
class Grounds:
    bench: Bench
    question: Question
    contact: Contact

    def inert(self, complete: bool = False) -> bool:
        """Asked anew each time, since the next trial may read a changed file."""
        return self._change.is_inert(self._read, complete)

    def flaws(self) -> tuple[Gap, ...]:
        return flaws_that_matter((*self.bench.lab.flaws, *self.contact.borrowed), self._read)

    def excuse(self, comparison: Comparison, in_order: Comparison | None, amplified: bool) -> Excuse:
        profile, always = self.bench.lab.profile, comparison.decision.verdict is Verdict.BROKEN
        findings = Findings(
            self.question,
            comparison.signature,
            comparison.pairs,
            always,
            amplified,
            in_order.pairs if in_order else None,
            inert=self.inert(complete=not always and (in_order is None or in_order.pairs.head.runs > 0)),
            options=(*profile.args, *(self.question.replay.options if self.bench.env else ())),
            limit_is_ours=not profile.timeout,
        )
        return Excuse(findings, self.flaws(), self._read, self.question.unrun)

    @property
    def _read(self) -> set[str] | None:
        return self.bench.read if "footprint" in self.bench.subject.runner.probes else None

    @cached_property
    def _change(self) -> Change:
        return Change(self.bench.subject.checkout.tree, self.bench.lab.changed)
