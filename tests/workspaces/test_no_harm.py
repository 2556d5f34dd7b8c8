"""Whatever a test does in its copy, the user's checkout stays as it was."""

import os
import signal
import subprocess
import sys
import time

import pytest

from flakebot.executors.side import Side
from flakebot.model.profile import Profile
from flakebot.workspaces import inventory
from tests.support.copies import copies_of, says, state_of, write_large
from tests.support.projects import ENVIRON, FLAKEBOT, Project

TEST = "test_it.py::test_it"


@pytest.fixture
def project(tmp_path):
    project = Project(
        tmp_path / "shop, 2:1", {".gitignore": "data/*\n!.gitkeep\n.venv/\n", "data/.gitkeep": ""}
    )
    folder = project.folder
    write_large(folder / "data/weights.pt")
    write_large(folder / "tracked/table.bin")
    project.write({"data/deep/labels": "cat", ".venv/pyvenv.cfg": "", ".venv/lib/a.py": "", "src/a.py": "1"})
    project.write({".venv/bin/python": ""})
    (folder / "back").symlink_to(folder / "src")
    (folder / "round").symlink_to(f"../{folder.name}/src")
    project.commit({})
    os.utime(folder / "src/a.py", (1, 1))  # `git diff` would now refresh the index.
    project.write({"NOTES": "a"})
    return project


@pytest.mark.parametrize("overlay", [True, False])
def test_renaming_deleting_and_adding_stay_in_the_copy(project, overlay):
    before = state_of(project.folder)
    with copies_of(project.folder, "HEAD", overlay=overlay) as copies:
        for side in (copies.head, copies.base):
            says(side, "mv data/weights.pt data/old; touch data/new back/new round/new; chmod 700 data back")
            says(side, "git add -A; git -c user.name=a -c user.email=a@example.test commit -qm a; git tag a")
            says(side, "rm -rf data/* tracked/* back/* .venv/* .git/*")
    assert state_of(project.folder) == before


def test_an_overlay_also_stops_writes_in_place_and_by_the_checkouts_own_path(project, tmp_path):
    for name in ("beside", "far/linked"):
        write_large(tmp_path / name / "file", 1)
    (project.folder / "data/linked").symlink_to(tmp_path / "far/linked")
    before = state_of(tmp_path)
    with copies_of(project.folder, needs_overlay=True) as copies:
        says(copies.head, "echo a >> data/weights.pt; chmod 600 tracked/table.bin; echo a > .venv/lib/a.py")
        says(copies.head, f"echo 2 > '{project.folder}/src/a.py'; rm ../beside/file data/linked/file")
        assert says(copies.head, "cat src/a.py; id -u").split() == ["2", str(os.getuid())]
        assert not copies.head.notes
    assert state_of(tmp_path) == before


def test_with_no_overlay_the_report_says_what_is_not_protected(project):
    with copies_of(project.folder, overlay=False) as copies:
        if (copies.head.tree / "data/weights.pt").is_symlink():  # Otherwise it is a reflink.
            assert "changes yours" in copies.head.notes[0]


def test_large_data_is_copied_for_no_job_and_no_side(project):
    for number in range(100):
        write_large(project.folder / f"data/{number}.png", 100 << 10)
    write_large(project.folder / "untracked.npy")
    with copies_of(project.folder, "HEAD") as copies:
        if not (copies.head.tree / "data/weights.pt").is_symlink():
            pytest.skip("reflinks take no room")
        for checkout in (copies.head, copies.base):
            Side(checkout, Profile(jobs=2)).worker(1)
        files = (os.path.join(p, n) for p, _, names in os.walk(copies.head.scratch.parents[1]) for n in names)
        assert sum(os.lstat(file).st_size for file in files) < 3 << 20
        assert says(copies.base, "cat data/*.p* tracked/* | wc -c") == str((18 << 20) + 100 * (100 << 10))


