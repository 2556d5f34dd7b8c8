"""Real git, uv, cargo, go and bubblewrap. Packages come from a folder of tiny wheels."""

import inspect
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from flakebot.model.profile import Profile
from flakebot.runners.cargo.runner import CargoRunner
from flakebot.runners.launcher import run_to_end
from flakebot.sandbox import Sandbox
from flakebot.settings.project import Environment
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, SetupFailed, TrustScope, Workspaces, build_cache
from tests.support.programs import need
from tests.support.repository import Repository, write_wheel
from tests.support.world import until

PULL, OTHER_PULL, FORK = TrustScope("pull/1"), TrustScope("pull/2"), TrustScope("pull/3", fork=True)
GUESS = Environment()

BACKEND = f"""
import os, subprocess, zipfile
{inspect.getsource(write_wheel)}
def build_editable(folder, *_, **__):
    open("src/shop/_version.py", "w").write(repr(subprocess.getoutput("git describe --tags --dirty")))
    return write_wheel(folder, "shop", {{"shop.pth": os.path.abspath("src")}})
def build_wheel(folder, *_, **__):
    return write_wheel(folder, "shop", {{"shop.py": open("src/shop/__init__.py").read()}})
"""
PACKAGE = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    "[tool.setuptools_scm]",
    "backend.py": BACKEND,
    "src/shop/__init__.py": "print('old')",
}


def commands(*setup, **more):
    return Environment(runner="command", command="true", setup=setup, **more)


STAMPED = commands("cat /proc/sys/kernel/random/uuid > stamp")


class Bench:
    def __init__(self, folder):
        self.folder, self.origin = folder, Repository(folder / "origin")
        (folder / "wheels").mkdir()
        for name in ("pytest", "pip", "helper"):
            write_wheel(folder / "wheels", name, {f"{name}.py": ""})
        index = {"PIP_FIND_LINKS": str(folder / "wheels"), "PIP_NO_INDEX": "1"}
        self.how = {"setup_env": index | {"INDEX_KEY": "made-up-key"}, "fork_safe": list(index)}
        self.configure()

    def configure(self, **how):
        self.workspaces = Workspaces(self.folder / "data", Sandbox(), **self.how, **how)
        self.mirror = self.workspaces.mirror("owner/shop", str(self.origin.folder))

    def checkout(self, commit, environment=GUESS, scope=DEFAULT_BRANCH, **how):
        return self.workspaces.checkout(self.mirror, commit, environment, scope, **how)

    def says(self, script, *what):
        with self.checkout(*what) as checkout:
            return run(checkout, script)

    def builds(self):
        return list(self.mirror.home.glob("builds/*/*"))


def run(checkout, script):
    cwd = checkout.tree / checkout.root
    return run_to_end(checkout.launcher, ["sh", "-c", script], cwd=cwd, env={}, timeout=300).output.strip()


@pytest.fixture
def bench(tmp_path):
    need("bwrap")
    return Bench(tmp_path)


def test_requirements_are_installed_once_until_they_change(bench):
    first = bench.origin.commit({"requirements.txt": "helper\n", "app.py": "print(1)"})
    with bench.checkout(first) as checkout:
        assert run(checkout, f"{checkout.python} -c 'import helper, pytest, app'") == "1"
        assert run(checkout, "find $VIRTUAL_ENV -name 'helper.*.pyc' | wc -l") == "1"
    assert not checkout.tree.exists()

    assert bench.says("python app.py", bench.origin.commit({"app.py": "print(2)"}), GUESS, PULL) == "2"
    assert len(bench.builds()) == 1
    assert "No module" in bench.says("python -m helper", bench.origin.commit({"requirements.txt": ""}))


def test_a_shared_editable_install_runs_each_commits_own_code(bench):
    base = bench.origin.commit(PACKAGE)
    bench.origin.git("tag", "v2.5")
    head = bench.origin.commit({"src/shop/__init__.py": "print('new')"})
    with bench.checkout(base) as old, bench.checkout(head, GUESS, PULL) as new:
        assert [run(one, "cd / && python -c 'import shop._version'") for one in (old, new)] == ["old", "new"]
        assert run(new, "cat src/shop/_version.py") == "'v2.5'"
        assert new.origin == old.origin == bench.builds()[0] / "tree"


