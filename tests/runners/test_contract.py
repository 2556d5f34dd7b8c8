"""What the engine relies on, for every runner. Each project has the same tests under its own ids."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from flakebot.model.condition import After, Condition, InOrder, Load, Threads, Variables
from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD
from flakebot.model.interventions import WholeSuite
from flakebot.model.trial import Outcome
from flakebot.runners.cargo.runner import CargoRunner
from flakebot.runners.command.runner import CommandRunner
from flakebot.runners.go.runner import GoRunner
from flakebot.runners.node.runner import NodeRunner
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.runner import PytestRunner
from flakebot.runners.unittest.runner import UnittestRunner
from tests.support.programs import lend_node_modules, need
from tests.support.trials import CARGO_TOML, GO_MOD, Project

# A test that hangs first starts a child, which writes its id to $PIDS. `crashes` and `hangs` do so only
# when $PIDS is set, so that the suite can also be run whole.
CHILD = 'echo $$ > "$PIDS.new"; mv "$PIDS.new" "$PIDS"; exec sleep 100'

PYTHON = f"""
    import os, subprocess, pytest
    dirty = []
    def test_passes(): pass
    def test_fails():
        assert 1 + 1 == 3, "bad sum"
    @pytest.mark.skip
    def test_skipped(): pass
    def test_hangs():
        if "PIDS" in os.environ: subprocess.run(["sh", "-c", {CHILD!r}])
    def test_crashes():
        if "PIDS" in os.environ: os.abort()
    def test_victim():
        assert not dirty, "polluted"
    def test_z_polluter(): dirty.append(1)
    def test_variable():
        assert os.environ["GREETING"] == "it's $HOME"
"""
UNITTEST = f"""
    import os, subprocess, unittest
    dirty = []
    class All(unittest.TestCase):
        def test_passes(self): pass
        def test_fails(self):
            self.assertEqual(1 + 1, 3, "bad sum")
        @unittest.skip("not today")
        def test_skipped(self): pass
        def test_hangs(self):
            if "PIDS" in os.environ: subprocess.run(["sh", "-c", {CHILD!r}])
        def test_crashes(self):
            if "PIDS" in os.environ: os.abort()
        def test_victim(self):
            assert not dirty, "polluted"
        def test_z_polluter(self): dirty.append(1)
        def test_variable(self):
            assert os.environ["GREETING"] == "it's $HOME"
