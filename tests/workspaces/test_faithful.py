"""git, links and paths mean in a copy what they mean in the checkout."""

import os
import random
import subprocess

import pytest

from flakebot.workspaces.gitdir import GitHistory, write_gitdir
from tests.support.copies import copies_of, says, state_of, write_large
from tests.support.projects import Project

both_ways = pytest.mark.parametrize("overlay", [True, False])
QUESTIONS = (
    "git rev-parse HEAD; git describe --tags --dirty; git branch --show-current; git log --format=%H; "
    "git status --porcelain; git diff; git remote -v"
)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "shop")
    write_large(project.folder / "table.bin")
    project.commit({"src/price": "1", ".gitignore": "ignored*\n"})
    project.git("tag", "-am", "One", "v1")
    project.git("switch", "-qc", "topic")
    project.commit({"src/price": "2"})
    return project


@pytest.mark.parametrize("kind", ["plain", "split index", "worktree", "shallow"])
def test_git_answers_as_it_does_in_the_checkout(project, tmp_path, kind):
    base = project.git("rev-parse", "main").strip()
    if kind == "split index":
        project.git("update-index", "--split-index")
    elif kind != "plain":
        making = {
            "worktree": ("worktree", "add", "-qb", "other", tmp_path / "other"),
            "shallow": ("clone", "-q", "--depth=2", project.folder.as_uri(), tmp_path / "other"),
        }
        project.git(*making[kind])
        project.folder = tmp_path / "other"
    project.write({"src/price": "3", "new": ""})
    expected, before = project.sh(QUESTIONS).out.strip(), state_of(tmp_path)

    with copies_of(project.folder, base) as copies:
        assert says(copies.head, QUESTIONS) == expected
        asked = (
            "git diff-index --quiet HEAD; git rev-parse HEAD; git describe --dirty; git status --porcelain"
        )
        assert says(copies.base, asked).split() == [base, "v1"]
        says(copies.base, "git branch made; git config a.b c; git tag -d v1")
    assert state_of(tmp_path) == before


def test_the_variables_of_a_git_hook_do_not_lead_back_to_the_checkout(project, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(project.folder / ".git"))
    with copies_of(project.folder, "main", overlay=False) as copies:
        says(copies.base, "git tag -d v1")
    assert project.git("tag") == "v1\n"


def test_each_side_has_its_own_commit_of_a_submodule(project, tmp_path):
    library = Project(tmp_path / "library", {"version": "old"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.folder, "vendor/lib")
    project.commit({})
    old = library.git("rev-parse", "HEAD").strip()
    library.folder = project.folder / "vendor/lib"
    library.commit({"version": "new"})
    with copies_of(project.folder, "HEAD") as copies:
        assert says(copies.head, "cat vendor/lib/version") == "new"
        assert (
            says(copies.base, "git status -s; cd vendor/lib; git rev-parse HEAD; cat version")
            == f"{old}\nold"
        )
        assert copies.head.flaws == copies.base.flaws == ()


def test_what_the_checkout_lacks_is_a_flaw_for_tests_that_read_it(project):
    for path in ("vendor/lib", "docs/theme"):
        project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    (project.folder / "data").symlink_to("../absent")
    project.git("add", "data")
    with copies_of(project.folder) as copies:
        assert [flaw.paths for flaw in copies.head.flaws] == [("vendor/lib",), ("data",)]


@both_ways
def test_links_and_sibling_paths_reach_what_they_meant(project, tmp_path, overlay):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows").write_text("rows")
    links = {
        "leaves": "../data",
        "src/far": os.path.relpath(os.__file__, project.folder / "src"),
        "absolute": project.folder / "src",
        "returns": "../shop/src",
    }
    for name, target in links.items():
        (project.folder / name).symlink_to(target)
    project.commit({})
    project.write({"src/price": "3"})
    (project.folder / "ignored").symlink_to(project.folder / "src/price")
    script = (
        "test -f src/far; cat leaves/rows ../data/rows absolute/price returns/price ignored ../shop/src/price"
    )
    with copies_of(project.folder, "HEAD", overlay=overlay) as copies:
        assert says(copies.head, script) == "rowsrows3333"
        assert says(copies.base, f"{script}; git status -s") == "rowsrows2222"


@both_ways
def test_variables_that_point_into_the_checkout_lead_to_each_sides_files(project, monkeypatch, overlay):
    monkeypatch.setenv("PRICES", f"/elsewhere:{project.folder}/src")
    with copies_of(project.folder, "main", overlay=overlay) as copies:
        assert [says(side, 'cat "${PRICES#*:}/price"') for side in (copies.head, copies.base)] == ["2", "1"]


def test_nothing_is_written_through_a_link_that_only_base_has(project, tmp_path):
    (tmp_path / "mine").mkdir()
    (project.folder / "out").symlink_to(tmp_path / "mine")
    project.commit({})
    project.write({"out": None})
    project.write({"out/tracked": "", "out/ignored": ""})
    with copies_of(project.folder, "HEAD") as copies:
        assert (copies.base.tree / "out").is_symlink()
    assert not list((tmp_path / "mine").iterdir())


def test_any_setting_reads_back_as_it_was_given(tmp_path):
    dice = random.Random(1)
    texts = ["".join(dice.choices('a. "\\#;=[]é\t', k=dice.randrange(1, 9))) for _ in range(200)]
    settings = [(f"own.{texts[n]}.key", f"{texts[n + 1]}\n{texts[n]}") for n in range(0, 200, 2)]
    write_gitdir(tmp_path, GitHistory(tmp_path, "", None, "refs/heads/main", settings))
    listed = subprocess.check_output(["git", "config", "-lz", "--file", tmp_path / ".git/config"], text=True)
    assert [tuple(entry.split("\n", 1)) for entry in listed.split("\0")[:100]] == settings


def test_a_partial_clone_fetches_bases_files_into_the_copy_alone(project, tmp_path):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", project.folder.as_uri(), tmp_path / "partial")
    before = state_of(tmp_path / "partial")
    with copies_of(tmp_path / "partial", "origin/main") as copies:
        assert says(copies.base, "cat src/price") == "1"
    assert state_of(tmp_path / "partial") == before


def test_a_large_file_that_go_embeds_is_no_link(project):
    write_large(project.folder / "web/assets/app.wasm")
    project.write({"go.mod": "", "web/web.go": "//go:embed all:assets"})
    project.commit({})
    with copies_of(project.folder) as copies:
        assert not (copies.head.tree / "web/assets/app.wasm").is_symlink()