@pytest.mark.parametrize("overlay", [True, False])
def test_a_folder_of_very_many_files_is_all_there(project, monkeypatch, overlay):
    monkeypatch.setattr(inventory, "MOST_LISTED", 2)
    project.write({f"data/many/{number}": "a" for number in range(5)})
    with copies_of(project.folder, overlay=overlay) as copies:
        assert says(copies.head, "cat data/many/*; rm data/many/*") == "aaaaa"
    assert len(list((project.folder / "data/many").iterdir())) == 5


def test_a_job_that_starts_late_gets_the_tree_as_it_was_before_any_trial(project):
    with copies_of(project.folder) as copies:
        side = Side(copies.head, Profile(jobs=2))
        side.worker(0)
        says(copies.head, "mv data/weights.pt data/aside")
        side.worker(1)
        late = copies.head.scratch / "worker-1/tree" / copies.head.tree.relative_to(copies.head.around)
        assert (late / "data/weights.pt").exists()


@pytest.mark.parametrize("overlay", ["on", "off"])
def test_each_trial_finds_what_the_one_before_moved_or_deleted(project, overlay):
    test = """
    import os, shutil

    def test_it(tmp_path):
        assert os.path.getsize("data/weights.pt") == os.path.getsize("tracked/table.bin") == 9 << 20
        assert sorted(os.listdir("data")) == [".gitkeep", "deep", "weights.pt"]
        assert open("data/deep/labels").read() == "cat" and os.stat("NOTES").st_mode & 0o111 == 0
        assert os.listdir("back") == ["a.py"]
        os.rename("data/weights.pt", "data/aside")
        os.rename("data", "moved")
        shutil.rmtree("moved")
        os.makedirs("data/other")
        with open("tracked/table.bin", "w") as table:
            table.write("short")
        os.chmod("NOTES", 0o755)
        shutil.move("src", tmp_path)
        os.remove("back")
    """
    project.write({"test_it.py": test})
    before = state_of(project.folder)
    how = ("--runs", 12, "--jobs", 2, "--python", sys.executable, "--json")
    ran = project.flakebot("soak", TEST, *how, env={"FLAKEBOT_OVERLAY": overlay})
    assert ran.result["head"] == {**ran.result["head"], "runs": 12, "failures": 0}, ran.out
    assert "leftover" not in ran.out
    assert state_of(project.folder) == before


def test_with_no_overlay_a_test_that_reaches_for_the_checkout_is_not_run(project):
    project.write({"test_it.py": f"import os\n\ndef test_it():\n    os.remove('{project.folder}/NOTES')\n"})
    ran = project.flakebot(
        "soak", TEST, "--runs", 2, "--python", sys.executable, env={"FLAKEBOT_OVERLAY": "0"}
    )
    assert (ran.status, (project.folder / "NOTES").exists()) == (2, True)
    assert "in your checkout" in ran.err


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_else(project, tmp_path, monkeypatch):
    temporary, started = tmp_path / "tmp", tmp_path / "started"
    (tmp_path / "mine/view").mkdir(parents=True)
    temporary.mkdir()
    (temporary / "flakebot-copies-link").symlink_to(tmp_path / "mine")
    project.write(
        {"test_it.py": f"import time\n\ndef test_it():\n    open('{started}', 'w')\n    time.sleep(60)"}
    )
    before = state_of(project.folder)
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    command = [FLAKEBOT, "soak", TEST, "--jobs", "1", "--python", sys.executable]
    with subprocess.Popen(command, cwd=project.folder, env={**ENVIRON, "TMPDIR": str(temporary)}) as run:
        while not started.exists():
            assert run.poll() is None
            time.sleep(0.02)
        with copies_of(project.folder):
            assert len(list(temporary.glob("flakebot-copies-*"))) == 3
        run.send_signal(signal.SIGKILL)
    with copies_of(project.folder):
        pass
    assert [path.name for path in temporary.iterdir()] == ["flakebot-copies-link"]
    assert (tmp_path / "mine/view").exists()
    assert state_of(project.folder) == before
