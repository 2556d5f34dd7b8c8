"""One Gitea for the whole test run, and a new repository for each test."""

import time

import pytest

from tests.support.programs import need


@pytest.fixture(scope="session")
def gitea_server():
    from tests.support.gitea import GiteaServer

    with GiteaServer(need("gitea")) as server:
        yield server


@pytest.fixture
def gitea_world(gitea_server):
    from tests.support.gitea_world import GiteaWorld

    with GiteaWorld(gitea_server) as world:
        yield world


@pytest.fixture(scope="session")
def github_schemas():
    """None until they have been fetched. The fake works without them, unchecked."""
    from tests.support import github_schemas

    return github_schemas.Schemas() if github_schemas.fetched() else None


@pytest.fixture
def github_world(github_schemas):
    from tests.support.github import FakeGitHub
    from tests.support.github_world import GitHubWorld

    with FakeGitHub(github_schemas) as hub, GitHubWorld(hub) as world:
        yield world
    assert not hub.faults, "\n".join(sorted(set(hub.faults)))


@pytest.fixture
def pass_time(monkeypatch):
    """Call it with seconds, in place of waiting out a forge's rate limit."""
    passed = []
    monkeypatch.setattr("flakebot.forges.credential.monotonic", lambda: time.monotonic() + sum(passed))
    return passed.append


@pytest.fixture(params=["gitea", "github"])
def world(request):
    return request.getfixturevalue(f"{request.param}_world")
