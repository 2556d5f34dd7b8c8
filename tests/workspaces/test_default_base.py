"""Head is its own base only on the default branch."""

import re

import pytest

from flakebot.model.gap import Gap
from flakebot.workspaces.default_base import default_base
from flakebot.workspaces.repository import Repository
from tests.support.projects import Project


@pytest.fixture
def forge(tmp_path):
    """Its `topic` left `main` one commit ago, and is checked out."""
    project = Project(tmp_path / "forge", {"a": "0"}, {"a": "1"})
    project.fork = project.git("rev-parse", "HEAD").strip()
    project.commit({"a": "2"})
    project.git("checkout", "-q", "-b", "topic", project.fork)
    project.commit({"b": "1"})
    return project


def clone(forge, *how):
    forge.git("clone", "-q", *how, forge.folder.as_uri(), "../clone")
    return Project(forge.folder.parent / "clone")


def base_of(project):
    return default_base(Repository(project.folder))


def test_base_is_the_merge_base_even_where_origins_head_is_the_topic(forge):
    assert base_of(forge) == base_of(clone(forge)) == forge.fork


@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("how", ["--depth=1", "--single-branch", "--depth=1 --no-single-branch"])
def test_a_partial_clone_has_no_base_until_the_remedy_is_run(forge, how, detached):
    project = clone(forge, *how.split())
    if detached:
        project.git("switch", "-q", "--detach")
    gap = base_of(project)
    assert isinstance(gap, Gap)
    assert project.sh(re.search("`(git fetch .*?)`", gap.remedy)[1]).status == 0
    assert base_of(project) == forge.fork


def test_a_shallow_clone_of_the_default_branch_is_its_own_base_unless_ci_says_otherwise(forge, monkeypatch):
    project = clone(forge, "--depth=1", "--branch=main")
    head = project.git("rev-parse", "HEAD").strip()
    assert base_of(project) == head
    monkeypatch.setenv("GITHUB_SHA", head)
    monkeypatch.setenv("GITHUB_BASE_REF", "release")
    assert "+release:refs/remotes/origin/release" in base_of(project).remedy


def test_a_branch_of_any_name_is_the_default_if_it_is_all_there_is(forge):
    forge.git("branch", "-m", "main", "other")
    assert "--base" in base_of(forge).remedy
    forge.git("branch", "-qD", "other")
    assert base_of(forge) == forge.git("rev-parse", "HEAD").strip()
    forge.git("switch", "-q", "--detach")
    assert isinstance(base_of(forge), Gap)
