"""Merge queues, gate jobs, jobs that may fail, and `fail-fast`: none may keep a sound commit red."""

import pytest

from flakebot.ci.untested.gates import is_gate
from flakebot.ci.untested.jobs import UnrunFinder
from flakebot.ci.untested.workflow import read_jobs
from flakebot.settings.project import parse_project
from tests.server.test_every_run import REPORT, job, project
from tests.server.test_untested import CHECK, FAILED, PULL, TESTS, workflow
from tests.support.bot import PROJECT, TEST, junit
from tests.support.github_state import now
from tests.support.world import until

ALLS_GREEN = {"uses": "re-actors/alls-green@release/v1", "with": {"jobs": "${{ toJSON(needs) }}"}}
GATE = {"needs": ["test"], "if": "always()", "steps": [ALLS_GREEN]}
IGNORE_DOCS = '[ci]\nignore_jobs = ["Doc*"]'
RESULT = "${{ needs.test.result }}"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (ALLS_GREEN, True),
        ({"if": "contains(needs.*.result, 'failure')", "run": "exit 1"}, True),
        ({"run": f'test "{RESULT}" = success'}, True),
        (
            {"run": f'if [[ "{RESULT}" != success || -z "$A" ]]; then\n  echo "::error::no"\n  exit 1\nfi'},
            True,
        ),
        ({"run": 'for r in $ALL; do [ "$r" = success ] || exit 1; done', "env": {"ALL": RESULT}}, True),
        ({"run": "echo '${{ toJson(needs) }}' | jq -e 'all(.result == \"success\")'"}, True),
        ({"run": "jq -e 'all(.result == \"success\")' <<< '${{ toJson(needs) }}'"}, True),
        ({"run": "exit 1"}, False),
        ({"run": f"test {RESULT} = success && make e2e"}, False),
        ({"run": f"test {RESULT} = success && test -f dist/app"}, False),
        ({"run": f'test {RESULT} = success && test -z "$(git status -s)"'}, False),
        ({"run": f"test {RESULT} = success && jq -e .ok report.json"}, False),
        ({"run": f"test {RESULT} = success && test ${{{{ needs.test.outputs.score }}}} -gt 5"}, False),
        ({"run": f"echo {RESULT} | ./check.sh"}, False),
        ({"run": f"$TOOL {RESULT} [all]"}, False),
        ({"uses": "org/deploy@v1", "with": {"after": RESULT}}, False),
    ],
)
def test_a_gate_is_a_job_that_only_reads_results(step, expected):
    (spec,) = read_jobs(workflow({"gate": GATE | {"steps": [step]}}), {}.get)
    assert is_gate(spec) is expected


MATRIX = {"matrix": {"include": [{"v": "old", "new": False}, {"v": "next", "new": True}]}}
TRIAL = TESTS | {"name": "on ${{ matrix.v }}", "strategy": MATRIX, "continue-on-error": "${{ matrix.new }}"}


@pytest.mark.parametrize(
    ("jobs", "red", "skipped", "uncounted"),
    [
        ({"test": TESTS, "gate": GATE}, ["test", "gate"], [], ["gate"]),
        ({"test": TESTS, "gate": GATE}, ["gate"], [], []),
        ({"test": TESTS | {"continue-on-error": True}, "gate": GATE}, ["test", "gate"], [], ["test"]),
        ({"test": TRIAL}, ["on old", "on next"], [], ["on next"]),
        ({"test": TESTS | {"continue-on-error": "${{ vars.LAX }}"}}, ["test"], [], []),
        ({"test": TESTS | {"continue-on-error": True}, "e2e": CHECK}, ["test"], ["e2e"], []),
        ({"docs": TESTS, "test": TESTS}, ["docs", "test"], [], ["docs"]),
        ({"docs": TESTS, "test": TESTS | {"needs": "docs"}}, ["docs"], ["test"], []),
    ],
)
def test_which_red_jobs_do_not_count(jobs, red, skipped, uncounted):
    ignores = parse_project(IGNORE_DOCS.encode()).ci.ignores
    finder = UnrunFinder(PULL, workflow(jobs), {}.get, skipped=skipped, ran=red, ignores=ignores)
    assert finder.uncounted(red, run_passed=False) == uncounted