def test_git_works_in_a_checkout_and_shows_only_this_repositorys_objects(bench):
    base = bench.origin.commit({"a": "1"})
    bench.origin.git("tag", "v1")
    head, same_files = bench.origin.commit({"a": "2"}), bench.origin.commit({})
    other = bench.workspaces.mirror("owner/other", str(bench.origin.folder))
    other.fetch(base)
    bench.mirror.tip("main")
    asked = (
        "git diff-index HEAD; git rev-parse HEAD; git describe --tags --abbrev=0; git branch --show-current"
    )
    for commit in (base, head, same_files):
        with bench.checkout(commit, STAMPED, branch="main") as checkout:
            assert run(checkout, f"{asked}; git log --format=%H | tail -1").split() == [
                commit,
                "v1",
                "main",
                base,
            ]
            assert run(checkout, f"git remote -v; ls {bench.mirror.objects.parent}") == "objects"
            assert "No such file" in run(checkout, f"ls {other.home}")
            assert "Read-only" in run(checkout, f"git tag -d v1; touch {bench.mirror.objects}/a")


def test_a_git_folder_that_set_up_replaced_is_never_used(bench):
    (bench.folder / "outside").mkdir()
    commit = bench.origin.commit({"a": ""})
    planting = commands(f"rm -rf .git && ln -s {bench.folder}/outside .git")
    assert bench.says("git rev-parse HEAD", commit, planting) == commit
    assert not list((bench.folder / "outside").iterdir())


def test_what_the_sandbox_lacks_is_a_flaw_for_tests_that_read_it_unless_set_up_supplies_it(bench):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
    links = {"data": Path("../data"), "shell": Path("/bin/sh"), "broken": Path("on purpose")}
    bench.origin.commit({".gitattributes": "*.bin filter=lfs", "model.bin": pointer, **links})
    for path in ("vendor/lib", "docs/theme"):
        (bench.origin.folder / path).mkdir(parents=True)
        bench.origin.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    commit = bench.origin.commit({})
    with bench.checkout(commit, commands()) as checkout:
        assert [flaw.paths for flaw in checkout.flaws] == [("vendor/lib",), ("model.bin",), ("data",)]
    with bench.checkout(
        commit, commands("touch vendor/lib/a; echo > model.bin; rm data; mkdir -p data/a")
    ) as checkout:
        assert (checkout.flaws, checkout.lent) == ((), False)


ON_A_SMALL_DISK = """
import os, sys
from pathlib import Path
from flakebot.server.jobs.retry import is_outage
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, Workspaces
from flakebot.settings.project import Environment
from flakebot.sandbox import Sandbox

disk, origin, commit = Path(sys.argv[1]), *sys.argv[2:]
workspaces = Workspaces(disk / "data", Sandbox(enabled=False))
mirror = workspaces.mirror("owner/shop", origin)
mirror.fetch(commit)

def attempt(setup, free):
    (disk / "filler").write_bytes(b"")
    room = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize - (free << 20)))
    environment = Environment(runner="command", command="true", setup=[setup])
    try:
        with workspaces.checkout(mirror, commit, environment, DEFAULT_BRANCH):
            print("ready")
    except Exception as error:
        print("waits" if is_outage(error) else type(error).__name__)

attempt("true", 1)
attempt("head -c 9000000 /dev/zero > big || { rm big; false; }", 8)
attempt("head -c 9000000 /dev/zero > big 2>&-", 8)
attempt("head -c 9000000 /dev/zero > big", 15)
attempt("head -c 9000000 /dev/zero > big", 26)
attempt("false", 12)
"""


def test_a_full_disk_is_an_outage_in_every_step_and_the_next_try_succeeds(bench):
    commit, disk = bench.origin.commit({"large": "a" * (2 << 20)}), bench.folder / "disk"
    disk.mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(40 << 20), "--tmpfs", disk]
    script = [sys.executable, "-c", ON_A_SMALL_DISK, disk, bench.origin.folder, commit]
    said = subprocess.run([*small, *script], capture_output=True, text=True)
    assert said.stdout.split() == ["waits", "waits", "waits", "waits", "ready", "SetupFailed"], said.stderr


def test_an_installed_copy_is_never_used_for_another_commit(bench):
    copying = Environment(setup=["uv pip install ."])
    assert bench.says("python -m shop", bench.origin.commit(PACKAGE), copying) == "old"
    assert (
        bench.says("python -m shop", bench.origin.commit({"src/shop/__init__.py": "print(2)"}), copying)
        == "2"
    )


