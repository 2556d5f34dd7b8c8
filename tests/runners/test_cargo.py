import io
import os
import subprocess
import threading

import pytest

from flakebot.model.condition import After, Condition, InOrder, Threads, Variables
from flakebot.model.interventions import WholeSuite
from flakebot.model.profile import Profile
from flakebot.model.question import NEXTEST
from flakebot.model.trial import Outcome
from flakebot.reports.sites import files_of
from flakebot.runners.cargo.runner import CargoRunner
from flakebot.runners.protocol import Recipe
from flakebot.runners.reading import parse_log, resolve
from tests.support.programs import need
from tests.support.trials import CARGO_TOML, Project, request

WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["crates/demo"]\nresolver = "2"',
    ".cargo/config.toml": '[env]\nFROM_CONFIG = "yes"',
    "crates/demo/Cargo.toml": CARGO_TOML + '[features]\nfast = []\n[[test]]\nname = "own"\nharness = false',
    "crates/demo/data.txt": "",
    "crates/demo/tests/own.rs": "fn main() { std::process::exit(3) }",
    "crates/demo/src/lib.rs": """
        #[cfg(test)]
        mod checks {
            use std::env::var;
            #[test] fn as_cargo_runs_it() {
                assert!(std::path::Path::new("data.txt").exists());
                assert_eq!(var("FROM_CONFIG").unwrap(), "yes");
                assert_eq!(var("CARGO_PKG_NAME").unwrap(), "demo");
                assert!(cfg!(feature = "fast") && !cfg!(debug_assertions));
            }
            #[test] fn compares() {
                assert_eq!(
                    1.5, 2.0
                );
            }
            #[test] fn returns() -> Result<(), u8> { Err(1) }
            #[test] fn through_a_thread() { std::thread::spawn(|| panic!("inner")).join().unwrap() }
        }
    """,
    "crates/demo/tests/dying.rs": """
        fn stay() { loop { std::thread::park() } }
        #[test] fn aborts() { if std::env::var("ABORT").is_ok() { std::process::abort() } }
        #[test] fn bystander() { if std::env::var("ABORT").is_ok() { stay() } }
        #[test] fn hangs() { if std::env::var("HANG").is_ok() { stay() } }
        #[test] fn later() {}
    """,
}
ARGS = ("--release", "--features", "fast")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need("cargo")
    return Project(CargoRunner, tmp_path_factory.mktemp("workspace"), WORKSPACE, Profile(args=ARGS))


def test_workers_share_one_build_and_get_what_cargo_would_give(project):
    trials = []

    def work(number):
        worker = project.runner.worker(project.tree, project.checkout.scratch / str(number))
        trials.extend(worker.run(request("checks::as_cargo_runs_it")))
        worker.close()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [trial.outcome for trial in trials] == [Outcome.PASSED] * 3
    assert not (project.tree / "target").exists()


def test_selections(project):
    assert len(project.runner.tests(["checks"])) == 4
    assert project.runner.tests(["crates/demo/tests"]) == ["aborts", "bystander", "hangs", "later"]
    assert project.trial("demo::dying later").outcome is Outcome.PASSED
    assert "documentation test" in project.trial("src/lib.rs - f (line 1)").note


