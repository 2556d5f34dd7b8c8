"""A running job of a `World`, with its own token and variables, that publishes scripted results.

job, taken = start_job(world, sha, pull)
job.publish({TEST: "flake"}, leg="3.12")      # returns what the step said
job.in_parallel(4, {TEST: "flake"})           # as four legs, each in a process of its own
"""

import multiprocessing
from datetime import date

from flakebot.forges.values import JOB_LOGINS
from flakebot.model.failure import Failure, Signature
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.result import Result, Verdict
from flakebot.model.step import StepReport, Triaged
from flakebot.model.trial import Tally
from flakebot.step.claim import log_lines
from flakebot.step.green import after_green
from flakebot.step.job import CiJob
from flakebot.step.publish import publish
from tests.support.bot import scripted


def report_of(verdicts, **more):
    def triaged(test, verdict):
        signature = Signature(test, "AssertionError", test.partition("::")[2], "assert slope() < 2")
        failure = Failure(signature, "assert 3 < 2", test.partition("::")[0], 2)
        if verdict == "quarantined":
            entry = QuarantineEntry(signature, date.max)
            return Triaged(failure, Result(test, Verdict.QUARANTINED, head=Tally(1, 2), quarantine=entry))
        return Triaged(failure, verdict and scripted(test, verdict, has_base=True))

    return StepReport(("pytest",), 1, tuple(triaged(*each) for each in verdicts.items()), **more)


class ActionsJob:
    def __init__(self, token, job, environ):
        self.token, self.job, self.environ = token, job, environ

    def publish(self, verdicts, leg="", settings="", **more):
        said, environ = [], self.environ | {"FLAKEBOT_JOB": leg}
        publish(report_of(verdicts, **more), self.job, self.token, settings.encode(), said.append, environ)
        return " ".join(said)

    def passes(self, leg=""):
        said = []
        after_green(self.job, self.token, said.append, self.environ | {"FLAKEBOT_JOB": leg})
        return " ".join(said)

    def log(self, verdicts, **more):
        return log_lines(report_of(verdicts, **more), self.job, self.environ)

    def in_parallel(self, legs, verdicts):
        processes = multiprocessing.get_context("forkserver")
        processes.set_forkserver_preload([__name__])
        with processes.Pool(legs, _keep, [processes.Barrier(legs)]) as pool:
            asks = [(self, verdicts, f"leg{number}") for number in range(legs)]
            return pool.starmap_async(_together, asks, chunksize=1).get(180)


_barriers = []


def _keep(barrier):
    _barriers.append(barrier)


def _together(job, verdicts, leg):
    _barriers[0].wait(120)
    return job.publish(verdicts, leg)


def start_job(world, sha, pull=None, right="write"):
    """Returns the step's view of the job, and the job itself, to `finish`."""
    taken = world.take_job(sha)
    environ = {"GITHUB_SERVER_URL": world.url, "GITHUB_REPOSITORY": world.repo, "GITHUB_SHA": sha}
    environ |= {"GITHUB_JOB": "test", "GITHUB_WORKFLOW": "ci.yml", "GITHUB_RUN_ID": str(taken.run_id)}
    environ["GITHUB_EVENT_NAME"] = "pull_request" if pull else "push"
    if world.kind == "gitea":
        number = world.api("GET", f"/actions/runs/{taken.run_id}")["run_number"]
        token, environ = taken.token, environ | {"GITEA_ACTIONS": "true", "GITHUB_RUN_NUMBER": str(number)}
    else:
        token = world.hub.token_for(JOB_LOGINS["github"])
        world.state.rights[JOB_LOGINS["github"]] = right
    event = {"pull_request": {"number": pull.number, "head": {"sha": sha}}} if pull else {}
    job = CiJob(
        world.kind, "main" if pull else "", branch="" if pull else "main", default_branch="main", event=event
    )
    return ActionsJob(token, job, environ), taken
