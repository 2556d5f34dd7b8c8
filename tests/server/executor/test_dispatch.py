"""The bot, a forge, and runs of the workflow templates."""

import pytest

from flakebot.model.failure import Failure, Signature
from flakebot.model.profile import Profile
from flakebot.server.engines import TrialConfig
from flakebot.server.executor.messages import FILE_NAME, Attempt, Plan, Reply, decode, digest
from flakebot.settings.project import Environment
from tests.support.bot import TEST
from tests.support.errands import Errand
from tests.support.workflow_steps import execute, template
from tests.support.world import until

pytestmark = pytest.mark.usefixtures("errands")

SETTINGS = """
[environments.gpu]
executor = "ci"
env = { PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }

[profiles.default]
budget = 400
seed = 1
jobs = 1
"""
REMOTE = Environment(executor="ci", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def project(world, slopes):
    return {
        f"{world.workflows}/flakebot.yml": template(world.kind),
        ".flakebot.toml": SETTINGS,
        **source(slopes),
    }


def source(slopes):
    slope = f"import random\n\ndef slope():\n    return random.choice({slopes})\n\n"
    return {"tests/test_estimate.py": slope + "def test_slope():\n    assert slope() < 2\n"}


def dispatched(world):
    return world.take_job(workflow="flakebot.yml")


def send(job, reply, name=None):
    job.finish("success", "", {name or f"flakebot-{job.inputs['id']}": {FILE_NAME: reply.model_dump_json()}})


def test_on_gitea_head_and_base_run_apart_and_the_bot_calls_a_new_flake(gitea_world, start_bot):
    world = gitea_world
    bot = start_bot(world, poll_interval=1)
    base = world.commit(project(world, [1]))
    pull = world.open_pull(source([1, 3]))
    bot.ci(pull.sha, failing=[TEST], settle=False)

    first = dispatched(world)
    # The bot that comes back waits for the run that it began.
    bot.stop()
    bot.start()
    execute(world, first)
    second = dispatched(world)
    execute(world, second)
    bot.settle()

    assert (first.inputs["commit"], second.inputs["commit"]) == (pull.sha, base)
    assert first.run_id != second.run_id
    assert decode(first.inputs["request"]).seed == decode(second.inputs["request"]).seed
    (stored,) = bot.store.results.of_test(world.repo, TEST)
    result = stored.result
    assert (result.verdict, result.causes) == ("new-flake", ("unseeded-rng",))
    assert result.base.failures == 0 and result.base.runs == result.head.runs >= 60
    assert "`new-flake`" in world.bot_said(pull.number)[0] and world.status(pull.sha).state == "failure"
    assert not bot.lab.asked and not bot.errors()


def test_on_github_a_soak_runs_on_the_merge_that_ci_tested(github_world, start_bot):
    world = github_world
    bot = start_bot(world, poll_interval=0.3)
    world.commit(project(world, [1]))
    head = world.commit({"other": ""}, branch="change")
    base = world.commit(source([1, 3]))
    bench = TrialConfig(head, base, "gpu", REMOTE, Profile(runs=40, budget=None, seed=1, jobs=1), merge=True)
    errand = Errand(repo=world.repo, bench=bench, ask="soak")
    bot.core.queue.submit(errand)

    job = dispatched(world)
    assert bot.store.jobs.get(errand.id).queue == "remote"
    execute(world, job)
    bot.settle()
    result = errand.result(bot.store)
    assert result.verdict is None and result.head.runs == 40 and 0 < result.head.failures < 40


def test_runs_that_go_wrong_end_in_errors_that_say_how(github_world, start_bot):
    world = github_world
    bot = start_bot(world, poll_interval=0.3)
    sha = world.commit(project(world, [1]))

    def reason(name, respond=None, environment=REMOTE, **bench):
        bench = TrialConfig(sha, None, "gpu", environment, Profile(), **bench)
        errand = Errand(repo=world.repo, name=name, bench=bench, ask="triage")
        bot.core.queue.submit(errand)
        if respond:
            respond(dispatched(world))
        result = until(lambda: errand.result(bot.store), name)
        assert result.verdict == "error"
        return result.reason

    def cancelled_then_foreign(job):
        job.finish("cancelled")
        send(dispatched(world), Reply(request=digest("another")))

    def another_test(job):
        failure = Failure(Signature("tests/test_other.py::test_x"))
        trials = [Attempt(number=0, outcome="failed", failure=0)]
        send(
            job,
            Reply(
                request=digest(job.inputs["request"]), plan=Plan(runs=1), trials=trials, failures=[failure]
            ),
        )

    assert "left no artifact" in reason("set-up", lambda job: job.finish("failure"))
    assert "answers another request" in reason("foreign", cancelled_then_foreign)
    assert "another failure" in reason("stray", another_test)
    assert "ci_forks" in reason("fork", pull=1, fork=True)
    assert "`gone.yml` cannot be used" in reason(
        "gone", environment=Environment(executor="ci", workflow="gone.yml")
    )
    assert len(world.state.runs) == 1 + 4


def test_on_gitea_1_25_a_fork_is_never_dispatched_since_the_jobs_token_could_push(gitea_world, start_bot):
    bot = start_bot(gitea_world, ci_forks=True)
    sha = gitea_world.commit(project(gitea_world, [1]))
    errand = Errand(repo=gitea_world.repo, bench=TrialConfig(sha, None, "gpu", REMOTE, Profile(), 1, True))
    bot.core.queue.submit(errand)
    assert "needs Gitea 1.26" in until(lambda: errand.result(bot.store), "the refusal").reason
