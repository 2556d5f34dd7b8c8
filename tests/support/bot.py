"""The bot in the test's own process, on a `World`, with real webhooks and queues and a scripted engine.

    def test_a_flake(world, start_bot):
        bot = start_bot(world)                    # keywords are operator's settings
        sha = world.commit(PROJECT)
        bot.ci(sha, failing=[TEST])               # returns once the bot has done all that follows
        bot.lab.verdicts[sha] = "regression"      # by head commit or by test; the default is a flake

One bot runs at a time, since a process has one DBOS.
"""

import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
import uvicorn

from flakebot.model.bisection import Bisection, Onset
from flakebot.model.patch import Repair
from flakebot.model.result import Progress, Proof, Result, Verdict
from flakebot.model.scan import Scan
from flakebot.model.trial import Tally
from flakebot.server import service
from flakebot.server.context import open_bot
from flakebot.server.jobs.retry import retry
from flakebot.settings.bot import BotSettings
from tests.support.results import FLAKE, TEST
from tests.support.world import until

PROJECT = {"tests/test_estimate.py": "def test_slope():\n    assert slope() < 2\n"}


def junit(failing=(), passing=(), message="assert 3 < 2"):
    """As pytest writes it."""

    def entry(test, fails):
        path, _, name = test.partition("::")
        function = name.partition("[")[0]
        source = f"def {function}():\n&gt;       assert slope() &lt; 2"
        trace = f"{source}\nE       AssertionError\n\n{path}:2: AssertionError"
        said = message.replace("&", "&amp;").replace("<", "&lt;")
        failure = f'<failure message="AssertionError: {said}">{trace}</failure>' if fails else ""
        module = path.removesuffix(".py").replace("/", ".")
        return f'<testcase classname="{module}" name="{name}" time="0.1">{failure}</testcase>'

    cases = [*(entry(test, True) for test in failing), *(entry(test, False) for test in passing)]
    return f'<testsuites><testsuite name="pytest">{"".join(cases)}</testsuite></testsuites>'


def scripted(test, verdict, has_base):
    always, never = Tally(60, 60), Tally(0, 60)
    head, base = {
        "flake": (FLAKE.head, FLAKE.base),
        "new-flake": (FLAKE.head, Tally(0, 2000)),
        "regression": (always, never),
        "broken": (always, always),
        "inconclusive": (Tally(1, 60), never),
        "not-reproduced": (never, never),
    }[verdict]
    found = FLAKE if "flake" in verdict else Result(test)
    return replace(found, test=test, verdict=Verdict(verdict), head=head, base=base if has_base else None)


class ScriptedLab:
    """`verdicts` holds a verdict's name, a `Result` or an exception, for a head commit or a test."""

    def __init__(self):
        self.verdicts = {}
        self.present = [TEST]
        self.held = set()
        """Head commits whose trials go on until they are stopped or taken out of here."""
        self.asked = []
        """`(kind, bench, question or test)` for each call."""
        self.scanned = Scan(1)
        self.bisection = Bisection(Onset.UNSETTLED)
        self.bisected = []
        """The bench of each bisection."""

    def bisect(self, mirror, default_branch, bench, question, watch, stop):
        self.bisected.append(bench)
        return Result(question.test, head=Tally(9, 100), base=Tally(0, 100), bisection=self.bisection)

    @contextmanager
    def open(self, mirror, default_branch, bench, watch, stop):
        mirror.fetch(*filter(None, (bench.head, bench.base)))
        # GitHub's CI tests a merge commit, where a test knows only the pull request's head.
        merged = mirror.parents(bench.head)[1:] if bench.pull else []
        head = next(iter(merged), bench.head)
        if isinstance(problem := self.verdicts.get(head), Exception):
            raise problem
        yield ScriptedEngine(self, bench, head, watch, stop)


