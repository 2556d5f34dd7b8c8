import pytest


@pytest.fixture
def repo(world):
    return world.forge().repo(world.repo)
