"""What only GitHub does: Apps, checks, merge commits, rate limits."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from flakebot.forges import values
from flakebot.forges.connect import connect
from flakebot.forges.errors import BadCredentials, NotFound, Refused, RetryLater
from flakebot.forges.etags import KeptReplies
from flakebot.forges.github import api_root
from tests.support.programs import missing
from tests.support.world import git


@pytest.fixture
def world(github_world):
    return github_world


@pytest.fixture
def app(world):
    world.use_app()
    return world.forge().repo(world.repo)


def test_the_fake_is_held_to_githubs_schemas(github_schemas):
    schemas = github_schemas or missing("GitHub's API description")
    faults = []
    labels = "/repos/{owner}/{repo}/labels"
    schemas.reply("GET", labels, 200, [{"id": 1, "name": "sound"}], faults)
    assert not faults
    schemas.reply("GET", labels, 200, [{"id": "one", "colour": "red"}], faults)
    schemas.request("POST", labels, {"limit": 1}, {"color": "red"}, faults)
    schemas.delivery("push", {"ref": 7}, faults)
    for named in ("'colour'", "$[0].id", "'limit'", "'name' is a required", "$.ref"):
        assert named in "\n".join(faults)


@pytest.mark.parametrize(
    ("web", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.example.org", "https://git.example.org/api/v3"),
    ],
)
def test_the_api_is_found_from_the_web_address(web, api):
    assert api_root(web) == api


def test_an_app_acts_under_its_own_name_and_replaces_dead_tokens(world, app):
    assert world.forge().me() == values.Identity(
        "flakebot[bot]", True, world.hub.app_rights, tuple(world.hub.app_events)
    )
    assert app.info().can_write is None
    app.open_issue("One", "")
    world.hub.expire_tokens()
    app.open_issue("Two", "")
    world.hub.expire_tokens()
    world.hub.installation += 1
    assert [(issue.title, issue.author) for issue in app.own_issues()] == [
        ("One", world.bot),
        ("Two", world.bot),
    ]
    assert app.git_access().secrets[0].startswith("ghs_")


def test_an_app_that_is_not_installed_or_not_known_says_so(world):
    with pytest.raises(NotFound, match="not installed"):
        connect("github", world.url, app_id=world.hub.app_id, app_key=world.hub.app_key).repo(
            world.repo
        ).info()
    with pytest.raises(BadCredentials):
        connect("github", world.url, app_id="99", app_key=world.hub.app_key).me()


def test_a_check_run_carries_all_its_annotations_within_the_limits(world, app):
    sha = world.commit({"a": "1"})
    notes = tuple(values.Annotation("a", line, "warning", "Flaky", "Why") for line in range(1, 121))
    app.set_check(sha, values.Check("flakebot", "neutral", "Flakes", "é" * 40_000, notes))
    assert [note["start_line"] for note in world.check(sha).annotations] == list(range(1, 121))
    app.set_check(sha, values.Check("flakebot", "success", "Fine", "No flakes"))
    assert (world.check(sha).conclusion, world.check(sha).annotations) == ("success", [])


def test_a_502_after_a_write_is_reported_and_the_write_is_not_sent_again(world, repo):
    world.hub.fail("POST", "/issues$", after_write=True)
    with pytest.raises(RetryLater, match="502"):
        repo.open_issue("Once", "")
    assert [issue.title for issue in repo.own_issues()] == ["Once"]


def test_limits_and_outages_say_how_long_to_wait(world, repo, pass_time):
    world.hub.limit_rate(42)
    with pytest.raises(RetryLater) as secondary:
        repo.open_pulls()
    with pytest.raises(RetryLater, match="not sent"):
        repo.open_issue("Too soon", "")
    assert len(world.hub.requests) == 1
    pass_time(42)
    with world.hub.outage(), pytest.raises(RetryLater):
        repo.open_pulls()
    assert repo.open_pulls() == []
    world.hub.requests_an_hour = 1
    with pytest.raises(RetryLater) as primary:
        repo.open_pulls()
    assert secondary.value.after == 42 and 3000 < primary.value.after <= 3600


def test_a_read_that_is_repeated_is_free_until_something_changes(world, repo):
    start, number = datetime.now(UTC), world.open_issue("Busy")
    first = [world.comment(number, "Hello") for _ in range(2)]
    repo._api.page_size = {"per_page": 1}

    def listed():
        before = len(world.hub.counted)
        return [each.id for each in repo.recent_comments(start)], len(world.hub.counted) - before

    assert listed() == (first, 2)
    # The last page is full, so its ETag would not show that another has begun.
    assert listed() == (first, 1)
    third = world.comment(number, "Again")
    assert listed()[0] == [*first, third]


def test_kept_replies_stay_within_their_limit():
    kept = KeptReplies(limit=2500)
    for address in "aabac":
        kept.keep(address, {"etag": address}, address * 100)
    assert [address for address in "abc" if kept.get(address)] == ["a", "c"]
    assert kept.get("c").text == "c" * 100


def test_threads_get_their_own_replies(world, repo):
    numbers = [world.open_issue("Issue") for _ in range(4)] * 5
    with ThreadPoolExecutor(4) as pool:
        assert [issue.number for issue in pool.map(repo.issue, numbers)] == numbers


def test_the_merge_that_ci_tested_is_known_after_the_base_moves_on(world, repo):
    root = world.commit({"a": "1"})
    pull = world.open_pull({"b": "1"})
    base = world.commit({"a": "2"})
    world.push(pull, {"b": "2"})
    run = repo.run(world.end_ci(pull.sha))
    tested = repo.tested(run)
    assert (tested.base, tested.merge_with_base) == (base, False)
    assert git(world.state.folder, "log", "-1", "--format=%P", tested.head).split() == [base, pull.sha]

    world.commit({"a": "3"})
    assert repo.tested(run) == values.Tested(pull.sha, base, merge_with_base=True)

    world.push(pull, {"b": "3"})
    job = world.take_job(pull.sha)
    job.checkout = pull.sha
    job.finish("failure")
    assert repo.tested(repo.run(job.run_id)) == values.Tested(pull.sha, root)


def test_a_log_cannot_pass_off_the_changes_own_commit_as_base(world, repo):
    base = world.commit({"a": "1"})
    pull = world.open_pull({"b": "broken"}, fork=True)
    broken = pull.sha
    job = world.take_job(world.push(pull, {"c": "1"}))
    job.checkout = None
    job.finish("failure", f"HEAD is now at 1234567 Merge {pull.sha} into {broken}")
    assert repo.tested(repo.run(job.run_id)).base == base


def test_a_forks_main_is_never_the_last_green_commit(world, repo):
    world.commit({"a": "1"})
    pull = world.open_pull({"b": "1"}, fork=True)
    world.state.runs[world.end_ci(pull.sha, "success")]["head_branch"] = "main"
    assert repo.last_green(repo.run(world.end_ci(world.commit({"a": "2"})))) is None


def test_a_rerun_keeps_passed_jobs_and_gives_the_newest_artifacts(world, repo, tmp_path):
    start, world.jobs = datetime.now(UTC), ("lint", "test")
    sha = world.commit({"a": "1"})
    run_id = world.end_ci(sha, "success", job="lint")
    with pytest.raises(Refused):
        repo.rerun_failed(run_id)
    world.end_ci(sha, "failure", artifacts={"junit": {"x": "old"}, "gone": {"x": ""}})
    first = repo.run(run_id)
    gone = next(artifact for artifact in repo.artifacts(first) if artifact.name == "gone")
    world.state.runs[run_id]["_artifacts"][1]["expired"] = True

    repo.rerun_failed(run_id)
    assert not list(repo.runs(start))
    world.end_ci(sha, "success", artifacts={"junit": {"x": "new"}})
    assert [job.conclusion for job in repo.jobs(first)] == ["success", "failure"]
    assert [job.conclusion for job in repo.jobs(repo.run(run_id))] == ["success", "success"]
    (newest,) = repo.artifacts(first)
    repo.save_artifact(newest, tmp_path / "zip", 1000)
    assert zipfile.ZipFile(tmp_path / "zip").read("x") == b"new"
    with pytest.raises(NotFound):
        repo.save_artifact(gone, tmp_path / "gone", 1000)