@pytest.mark.parametrize("flags", [[], ["--nocapture", "--test-threads=1"], ["-q"]], ids=" ".join)
def test_logs_and_trials_agree(project, flags):
    env = {**os.environ, "CARGO_TARGET_DIR": str(project.checkout.scratch / "cargo"), "RUST_BACKTRACE": "1"}
    command = ["cargo", "test", "--lib", "--color=always", *ARGS, "--", *flags]
    done = subprocess.run(
        command, cwd=project.tree, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    report = resolve(parse_log(io.BytesIO(done.stdout)), WORKSPACE, source=files_of(project.tree))
    logged = {case.test: case.failure.signature for case in report.failures}
    assert set(logged) == {"checks::compares", "checks::returns", "checks::through_a_thread"}
    assert all(project.trial(test).failure.signature.matches(seen) for test, seen in logged.items())
    assert logged["checks::compares"].statement == "assert_eq!(1.5, 2.0"


def test_a_crash_among_threads_is_pinned_on_the_test_that_causes_it(project):
    condition = Condition().plus(InOrder(), Threads(4), Variables({"ABORT": "1"}))
    trial = project.trial("bystander", condition)
    assert (trial.outcome, trial.note) == (Outcome.NOT_RUN, "the binary crashed in aborts")
    assert project.trial("tests/dying.rs", condition).outcome is Outcome.CRASHED


def test_a_hang_is_not_blamed_on_a_test_that_never_began(project):
    condition = Condition().plus(InOrder(), Threads(1), Variables({"HANG": "1"}))
    assert project.trial("later", condition, timeout=0.3).outcome is Outcome.NOT_RUN


def test_the_repro_of_a_hang_ends(project):
    condition = Condition().plus(Variables({"HANG": "1"}))
    assert project.trial("hangs", condition, timeout=0.3).outcome is Outcome.TIMED_OUT
    done = project.shell(project.runner.repro(Recipe("hangs", condition, timeout=0.3)))
    assert done.returncode == 124
    assert "timeout" in done.stdout


WRAPPED = {
    "Cargo.toml": CARGO_TOML,
    "tools/with env.sh": '#!/bin/sh\nWRAPPED=$1; export WRAPPED; shift; exec "$@"',
    "src/lib.rs": """
        #[cfg(test)]
        mod checks {
            use std::{env, fs, sync::atomic::{AtomicBool, Ordering::SeqCst}};
            static DIRTY: AtomicBool = AtomicBool::new(false);
            #[test] fn a_pollutes() {
                DIRTY.store(true, SeqCst);
                if env::var("LITTER").is_ok() { fs::write("litter", "").unwrap() }
            }
            #[test] fn clean_folder() { assert!(fs::remove_file("litter").is_err(), "littered") }
            #[test] fn clean_process() { assert!(!DIRTY.load(SeqCst)) }
            #[test] fn wrapped() { assert_eq!(env::var("WRAPPED").unwrap(), "it's so") }
        }
    """,
}


@pytest.fixture(scope="module", params=["cfg(unix)", "the host"])
def wrapped(request, tmp_path_factory):
    need("cargo")
    said = subprocess.run(["cargo", "-vV"], capture_output=True, text=True).stdout
    target = request.param.replace("the host", said.partition("host: ")[2].split()[0])
    config = {".cargo/config.toml": f"""[target.'{target}']\nrunner = ["tools/with env.sh", "it's so"]"""}
    project = Project(CargoRunner, tmp_path_factory.mktemp("wrapped"), WRAPPED | config)
    (project.tree / "tools/with env.sh").chmod(0o755)
    return project


def test_trials_and_repros_go_through_the_projects_own_runner(wrapped):
    assert wrapped.trial("checks::wrapped").outcome is Outcome.PASSED
    command = wrapped.runner.repro(Recipe("checks::wrapped", Condition(), repeats=2, timeout=100))
    assert str(wrapped.tree) not in command
    assert wrapped.shell(command).returncode == 0


@pytest.mark.parametrize("wrapped", ["cfg(unix)"], indirect=True)
class TestAsNextestRunsThem:
    @pytest.mark.parametrize("threads", [1, 4])
    def test_tests_share_no_process(self, wrapped, threads):
        suite = Condition().plus(InOrder(), Threads(threads), Variables(NEXTEST))
        assert wrapped.trial("checks::clean_process", suite).outcome is Outcome.PASSED
        assert wrapped.trial("checks::wrapped", suite).outcome is Outcome.PASSED

    def test_nor_do_they_in_a_run_of_many(self, wrapped):
        many = WholeSuite({1: ("checks::a_pollutes", "checks::clean_process")})
        suite = Condition().plus(InOrder(), Threads(1), many)
        for variables, outcome in ({}, Outcome.FAILED), (NEXTEST, Outcome.PASSED):
            parts = dict(wrapped.trial("", suite.plus(Variables(variables))).parts)
            assert parts["checks::clean_process"].outcome is outcome

    def test_they_still_share_files(self, wrapped):
        variables = Variables({**NEXTEST, "LITTER": "1"})
        after = Condition().plus(After(("checks::a_pollutes",)), Threads(1), variables)
        trial = wrapped.trial("checks::clean_folder", after)
        assert (trial.outcome, trial.siblings) == (Outcome.FAILED, ("checks::a_pollutes",))
        command = wrapped.runner.repro(Recipe("checks::clean_folder", after))
        assert "littered" in wrapped.shell(command).stdout
        assert wrapped.shell(wrapped.runner.repro(Recipe("checks::clean_process", after))).returncode == 0
