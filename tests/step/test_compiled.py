"""`flakebot run` on cargo and Go, whose failures are read from the log."""

import pytest

from tests.support.ci_job import Job
from tests.support.programs import need
from tests.support.trials import CARGO_TOML, GO_MOD

RUST = {
    "Cargo.toml": CARGO_TOML,
    "src/lib.rs": """
    pub fn add(a: i32, b: i32) -> i32 { a + b }
    #[test] fn always() { assert_eq!(1, 2); }
    """,
    "tests/later.rs": "#[test] fn adds() { assert_eq!(demo::add(2, 3), 5); }\n",
}
# It fails the first time that it runs. After that it fails only in trials, which make does not start.
GO = {
    "go.mod": GO_MOD,
    "add.go": "package demo\nfunc Add(a, b int) int { return a + b }\n",
    "add_test.go": """
    package demo
    import ("math/rand"; "os"; "testing")
    func TestFlaky(t *testing.T) {
        _, seen := os.Stat(os.Getenv("OUTSIDE") + "/seen")
        os.WriteFile(os.Getenv("OUTSIDE") + "/seen", nil, 0o600)
        if seen != nil || os.Getenv("MAKELEVEL") == "" && rand.Intn(2) == 0 {
            t.Fatal("unlucky")
        }
    }
    """,
    "Makefile": "test:\n\tgo test ./...\n\ttouch $$OUTSIDE/done\n",
}


@pytest.mark.parametrize(
    ("body", "status", "verdicts"),
    [("b + a", 0, {"always": "broken"}), ("a - b", 101, {"always": "broken", "adds": "regression"})],
)
def test_the_binaries_that_cargo_left_out_are_run(tmp_path, body, status, verdicts):
    need("cargo")
    step = Job(tmp_path, RUST, {"src/lib.rs": RUST["src/lib.rs"].replace("a + b", body)}).run("cargo", "test")
    assert (step.status, step.verdicts, step.reruns) == (status, verdicts, 1)


def test_a_go_flake_behind_make_passes_once_the_whole_recipe_has(tmp_path):
    need("go")
    job = Job(tmp_path, GO, {"notes.md": "A note.\n"})
    step = job.run("make", "test", MAKELEVEL="")
    assert (step.status, step.verdicts, step.reruns) == (0, {"TestFlaky": "flake"}, 1)
    assert (tmp_path / "done").exists()