def test_generated_files_do_not_follow_a_link_out_of_the_tree(bench):
    (bench.folder / "outside").mkdir()
    generating = {"backend.py": BACKEND.replace("src/shop/_version", "notes/_version"), "notes/a.md": ""}
    bench.says("true", bench.origin.commit(PACKAGE | generating))
    linked = bench.origin.commit({"notes/a.md": None}) and bench.origin.commit(
        {"notes": bench.folder / "outside"}
    )
    bench.says("true", linked, GUESS, PULL)
    assert len(bench.builds()) == 1
    assert list((bench.folder / "outside").iterdir()) == []


def test_what_a_pull_request_built_serves_nobody_else(bench):
    commit = bench.origin.commit({"a": ""})
    scopes = (PULL, PULL, OTHER_PULL, DEFAULT_BRANCH, TrustScope("pull/4"), FORK)
    own, again, other, default, later, fork = (bench.says("cat stamp", commit, STAMPED, s) for s in scopes)
    assert (own, later) == (again, default)
    assert len({own, other, default, fork}) == 4
    assert len(list(bench.mirror.home.glob("caches/*"))) == 4


def test_trials_change_nothing_that_is_shared_and_see_no_other_checkout(bench):
    commit = bench.origin.commit({"a": ""})
    with bench.checkout(commit) as base, bench.checkout(commit, GUESS, PULL) as head:
        run(
            head,
            f"for d in . ~ $VIRTUAL_ENV $CARGO_HOME/.. {head.origin} {base.tree}; do touch $d/mark; done",
        )
        marked = {path.parent for path in (bench.folder / "data").rglob("mark")}
        assert marked == {head.tree, Path(head.launcher.environ["HOME"])}
        assert sorted(run(head, f"ls {bench.mirror.home}").split()) == ["builds", "jobs", "mirror"]
        assert run(head, f"ls {bench.mirror.home}/jobs") == head.tree.parent.name


def test_setup_variables_reach_only_setup_and_not_a_forks(bench):
    commit = bench.origin.commit({"a": ""})
    noting = commands('echo "[$INDEX_KEY]" $OWN $(ls $PIP_FIND_LINKS | wc -l) > note', env={"OWN": "own"})
    script = f"cat note; echo [$INDEX_KEY] $OWN; test -e {bench.folder}/wheels && echo wheels"
    assert bench.says(script, commit, noting) == "[made-up-key] own 3\n[] own"
    assert bench.says("cat note", commit, noting, FORK) == "[] own 3"


def test_a_failed_setup_has_the_masked_end_of_its_log_and_is_not_kept(bench):
    with pytest.raises(SetupFailed, match="ended with status 3: seq") as caught:
        bench.says("", bench.origin.commit({}), commands("seq 99999; echo key $INDEX_KEY; exit 3"))
    assert caught.value.log.endswith("99999\nkey [masked]")
    assert len(caught.value.log) < 1000
    assert bench.builds() == []


@pytest.mark.parametrize(
    ("files", "environment", "message"),
    [
        ({}, Environment(python="python2.1"), "python2.1 is not installed"),
        ({}, Environment(root="service"), "service is not a folder"),
        ({"service": Path("..")}, Environment(root="service"), "service is not a folder"),
        ({"pyproject.toml": "["}, GUESS, "pyproject.toml is not valid TOML"),
        ({"requirements.txt": "absent"}, GUESS, r"(?s)install -r requirements.txt.*`setup = .*absent"),
        ({}, Environment(extra_setup=["exit 4"]), "status 4: exit 4\nCorrect `setup` or `extra_setup`"),
        ({}, commands(env={"A=B": ""}), "A=B"),
        ({}, commands("echo \0"), "NUL"),
    ],
)
def test_setup_errors_name_their_cause(bench, files, environment, message):
    with pytest.raises(SetupFailed, match=message):
        bench.says("", bench.origin.commit(files), environment)


def test_setup_stops_when_cancelled_or_late(bench):
    commit, stop = bench.origin.commit({}), threading.Event()
    stop.set()
    with (
        pytest.raises(SetupFailed, match="cancelled"),
        bench.checkout(commit, commands("sleep 60"), stop=stop),
    ):
        pass
    bench.configure(setup_timeout=0.1)
    with pytest.raises(SetupFailed, match="ran out of time"):
        bench.says("", commit, commands("sleep 60"))


