"""A job that only asks the engine one question, for tests of where and when jobs run."""

from typing import ClassVar

import pytest

from flakebot.model.question import Question
from flakebot.server import experiments, routing
from flakebot.server.engines import TrialConfig
from flakebot.server.jobs.task import Task
from flakebot.server.queue.ticket import TRIALS, Ticket
from tests.support.results import TEST


class Errand(Task):
    kind: ClassVar[str] = "errand"
    bench: TrialConfig
    name: str = ""
    ask: str = "soak"
    priority: int = 10
    until_fail: bool = False

    def ticket(self):
        return Ticket(self.name, f"Errand {self.name}", TRIALS, self.priority)

    def run(self, job):
        experiments.run(job, self.bench, [experiments.Ask(self.ask, Question(TEST), self.until_fail)])

    def result(self, store):
        return next((stored.result for stored in store.results.of_job(self.id)), None)


@pytest.fixture
def errands():
    routing.KINDS.append(Errand)
    yield
    routing.KINDS.remove(Errand)