"""
RUST = f"""
    use std::{{env::var, process, sync::atomic::{{AtomicBool, Ordering::SeqCst}}}};
    static DIRTY: AtomicBool = AtomicBool::new(false);
    #[test] fn passes() {{}}
    #[test] fn fails() {{
        assert!(1 + 1 == 3, "bad sum");
    }}
    #[test] #[ignore] fn skipped() {{}}
    #[test] fn hangs() {{
        if var("PIDS").is_ok() {{ process::Command::new("sh").args(["-c", r#"{CHILD}"#]).status().unwrap(); }}
    }}
    #[test] fn crashes() {{ if var("PIDS").is_ok() {{ process::abort() }} }}
    #[test] fn victim() {{ assert!(!DIRTY.load(SeqCst), "polluted"); }}
    #[test] fn z_polluter() {{ DIRTY.store(true, SeqCst); }}
    #[test] fn variable() {{ assert_eq!(var("GREETING").unwrap(), "it's $HOME"); }}
"""
GO = f"""
    package demo
    import ("os"; "syscall"; "testing")
    var dirty bool
    func Test_passes(t *testing.T) {{}}
    func Test_fails(t *testing.T) {{
        t.Error("bad sum")
    }}
    func Test_skipped(t *testing.T) {{ t.Skip() }}
    func Test_hangs(t *testing.T) {{
        if os.Getenv("PIDS") == "" {{ return }}
        child, _ := os.StartProcess("/bin/sh", []string{{"sh", "-c", `{CHILD}`}}, &os.ProcAttr{{}})
        child.Wait()
    }}
    func Test_crashes(t *testing.T) {{
        if os.Getenv("PIDS") != "" {{ syscall.Kill(os.Getpid(), syscall.SIGKILL) }}
    }}
    func Test_victim(t *testing.T) {{ if dirty {{ t.Error("polluted") }} }}
    func Test_z_polluter(t *testing.T) {{ dirty = true }}
    func Test_variable(t *testing.T) {{ if os.Getenv("GREETING") != "it's $HOME" {{ t.Fail() }} }}
"""
JAVASCRIPT = f"""
    const assert = require("node:assert"), {{ execFileSync }} = require("node:child_process");
    const {{ env }} = process;
    let dirty = false;
    test("passes", () => {{}});
    test("fails", () => {{
        assert.ok(1 + 1 === 3, "bad sum");
    }});
    test.skip("skipped", () => {{}});
    test("hangs", () => {{ if (env.PIDS) execFileSync("sh", ["-c", `{CHILD}`]); }});
    test("crashes", () => {{ if (env.PIDS) process.kill(process.pid, "SIGKILL"); }});
    test("victim", () => {{ assert.ok(!dirty, "polluted"); }});
    test("z_polluter", () => {{ dirty = true; }});
    test("variable", () => {{ assert.equal(env.GREETING, "it's $HOME"); }});
"""
SCRIPT = f"""
    broken='<failure message="bad sum"/>'
    for name in passes fails skipped hangs crashes z_polluter victim variable; do
        echo $name | grep -Eq "$FLAKEBOT_PATTERN" || continue
        result=
        case $name in
            fails) result=$broken; echo bad sum ;;
            skipped) result='<skipped/>' ;;
            hangs) [ -z "$PIDS" ] || sh -c '{CHILD}' ;;
            crashes) [ -z "$PIDS" ] || kill -s ABRT $$ ;;
            z_polluter) dirty=1 ;;
            victim) [ -z "$dirty" ] || {{ result=$broken; echo polluted; }} ;;
            variable) [ "$GREETING" = "it's \\$HOME" ] || result=$broken ;;
        esac
        [ "$result" != "$broken" ] || status=1
        cases="$cases<testcase name='$name'>$result</testcase>"
    done
    echo "<testsuite>$cases</testsuite>" > report.xml
    exit $status