def test_a_monorepos_project_is_set_up_in_its_root(bench):
    commit = bench.origin.commit({"api/requirements.txt": "helper", "requirements.txt": "absent"})
    assert bench.says("python -m helper && basename $PWD", commit, Environment(root="api")) == "api"


def test_concurrent_jobs_share_one_setup_while_pruning_goes_on(bench):
    commit = bench.origin.commit({"a": ""})
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(bench.says, "cat stamp", commit, STAMPED) for _ in range(4)]
        while not all(job.done() for job in jobs):
            bench.workspaces.prune()
    assert len({job.result() for job in jobs}) == 1


KILLED = """
import sys
from pathlib import Path
from flakebot.workspaces.sandboxed import DEFAULT_BRANCH, Workspaces
from flakebot.settings.project import Environment
from flakebot.sandbox import Sandbox
data, url, commit, environment = sys.argv[1:]
workspaces = Workspaces(Path(data), Sandbox(), setup_env={})
environment = Environment.model_validate_json(environment)
workspaces.checkout(workspaces.mirror("owner/shop", url), commit, environment, DEFAULT_BRANCH).__enter__()
"""


def test_a_setup_that_was_killed_is_done_again_and_its_remains_are_pruned(bench):
    commit = bench.origin.commit({"a": ""})
    slow = commands("touch begun; test -e $PIP_FIND_LINKS/go || sleep 60; echo whole > done")
    places = [bench.folder / "data", bench.origin.folder, commit, slow.model_dump_json()]
    with subprocess.Popen([sys.executable, "-c", KILLED.format(bench.how["setup_env"]), *places]) as bot:
        until(lambda: list(bench.mirror.home.glob("builds/*/*/tree/begun")), "set-up to begin")
        bot.kill()
    (bench.folder / "wheels/go").touch()
    assert bench.says("cat done", commit, slow) == "whole"
    assert (len(bench.builds()), bench.workspaces.prune(), len(bench.builds())) == (2, 1, 1)


def test_pruning_spares_what_is_in_use(bench):
    commit = bench.origin.commit({"a": ""})
    with bench.checkout(
        commit, commands("mkdir -p ~/closed/in; chmod 500 ~/closed", *STAMPED.setup)
    ) as checkout:
        bench.workspaces.prune(timedelta(0))
        assert run(checkout, "ls") == "a\nstamp"
        assert bench.mirror.has(commit)
        assert len(bench.builds()) == 1
    bench.workspaces.prune(timedelta(0))
    assert [name for _, _, files in os.walk(bench.folder / "data") for name in files] == []
    assert bench.says("ls", commit, STAMPED) == "a\nstamp"


def test_an_old_build_is_made_again(bench, monkeypatch):
    commit = bench.origin.commit({"a": ""})
    first = bench.says("cat stamp", commit, STAMPED)
    monkeypatch.setattr(build_cache, "FRESH_FOR", timedelta(0))
    assert bench.says("cat stamp", commit, STAMPED) != first


def test_the_cargo_runner_builds_each_commits_own_code_where_setup_built(bench):
    need("cargo")
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\n'
    bench.says("true", bench.origin.commit({"Cargo.toml": manifest, "src/lib.rs": "#[test] fn old() {}"}))
    with bench.checkout(bench.origin.commit({"src/lib.rs": "#[test] fn new() {}"}), GUESS, PULL) as head:
        (warm,) = head.scratch.glob("*/debug/deps/shop-*.d")
        assert [test.rpartition("::")[2] for test in CargoRunner(head, Profile()).tests([])] == ["new"]
        assert list(head.scratch.glob("*/debug/deps/shop-*.d")) == [warm]
    assert len(bench.builds()) == 1


def test_go_finds_what_setup_downloaded(bench):
    need("go")
    proxy = bench.folder / "proxy/example.invalid/dep/@v"
    proxy.mkdir(parents=True)
    (proxy / "v1.0.0.mod").write_text("module example.invalid/dep\n")
    (proxy / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with zipfile.ZipFile(proxy / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.invalid/dep@v1.0.0/dep.go", "package dep\n")
    bench.how["setup_env"] = {"GOPROXY": (bench.folder / "proxy").as_uri(), "GOSUMDB": "off"}
    bench.configure()
    commit = bench.origin.commit({"go.mod": "module shop\ngo 1.21\nrequire example.invalid/dep v1.0.0\n"})
    assert bench.says("GOSUMDB=off go build -mod=mod example.invalid/dep && echo built", commit) == "built"
