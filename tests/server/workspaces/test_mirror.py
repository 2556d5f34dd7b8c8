import base64
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from flakebot.model.errors import CannotRun
from flakebot.workspaces.sandboxed import FetchFailed, Mirror, UnknownCommit
from tests.support.repository import Repository


@pytest.fixture
def origin(tmp_path):
    return Repository(tmp_path / "origin")


@pytest.fixture
def mirror(origin, tmp_path):
    return Mirror(tmp_path / "home", str(origin.folder), lambda: None)


def test_questions_about_history(origin, mirror):
    root = origin.commit({"a": "1", "old name": "x", "gone": ""})
    origin.git("switch", "-qc", "topic")
    topic = origin.commit({"old name": None, "sub/né w": "x"}, "Rename\n\nbody", date="2024-03-01T00:00:00Z")
    origin.git("switch", "-q", "main")
    main = origin.commit({"a": "2", "gone": None}, date="2024-02-01T00:00:00Z")
    origin.git("merge", "-q", "--no-edit", "topic", date="2024-04-01T00:00:00Z")
    merge, empty = origin.git("rev-parse", "HEAD"), origin.commit({}, date="2024-05-01T00:00:00Z")

    assert mirror.tip("main") == empty
    assert mirror.merge_base(main, topic) == root
    assert [mirror.is_ancestor(c, main) for c in (root, main, topic)] == [True, True, False]
    assert (mirror.first_parent(merge), mirror.first_parent(root)) == (main, None)
    assert mirror.tree_id(empty) == mirror.tree_id(merge) != mirror.tree_id(main)
    assert mirror.changed_paths(root, topic) == ["old name", "sub/né w"]
    assert [c.sha for c in mirror.commits(main, empty)] == [empty, merge, topic]
    assert mirror.commits(root, topic)[0].subject == "Rename"
    assert mirror.changed_since(empty, datetime(2024, 1, 15, tzinfo=UTC)) == ["sub/né w", "a"]


def test_a_merge_has_both_changes_and_always_the_same_id(origin, mirror):
    root = origin.commit({"a": "1", "b": "1"})
    base = origin.commit({"a": "2"})
    origin.git("switch", "-qc", "topic", root)
    head, clash = origin.commit({"b": "2"}), origin.commit({"a": "3"})
    mirror.fetch()
    merged = mirror.merge(base, head)
    assert [mirror.read(merged, name) for name in "ab"] == [b"2", b"2"]
    assert (mirror.merge(base, head), mirror.first_parent(merged)) == (merged, base)
    assert mirror.merge(root, head) == head
    with pytest.raises(CannotRun, match="they conflict"):
        mirror.merge(base, clash)


def test_unrelated_commits_have_no_merge_base(origin, mirror):
    one = origin.commit({"a": "1"})
    origin.git("switch", "-q", "--orphan", "pages")
    other = origin.commit({"b": "1"})
    mirror.fetch(one, other)
    assert mirror.merge_base(one, other) is None


def test_a_pull_requests_commit_is_fetched_by_id_with_its_tags(origin, mirror):
    origin.commit({"a": "1"})
    origin.git("tag", "v1.2")
    origin.git("switch", "-q", "--detach")
    head = origin.commit({"a": "2"})
    origin.git("update-ref", "refs/pull/1/head", head)
    mirror.fetch(head)
    assert mirror.read(head, "a") == b"2"
    assert mirror.resolve("v1.2") == mirror.first_parent(head)


@pytest.mark.parametrize("name", ["f" * 40, "--help", "a b", "a:b", "a\0b", "", "nope"])
def test_what_is_no_commit_or_branch_is_refused(origin, mirror, name):
    mirror.fetch(origin.commit({"a": "1"}))
    for ask in (mirror.fetch, mirror.tip, mirror.tree_id):
        with pytest.raises(UnknownCommit):
            ask(name)


def test_reading_follows_only_links_inside_the_tree(origin, mirror, tmp_path):
    (tmp_path / "outside").write_text("no")
    head = origin.commit({"d/a": "1", "in": Path("d/a"), "out": tmp_path / "outside"})
    mirror.fetch(head)
    assert [mirror.read(head, path) for path in ("in", "out", "d", "missing")] == [b"1", None, None, None]


def test_an_export_has_every_file_and_no_git(origin, mirror, tmp_path):
    head = origin.commit({".gitattributes": "tests export-ignore\n", "tests/t.py": "", "link": Path("tests")})
    mirror.fetch(head)
    mirror.export(head, tmp_path / "tree")
    assert sorted(p.name for p in (tmp_path / "tree").iterdir()) == [".gitattributes", "link", "tests"]
    assert (tmp_path / "tree/link").is_symlink()


def test_the_lock_of_a_killed_git_is_cleared(origin, mirror):
    origin.commit({"a": "1"})
    mirror.tip("main")
    (mirror.home / "mirror/git/refs/heads/main.lock").touch()
    assert origin.commit({"a": "2"}) == mirror.tip("main")


def test_the_token_goes_to_the_forge_and_nowhere_else(tmp_path, monkeypatch):
    seen, commands, run = [], [], subprocess.run

    class Moved(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(301)
            self.send_header("Location", f"/elsewhere{self.path}")
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(subprocess, "run", lambda argv, **how: commands.append(argv) or run(argv, **how))
    with HTTPServer(("127.0.0.1", 0), Moved) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with pytest.raises(FetchFailed, match="301") as caught:
                Mirror(tmp_path, f"http://127.0.0.1:{server.server_port}/a/b", lambda: "made-up").fetch()
        finally:
            server.shutdown()

    encoded = base64.b64encode(b"x-access-token:made-up").decode()
    assert seen == [f"Basic {encoded}"]
    kept = str([caught.value, commands, *(p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())])
    assert encoded not in kept
    assert "made-up" not in kept
