"""One server of each kind for the whole session, and a new repository for each test."""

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


@pytest.fixture(params=["gitea"])
def world(request):
    return request.getfixturevalue(f"{request.param}_world")
