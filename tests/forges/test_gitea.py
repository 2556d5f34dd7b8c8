"""What only Gitea does."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.forges import run_ids
from flakebot.forges.connect import connect
from flakebot.forges.errors import NotFound, RetryLater, Unsupported
from tests.support.gitea import free_port
from tests.support.gitea_world import GiteaWorld


@pytest.fixture
def world(gitea_world):
    return gitea_world


def test_runs_are_caught_up_among_other_repositories_runs(gitea_server, world, repo):
    start, ours = datetime.now(UTC), []
    with GiteaWorld(gitea_server) as other:
        for content in "12":
            other.take_job(other.commit({"a": content}))
            ours.insert(0, world.end_ci(world.commit({"a": content})))
    assert [run.id for run in repo.runs(start)] == ours
    assert [run.id for run in world.forge("owner").repo(world.repo).runs(start)] == ours
    with pytest.raises(Unsupported):
        repo.rerun_failed(ours[0])


def test_in_an_organisation_only_those_known_to_push_may_command(gitea_server, world):
    org = f"org-{world.repo.partition('/')[2]}"
    world.api("POST", "//orgs", username=org)
    world.api("POST", f"//orgs/{org}/repos", name="shop")
    world.api("PUT", f"//repos/{org}/shop/collaborators/stranger", permission="write")
    world.api("PUT", f"//repos/{org}/shop/collaborators/reader", permission="read")

    def add_team(code, *members):
        units = {"repo.code": code, "repo.issues": "write", "repo.pulls": "read"}
        team = world.api(
            "POST", f"//orgs/{org}/teams", name=code, units_map=units, includes_all_repositories=True
        )
        for member in members:
            world.api("PUT", f"//teams/{team['id']}/members/{member}")

    def allowed(*scopes):
        token = gitea_server.token("flakebot", ["write:repository", "write:issue", "read:user", *scopes])
        repo = connect("gitea", world.url, token=token).repo(f"{org}/shop")
        return [login for login in ("owner", "writer", "reader", "stranger") if repo.can_write(login)]

    add_team("write", "flakebot", "writer")
    assert allowed() == ["owner", "writer", "stranger"]
    add_team("read", "reader")
    assert allowed("read:organization") == ["writer", "stranger"]
    assert allowed() == []


def test_a_server_that_is_down_is_worth_another_try():
    with pytest.raises(RetryLater, match="cannot reach"):
        connect("gitea", f"http://127.0.0.1:{free_port()}", token="token").me()


@given(st.sets(st.integers(1, 200), min_size=1, max_size=20), st.randoms())
def test_every_runs_id_is_found_in_any_order_trying_few_ids_twice(ids, random):
    numbers = {run_id: number for number, run_id in enumerate(sorted(ids), start=1)}
    index, tried = run_ids.RunIds(), []
    for run_id in random.sample(sorted(ids), len(ids)):
        assert index.find(numbers[run_id], lambda guess: tried.append(guess) or numbers.get(guess)) == run_id
    assert len(tried) <= 2 * max(ids)


def test_a_long_search_pauses_and_carries_on():
    index, far = run_ids.RunIds(), {run_ids.MAX_TRIES + 500: 1}
    with pytest.raises(RetryLater):
        index.find(1, far.get)
    assert index.find(1, far.get) == run_ids.MAX_TRIES + 500


def test_the_search_for_a_deleted_run_ends():
    with pytest.raises(NotFound):
        run_ids.RunIds().find(2, {3: 1, 9: 3}.get)