"""


@dataclass
class Kind:
    factory: type
    program: str
    prefix: str
    file: str
    text: str
    others: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)

    def project(self, folder, start=""):
        need(self.program)
        files = {**self.others, self.file: start + self.text}
        project = Project(self.factory, folder, files, **self.settings)
        if self.program == "npx":
            lend_node_modules(project.tree)
        return project


def javascript(program, script, start=""):
    manifest = {"package.json": json.dumps({"scripts": {"test": script}})}
    return Kind(NodeRunner, program, "all.test.js::", "all.test.js", start + JAVASCRIPT, manifest)


KINDS = {
    "pytest": Kind(
        PytestRunner, "sh", "test_all.py::test_", "test_all.py", PYTHON, {}, {"python": sys.executable}
    ),
    "unittest": Kind(
        UnittestRunner,
        "sh",
        "test_all.py::All::test_",
        "test_all.py",
        UNITTEST,
        {},
        {"python": sys.executable},
    ),
    "cargo": Kind(
        CargoRunner, "cargo", "", "tests/all.rs", RUST, {"Cargo.toml": CARGO_TOML, "src/lib.rs": ""}
    ),
    "go": Kind(GoRunner, "go", "Test_", "all_test.go", GO, {"go.mod": GO_MOD}),
    "node": javascript("node", "node --test", '\n    const { test } = require("node:test");'),
    "vitest": javascript("npx", "vitest run --globals"),
    "jest": javascript("npx", "jest"),
    "command": Kind(
        CommandRunner, "sh", "", "all.sh", SCRIPT, {}, {"command": "sh all.sh", "junit": "report.xml"}
    ),
}


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def project(kind, tmp_path_factory):
    project = kind.project(tmp_path_factory.mktemp("it's a project"))
    project.runner.tests([])
    return project


def wait_until(condition):
    limit = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.01)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_lists_its_tests(kind, project):
    names = {"passes", "fails", "skipped", "hangs", "crashes", "victim", "z_polluter", "variable"}
    assert set(project.runner.tests([])) == {kind.prefix + name for name in names}
    assert project.runner.tests([kind.prefix + "fails"]) == [kind.prefix + "fails"]


of_many_tests = pytest.mark.parametrize("kind", [name for name in KINDS if name != "command"], indirect=True)

# Processes are started and ended alike for all of JavaScript's tools, and these two are slow to start.
of_processes = pytest.mark.parametrize(
    "kind", [n for n in KINDS if n not in ("vitest", "jest")], indirect=True
)


@pytest.fixture
def many(kind, project):
    """Runs these tests in one trial. Gives its outcome, and theirs by name."""

    def run(names, *more):
        suite = WholeSuite({1: tuple(kind.prefix + name for name in names)})
        trial = project.trial("", Condition().plus(InOrder(scope=(".",)), Threads(1), suite, *more))
        return trial.outcome, {test.removeprefix(kind.prefix): part.outcome for test, part in trial.parts}

    return run


@of_many_tests
def test_reports_on_each_of_many_tests(many):
    expected = {"fails": Outcome.FAILED, "passes": Outcome.PASSED, "skipped": Outcome.SKIPPED}
    assert many(expected) == (Outcome.PASSED, expected)


@of_many_tests
def test_a_crash_among_many_tests_is_blamed_on_its_own_test(many):
    outcome, parts = many(["crashes", "victim"], Variables({"PIDS": "unused"}))
    assert (outcome, parts) == (Outcome.NOT_RUN, {"crashes": Outcome.CRASHED})


@of_processes
def test_gives_one_trial_for_each_seed(kind, project):
    for isolation in project.runner.isolations:
        trials = project.trials(kind.prefix + "passes", Condition(isolation), runs=2)
        assert [(t.outcome, t.seeds.test, t.failure) for t in trials] == [
            (Outcome.PASSED, n, None) for n in (1, 2)
        ]


def test_a_failure_has_the_same_signature_alone_and_in_the_suite(kind, project):
    test = kind.prefix + "fails"
    scope = project.runner.scopes(test, [])[-1]
    alone, in_suite = project.trial(test), project.trial(test, Condition().plus(InOrder(scope=scope)))
    assert alone.outcome is in_suite.outcome is Outcome.FAILED
    assert alone.failure.signature == in_suite.failure.signature
    assert alone.failure.signature.test == test
    assert "bad sum" in alone.failure.message


def test_a_sibling_that_fails_is_not_the_tests_failure(kind, project):
    condition = Condition().plus(After((kind.prefix + "fails",)))
    assert project.trial(kind.prefix + "z_polluter", condition).outcome is Outcome.PASSED


def test_a_skip_is_not_a_pass(kind, project):
    assert project.trial(kind.prefix + "skipped").outcome is Outcome.SKIPPED


def test_a_filter_that_matches_nothing_is_not_a_pass(kind, project):
    trial = project.trial(kind.prefix + "pass")
    assert trial.outcome is Outcome.NOT_RUN
    assert trial.note
    with pytest.raises(CannotRun, match="pass"):
        project.runner.tests([kind.prefix + "pass"])


def test_listed_siblings_run_first_and_the_repro_does_the_same(kind, project):
    victim, polluter = kind.prefix + "victim", kind.prefix + "z_polluter"
    condition = Condition().plus(After((polluter,)), Threads(1))
    assert project.trial(victim).outcome is Outcome.PASSED
    trial = project.trial(victim, condition)
    assert (trial.outcome, trial.siblings) == (Outcome.FAILED, (polluter,))
    done = project.shell(project.runner.repro(Recipe(victim, condition)))
    assert done.returncode != 0
    assert "polluted" in done.stdout


@pytest.mark.parametrize(("name", "fails"), [("fails", True), ("passes", False)])
@of_processes
def test_a_repro_is_a_bounded_loop(kind, project, name, fails):
    command = project.runner.repro(Recipe(kind.prefix + name, Condition().plus(Load(1)), repeats=2))
    done = project.shell(command)
    assert (done.returncode != 0, "bad sum" in done.stdout) == (fails, fails), done.stdout


@of_processes
def test_variables_arrive_as_written(kind, project):
    condition = Condition().plus(Variables({"GREETING": "it's $HOME"}))
    assert project.trial(kind.prefix + "variable", condition).outcome is Outcome.PASSED


def test_a_crash_is_an_outcome(kind, project):
    trials = project.trials(kind.prefix + "crashes", Condition().plus(Variables({"PIDS": "set"})), runs=2)
    assert [trial.outcome for trial in trials] == [Outcome.CRASHED] * 2


def test_a_hang_is_an_outcome(kind, project, tmp_path):
    trial = project.trial(
        kind.prefix + "hangs", Condition().plus(Variables({"PIDS": str(tmp_path / "pid")})), timeout=0.3
    )
    assert trial.outcome is Outcome.TIMED_OUT
    wait_until(lambda: all(has_ended(int(file.read_text())) for file in tmp_path.glob("pid")))


@of_processes
def test_stopping_drops_the_running_trial_and_its_processes(kind, project, tmp_path):
    pids, stop = tmp_path / "pid", threading.Event()
    threading.Thread(target=lambda: (wait_until(pids.exists), stop.set())).start()
    assert (
        project.trials(kind.prefix + "hangs", Condition().plus(Variables({"PIDS": str(pids)})), stop=stop)
        == []
    )
    wait_until(lambda: has_ended(int(pids.read_text())))


@of_processes
def test_nothing_runs_past_the_deadline(kind, project):
    assert project.trials(kind.prefix + "passes", deadline=time.monotonic()) == []


@of_processes
def test_no_process_outlives_a_killed_flakebot(kind, project, tmp_path):
    pids = tmp_path / "pid"
    script = (
        "import pickle, sys; from tests.support.trials import *\n"
        "factory, checkout, test, condition = pickle.load(sys.stdin.buffer)\n"
        "worker = factory(checkout, Profile()).worker(checkout.tree, checkout.scratch / 'killed')\n"
        "list(worker.run(request(test, condition)))"
    )
    job = (
        kind.factory,
        project.checkout,
        kind.prefix + "hangs",
        Condition().plus(Variables({"PIDS": str(pids)})),
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]
    ) as owner:
        try:
            owner.stdin.write(pickle.dumps(job))
            owner.stdin.close()
            wait_until(pids.exists)
        finally:
            owner.kill()
    began = time.monotonic()
    wait_until(lambda: has_ended(int(pids.read_text())))
    assert time.monotonic() - began < 90, "the child only reached the end of its own sleep"


@of_processes
def test_a_trial_can_be_kept_to_one_core(kind, project, tmp_path):
    pids, stop, core = tmp_path / "pid", threading.Event(), max(os.sched_getaffinity(0))
    seen = []

    def look():
        wait_until(pids.exists)
        seen.append(os.sched_getaffinity(int(pids.read_text())))
        stop.set()

    threading.Thread(target=look).start()
    project.trials(
        kind.prefix + "hangs", Condition().plus(Variables({"PIDS": str(pids)})), stop=stop, core=core
    )
    assert seen == [{core}]


def test_code_that_does_not_build_fails(kind, tmp_path):
    broken = kind.project(tmp_path, start="\n    )(")
    test = kind.prefix + "passes"
    assert broken.runner.tests([test]) == [test]
    trial = broken.trial(test)
    assert (trial.outcome, trial.failure.signature.kind) == (Outcome.FAILED, BUILD)
