"""Judging what became of a test from the events of its process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.trial import Outcome, Seeds, Trial
from flakebot.reports.report import clip
from flakebot.reports.sites import Source, locate
from flakebot.runners.node.failures import does_not_load, read_failure
from flakebot.runners.node.ids import node_id, within
from flakebot.runners.node.process import ENDINGS, Event, Ran
from flakebot.runners.programs.worker import failed

KEPT_OUTPUT = 3000


@dataclass(frozen=True, slots=True)
class Judge:
    ran: Ran
    seeds: Seeds
    source: Source
    whole: bool = True
    """Whether a trial's time includes the start of the tool."""

    def trial(self, test: str, file: str, names: Sequence[str], alone: bool = False) -> Trial:
        """The worst of the tests with these names. An empty name stands for the file as a whole.

        If they ran `alone`, whatever else failed the process is theirs too, such as an unhandled rejection.
        """
        result, seeds = self.ran.result, self.seeds
        own = [e for e in self.ran.events if e.file == file and (e.name in names or "" in names)]
        ends = [event for event in own if event.kind in ENDINGS]
        unended = {event.name for event in own if event.kind == "begin"} - {event.name for event in ends}
        seen = ends[-1].seen if ends else {}
        in_tests = max(sum(event.seconds for event in ends), 1e-6)
        seconds = result.seconds if self.whole or not result.started else in_tests
        if bad := next((event for event in ends if event.kind == "failed"), None):
            return replace(failed(self._failure(test, bad), seeds, seconds), seen=bad.seen)
        if unended:
            return failed(self._died(test), seeds, result.seconds)
        if any(event.kind == "passed" for event in ends):
            if result.status and alone and not any(event.kind == "failed" for event in self.ran.events):
                return failed(self._died(test), seeds, result.seconds)
            return Trial(Outcome.PASSED, seeds, seconds, seen=seen)
        if ends:
            return Trial(Outcome.SKIPPED, seeds, seconds, note=f"{test} is skipped")
        return self._unreached(test, file, names, alone)

    def before(self, file: str, names: Sequence[str]) -> list[str]:
        """The declared tests that began before these did."""
        events = self.ran.events
        place = next(
            (n for n, e in enumerate(events) if e.kind == "begin" and e.file == file and e.name in names), 0
        )
        declared = {(e.file, e.name) for e in events if e.kind == "found"}
        declared -= {(e.file, e.name) for e in events if e.kind == "skipped"}
        earlier = (e for e in events[:place] if e.kind == "begin" and (e.file, e.name) in declared)
        others = (e for e in earlier if e.file != file or not any(within(name, e.name) for name in names))
        return list(dict.fromkeys(node_id(event.file, event.name) for event in others))

    def _unreached(self, test: str, file: str, names: Sequence[str], alone: bool) -> Trial:
        ran, seeds = self.ran, self.seeds
        status, found, said = ran.result.status, ran.names(file, "found"), ran.said[-KEPT_OUTPUT:]
        if not ran.names(file, "load"):
            return Trial(Outcome.NOT_RUN, seeds, note=f"{file} was not run: {said}")
        if status == 0 and not found:
            if "" in names:  # To `node --test`, any script is a test.
                return Trial(Outcome.PASSED, seeds, ran.result.seconds)
            return Trial(Outcome.SKIPPED, seeds, note=f"{file} runs no test")
        if status and not found:
            return failed(does_not_load(test, said), seeds, ran.result.seconds)
        known = not found or any(within(name, each) or not name for name in names for each in found)
        if status != 0 and known and (alone or not found):  # In a hook, or as the file was loaded.
            return failed(self._died(test), seeds, ran.result.seconds)
        why = "the process ended before it" if status != 0 and known else f"{file} has no such test"
        return Trial(Outcome.NOT_RUN, seeds, note=f"{test} did not run: {why}")

    def _failure(self, test: str, event: Event) -> Failure:
        failure = read_failure(test, event.file, event.error)
        return locate(replace(failure, file=event.file), self.source) if failure.file else failure

    def _died(self, test: str) -> Failure:
        status = self.ran.result.status
        if status is None:
            return Failure(Signature(test, HANG), "no result within the time limit")
        said = f"the process ended with status {status}\n{self.ran.said[-KEPT_OUTPUT:]}"
        return Failure(Signature(test, CRASH), clip(said))