class ScriptedEngine:
    def __init__(self, lab, bench, head, watch, stop):
        self.lab, self.bench, self.head, self.watch, self.stop = lab, bench, head, watch, stop

    def _script(self, kind, what, test):
        self.lab.asked.append((kind, self.bench, what))
        self.watch(Progress(test, kind, Tally(1, 10), None, 0.5))
        until(lambda: self.head not in self.lab.held or self.stop.is_set(), "trials to be let go")
        return self.lab.verdicts.get(self.head) or self.lab.verdicts.get(test)

    def tests(self, selection=()):
        return [test for test in self.lab.present if test.startswith(tuple(selection) or "")]

    def triage(self, question):
        said = self._script("triage", question, question.test) or "flake"
        if isinstance(said, Result):
            return said
        if said == "not-reproduced" and question.in_history and question.passed_on_same_tree:
            return replace(scripted(question.test, said, self.bench.base), verdict=Verdict.FLAKE)
        result = scripted(question.test, said, self.bench.base)
        if result.failure and question.signature:
            return replace(result, failure=replace(result.failure, signature=question.signature))
        return result

    def soak(self, test, until_fail=False):
        said = self._script("soak", test, test)
        return said if isinstance(said, Result) else Result(test, head=Tally(3, self.bench.profile.runs))

    def verify(self, test):
        said = self._script("verify", test, test)
        return said if isinstance(said, Result) else Result(test, Proof.FIXED, "", Tally(0, 900), FLAKE.base)

    def fix(self, question):
        said = self._script("fix", question, question.test)
        return said if isinstance(said, Result) else replace(FLAKE, repair=Repair(why_not="None fits."))

    def scan(self):
        return self.lab.scanned


class RunningBot:
    """`core` is the `Bot` itself. `stop` and `start` keep the data folder and the webhook's address."""

    expects_bugs = False

    def __init__(self, world, data, webhooks=True, lab=None, **settings):
        self.world, self.lab, self._stack = world, lab or ScriptedLab(), ExitStack()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        own = {name.removeprefix("FLAKEBOT_").lower(): value for name, value in world.bot_env().items()}
        own |= {"data": data, "poll_interval": 3600 if webhooks else 0.3, "retry_delay": 0.1, "drain": 0}
        self.settings = own | {"nightly": False} | settings
        if webhooks:
            world.send_webhooks_to(f"{self.url}/webhook")
        self.start()

    def start(self, **settings):
        self.settings |= settings
        self.core = replace(open_bot(BotSettings(**self.settings)), engines=self.lab)
        self.store = self.core.store
        self._stack.callback(self.core.close)
        self._stack.enter_context(service.working(self.core))
        server = uvicorn.Server(uvicorn.Config(service.create_app(self.core), log_config=None))
        thread = threading.Thread(target=server.run, args=([self._listener.dup()],), daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(setattr, server, "should_exit", True)
        until(lambda: server.started, "the bot to listen")

    def stop(self):
        self._stack.close()

    def close(self):
        self.stop()
        self._listener.close()

    def settle(self):
        until(lambda: not self.store.jobs.unfinished(), "the bot to finish its jobs")

    def ci(self, sha, failing=(), passing=(), job=None, settle=True, **report):
        """End a one-job run with a JUnit artifact, wait until the bot has it, and return the run's id."""
        before = len(self.store.runs.on_commit(self.world.repo, sha))
        artifacts = (
            {"junit": {"junit.xml": junit(failing, passing, **report)}} if failing or passing else None
        )
        run_id = self.world.end_ci(sha, "failure" if failing else "success", artifacts=artifacts, job=job)
        self.read(sha, before + 1, settle)
        return run_id

    def read(self, sha, runs=1, settle=True):
        until(lambda: len(self.store.runs.on_commit(self.world.repo, sha)) >= runs, "the run to be stored")
        if settle:
            self.settle()

    def case(self, number):
        return self.store.cases.by_number(self.world.repo, number)

    def errors(self):
        return [job for job in self.store.jobs.recent(limit=1000) if job.state == "error"]


@pytest.fixture
def start_bot(tmp_path, monkeypatch):
    """Fails the test if a job met a bug, even one that a retry got past."""
    started = []

    def retry_soon(*args, **kwargs):
        then = retry(*args, **kwargs)
        return replace(then, delay=min(then.delay, 0.2))

    monkeypatch.setattr("flakebot.server.jobs.runner.retry", retry_soon)

    def start(world, **options):
        started.append(RunningBot(world, tmp_path / f"data{len(started)}", **options))
        return started[-1]

    yield start
    for bot in started:
        buggy = [
            job for job in bot.store.jobs.recent(limit=1000) if 0 < job.faults < 3 or "a bug" in job.note
        ]
        bot.close()
        assert bot.expects_bugs or not buggy