def test_a_gate_or_an_ignored_job_that_was_skipped_left_nothing_untested():
    jobs = workflow({"test": TESTS, "gate": GATE | {"if": ""}, "docs": CHECK})
    assert UnrunFinder(PULL, jobs, {}.get, ignores="docs".__eq__).unrun(FAILED) == ()


def test_a_flake_is_excused_beside_a_gate_an_ignored_job_and_one_that_may_fail(world, start_bot):
    bot = start_bot(world)
    jobs = job("test", "pytest") + job("next", "pytest", "continue-on-error: true") + job("docs", "make docs")
    jobs += job("gate", f"test {RESULT} = success", "needs: test, if: always()")
    path = f"{world.workflows}/ci.yml"
    world.commit(PROJECT | {path: f"on: pull_request\njobs:\n{jobs}", ".flakebot.toml": IGNORE_DOCS})
    pull = world.open_pull({"a": "1"})
    world.end_ci(pull.sha, artifacts=REPORT, job="test")
    for name in ("next", "docs", "gate"):
        world.end_ci(pull.sha, job=name)
    bot.read(pull.sha)
    status = world.status(pull.sha)
    assert status.state == "success"
    assert set(status.description.partition("1 flake. Not counted: ")[2].split(", ")) == {
        "next",
        "docs",
        "gate",
    }


def test_jobs_that_a_flake_got_cancelled_are_rerun_and_an_unzipped_report_is_read(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    project(world, ci=f"on: pull_request\njobs:\n{job('test', 'pytest')}{job('other', 'pytest')}")
    pull = world.open_pull({"a": "1"})
    unzipped = {"junit.xml": junit([TEST]).encode(), "test-report.html": b"<html>"}
    run_id = world.end_ci(pull.sha, artifacts=unzipped, job="test")
    world.end_ci(pull.sha, "cancelled", job="other")
    bot.read(pull.sha)
    (first,) = bot.store.runs.on_commit(world.repo, pull.sha)
    assert [(len(each.failures), each.cut_short) for each in first.jobs] == [(1, ""), (0, "")]
    assert (world.status(pull.sha).state, world.state.runs[run_id]["run_attempt"]) == ("failure", 2)

    until(lambda: now() > world.state.runs[run_id]["run_started_at"], "the next second")
    for name in ("test", "other"):
        world.end_ci(pull.sha, "success", job=name)
    bot.read(pull.sha, 2)
    assert world.status(pull.sha).state == "success"


def test_each_commit_of_a_merge_queue_gets_a_status_against_the_target_branch(github_world, start_bot):
    world, bot = github_world, start_bot(github_world)
    main = project(world, ci=f"on: merge_group\njobs:\n{job('test', 'pytest')}")
    pulls = [world.open_pull({name: "1"}) for name in "abc"]
    queue = [None]
    for pull in pulls:
        queue.append(world.state.enqueue(world.state.pulls[pull.number], on=queue[-1]))
    _, green, flaky, faulty = queue
    bot.lab.verdicts[pulls[2].sha] = "regression"
    bot.ci(green)
    bot.ci(flaky, failing=[TEST])
    bot.ci(faulty, failing=[TEST])

    assert [world.status(sha).state for sha in queue[1:]] == ["success", "success", "failure"]
    assert [(config.head, config.base) for _, config, _ in bot.lab.asked] == [(flaky, main), (faulty, main)]
    (said,) = world.bot_said(pulls[2].number)
    assert "merge queue" in said and "`regression`" in said
    assert not world.bot_said(pulls[0].number) and not world.status(pulls[2].sha)


def test_a_push_run_on_the_queues_branch_counts_and_a_flake_after_the_merge_is_the_branchs(
    github_world, start_bot
):
    world, bot = github_world, start_bot(github_world)
    project(world, ci=f"on: push\njobs:\n{job('test', 'pytest')}")
    pull = world.open_pull({"a": "1"})
    sha = world.state.enqueue(world.state.pulls[pull.number])
    bot.ci(sha)
    assert world.status(sha).state == "success"

    world.state.git("update-ref", "refs/heads/main", sha)
    world.state.pushed("writer")
    world.end_ci(sha, artifacts=REPORT)
    until(world.issues, "the issue")
    bot.read(sha, 2)
    assert "1 flake" in world.status(sha).description and not world.bot_said(pull.number)
