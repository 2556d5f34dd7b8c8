"""What every forge must do with code and CI."""

import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from flakebot.forges.errors import NotFound, TooLarge
from tests.support.world import git, until

DISPATCHED = """\
name: Trials
run-name: trials ${{ inputs.request }}
on: {workflow_dispatch: {inputs: {request: {type: string}}}}
jobs: {trials: {runs-on: ubuntu-latest, steps: [{run: "true"}]}}
"""


def fetch(repo, folder, *shas):
    access = repo.git_access()
    header = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "http.extraHeader",
        "GIT_CONFIG_VALUE_0": access.header,
    }
    git(folder, "init", "--quiet")
    git(folder, "fetch", "--quiet", access.url, *shas, env=header)


def test_code_is_read_at_a_ref(world, repo, tmp_path):
    odd = "docs/a b#c?%2e é.txt"
    first = world.commit({odd: b"one\r\n\xff", "empty": "", "big": "x" * 1_000_001})
    second = world.commit({odd: "two"})

    info = repo.info()
    assert (info.name, info.default_branch, info.private) == (world.repo, "main", True)
    assert (info.can_write, info.can_admin) == (True, False)
    assert repo.tip("main") == second
    assert [repo.file(odd, first), repo.file(odd, "main")] == [b"one\r\n\xff", b"two"]
    assert [repo.file(path, "main") for path in ("empty", "absent", "docs")] == [b"", None, None]
    with pytest.raises(TooLarge, match="big"):
        repo.file("big", "main")
    with pytest.raises(NotFound):
        repo.tip("mai")

    fetch(repo, tmp_path, first)
    assert git(tmp_path, "show", f"{first}:empty") == ""
    assert world.token not in repo.git_access().url + repr(repo.git_access())


def test_a_red_run_gives_its_jobs_log_artifacts_and_last_green_commit(world, repo, tmp_path):
    world.jobs = ("lint", "test (3.12)")
    green = world.commit({"a": "1"})
    for job in world.jobs:
        world.end_ci(green, "success", job=job)
    for content in "23":
        red = world.commit({"a": content})
        world.end_ci(red, "success", job="lint")
        log = "".join(f"line {i}\n" for i in range(300))
        run_id = world.end_ci(
            red, "failure", log, {"junit": {"junit.xml": "<testsuite/>"}}, job="test (3.12)"
        )

    run = repo.run(run_id)
    assert (run.workflow, run.event, run.sha, run.branch) == ("ci.yml", "push", red, "main")
    assert (run.attempt, run.conclusion, run.pull, run.from_fork) == (1, "failure", None, False)
    assert (repo.tested(run).head, repo.tested(run).base) == (red, green)

    jobs = {job.name: job for job in repo.jobs(run)}
    assert {name: job.conclusion for name, job in jobs.items()} == {
        "lint": "success",
        "test (3.12)": "failure",
    }
    repo.save_log(jobs["test (3.12)"], tmp_path / "log", limit=10**6)
    repo.save_log(jobs["test (3.12)"], tmp_path / "end", limit=500)
    whole, end = (tmp_path / "log").read_bytes(), (tmp_path / "end").read_bytes()
    assert b" line 0\n" in whole
    assert 400 < len(end) <= 500 and whole.endswith(b"\n" + end)

    (artifact,) = repo.artifacts(run)
    repo.save_artifact(artifact, tmp_path / "zip", limit=10**6)
    assert zipfile.ZipFile(tmp_path / "zip").read("junit.xml") == b"<testsuite/>"
    with pytest.raises(TooLarge, match="junit"):
        repo.save_artifact(artifact, tmp_path / "too-large", limit=10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["end", "log", "zip"]


def test_runs_that_were_missed_are_listed_and_a_rerun_is_a_new_attempt(world, repo):
    start = datetime.now(UTC)
    first = world.end_ci(world.commit({"a": "1"}), "success")
    sha = world.commit({"a": "2"})
    job = world.take_job(sha)
    assert [run.id for run in repo.runs(start)] == [first]
    assert repo.run(job.run_id).conclusion is None
    assert repo.last_green(repo.run(first)) is None

    job.finish("failure", artifacts={"junit": {"junit.xml": "old"}})
    assert [(run.id, run.attempt) for run in repo.runs(start)] == [(job.run_id, 1), (first, 1)]
    assert not list(repo.runs(datetime.now(UTC) + timedelta(minutes=1)))

    world.rerun(job.run_id)
    world.end_ci(sha, "success", artifacts={"junit": {"junit.xml": "new"}})
    run = next(repo.runs(start))
    assert (run.id, run.attempt, run.conclusion) == (job.run_id, 2, "success")
    assert [(job.attempt, job.conclusion) for job in repo.jobs(run)] == [(2, "success")]
    assert len(repo.artifacts(run)) == 1


@pytest.mark.parametrize("fork", [False, True], ids=["branch", "fork"])
def test_a_pull_request_is_compared_with_the_tree_without_its_change(world, repo, tmp_path, fork):
    root = world.commit({"a": "1"})
    opened = world.open_pull({"b": "1"}, title="Add b", body="Why", fork=fork)
    world.push(opened, {"c": "1"})
    run = repo.run(world.end_ci(opened.sha))
    assert (run.event, run.pull, run.branch, run.from_fork) == ("pull_request", opened.number, None, fork)

    (pull,) = repo.open_pulls()
    assert pull == repo.pull(opened.number)
    assert (pull.title, pull.body, pull.head_sha, pull.base_branch) == ("Add b", "Why", opened.sha, "main")
    assert (pull.open, pull.from_fork, pull.merged_as) == (True, fork, None)
    assert repo.merge_base(pull) == root
    assert repo.run_ids_on(pull.head_sha) == [run.id]

    tested = repo.tested(run)
    fetch(repo, tmp_path, tested.head, tested.base)
    assert git(tmp_path, "diff", "--name-only", tested.base, tested.head).split() == ["b", "c"]


def test_a_dispatched_workflow_gets_its_inputs_and_is_found_again(world, repo):
    start = datetime.now(UTC)
    world.commit({f"{world.workflows}/trials.yml": DISPATCHED})
    repo.dispatch("trials.yml", "main", {"request": "r-17"})
    job = world.take_job(workflow="trials.yml")
    assert job.inputs == {"request": "r-17"}

    (run,) = until(lambda: repo.dispatched("trials.yml", start))
    assert (run.id, run.title, run.conclusion) == (job.run_id, "trials r-17", None)
    with pytest.raises(NotFound):
        repo.dispatch("absent.yml", "main", {})
