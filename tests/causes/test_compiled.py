"""Causes in real Rust and Go. Each race is lost in about half of the runs, to keep these quick."""

import pytest

from flakebot.causes.compared_numbers import read_numbers
from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import ORDER, STEPS, explain
from flakebot.causes.shared_state import sharing
from flakebot.executors.local import LocalExecutor
from flakebot.model.condition import Condition, InOrder, Shuffled, Threads
from flakebot.model.profile import Profile
from flakebot.model.result import Cause
from flakebot.runners.compiled.outline import SourceOutline
from flakebot.trials.counting import AuditedCount
from flakebot.trials.trials import Trials
from tests.support.programs import need
from tests.support.trials import CARGO_TOML, GO_MOD, checkout_of

RUST_LIBRARY = """
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    static STATE: AtomicU64 = AtomicU64::new(1);
    static SCALE: AtomicU64 = AtomicU64::new(1);
    pub fn reseed(value: u64) { STATE.store(value, SeqCst); }
    pub fn next() -> f64 { STATE.fetch_add(3, SeqCst) as f64 / 8.0 }
    pub fn set_scale(value: u64) { SCALE.store(value, SeqCst); }
    pub fn scale() -> u64 { SCALE.load(SeqCst) }
    pub fn nap(millis: u64) { std::thread::sleep(std::time::Duration::from_millis(millis)) }
    pub fn coin() -> bool { std::process::id().wrapping_mul(2654435761) >> 31 == 1 }
"""
RUST = {
    "Cargo.toml": CARGO_TOML,
    "src/lib.rs": RUST_LIBRARY,
    "tests/seeding.rs": """
        use demo::*;
        static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        #[test] fn repeats() {
            let _held = LOCK.lock();
            reseed(8);
            if coin() { nap(20); }
            assert_eq!(next(), 1.0);
        }
        #[test] fn draws() { nap(2); next(); }
        #[test] fn holds_the_lock() { let _held = LOCK.lock(); next(); }
        #[test] fn unrelated() {}
    """,
    "tests/setting.rs": """
        use demo::*;
        #[test] fn doubles() {
            set_scale(2);
            if coin() { nap(20); }
            assert_eq!(scale(), 2);
        }
        #[test] fn triples() { nap(2); set_scale(3); }
        #[test] fn apart() { next(); }
    """,
    "tests/restoring.rs": """
        use demo::*;
        #[test] fn borrows_it() {
            set_scale(3);
            if coin() { nap(20); }
            set_scale(1);
        }
        #[test] fn reads_the_default() { nap(2); assert_eq!(scale(), 1); }
    """,
    "tests/noisy.rs": """
        const TOLERANCE: f64 = 0.1;
        #[test] fn near_one() {
            let noise = (std::process::id().wrapping_mul(2654435761) >> 16) as f64 / 65536.0;
            let mean = 1.0 - 0.1 * (1.0 - noise).ln();
            assert!((mean - 1.0).abs() < TOLERANCE, "the mean was {mean}");
        }
    """,
    "tests/ordering.rs": """
        #[test] fn starts_at_one() { assert_eq!(demo::scale(), 1); }
        #[test] fn then_changes_it() { demo::set_scale(5); }
        #[test] fn harmless() {}
        #[test] fn lists_tags() {
            let tags = std::collections::HashSet::from(["a", "b"]);
            assert_eq!(tags.into_iter().collect::<String>(), "ab");
        }
    """,
}
GO = {
    "go.mod": GO_MOD,
    "tags/tags.go": """
        package tags
        func Join(sets []map[string]bool) (all string) {
            for _, set := range sets {
                for tag := range set {
                    all += tag
                }
            }
            return
        }
    """,
    "demo_test.go": """
        package demo
        import ("example.test/demo/tags"; "testing")
        func TestJoin(t *testing.T) {
            if got := tags.Join([]map[string]bool{{"a": true, "b": true, "c": true}}); got != "abc" {
                t.Errorf("got %s", got)
            }
        }
    """,
    "noise/noise_test.go": """
        package noise
        import ("math/rand"; "os"; "testing"; "time")
        func TestRepeats(t *testing.T) {
            t.Parallel()
            want := rand.New(rand.NewSource(7)).Float64()
            rand.Seed(7)
            if uint32(os.Getpid())*2654435761>>31 == 1 {
                time.Sleep(20 * time.Millisecond)
            }
            if got := rand.Float64(); got != want {
                t.Errorf("got %v, want %v", got, want)
            }
        }
        func TestDraws(t *testing.T) {
            t.Parallel()
            time.Sleep(2 * time.Millisecond)
            rand.Intn(6)
        }
        func TestApart(t *testing.T) { t.Parallel() }
    """,
}
TOGETHER = Condition().plus(InOrder(scope=(".",)), Threads(4))


def source_of(folder, files):
    source = LocalExecutor(checkout_of(folder, files), None, Profile(seed=1, jobs=2))
    yield source
    source.close()


@pytest.fixture(scope="module")
def rust(tmp_path_factory):
    need("cargo")
    yield from source_of(tmp_path_factory.mktemp("rust"), RUST)


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    need("go")
    yield from source_of(tmp_path_factory.mktemp("go"), GO)


def finding(source, test, condition):
    trials = Trials(source, test, 900)
    count = AuditedCount(trials, condition)
    while not (count.tally().failures and count.tally().passes) and trials.budget.left:
        count.extend(count.tally().runs + 12)
    evidence = Evidence.of(
        trials, trials.budget, count.condition, count.counts(), count.counts().signatures()[0]
    )
    [found] = explain(
        evidence, [s for s in (*ORDER, *STEPS) if s.label != "raising the failure rate"]
    ).findings
    return found


def test_a_sibling_that_draws_without_the_lock(rust):
    found = finding(rust, "repeats", TOGETHER)
    assert (found.cause, found.culprits) == (Cause.RNG_RACE, ("draws",))
    assert "take `LOCK` in `draws`" in found.advice
    assert "too large for rounding" in found.details[-1]


def test_a_sibling_that_changes_a_setting(rust):
    found = finding(rust, "doubles", TOGETHER)
    assert (found.cause, found.culprits) == (Cause.THREAD_RACE, ("triples",))
    assert "`SCALE`" in found.summary


def test_a_sibling_that_changes_a_setting_and_puts_it_back(rust):
    found = finding(rust, "reads_the_default", TOGETHER)
    assert (found.cause, found.culprits) == (Cause.THREAD_RACE, ("borrows_it",))


def test_a_tolerance_from_the_message_and_the_source(rust):
    found = finding(rust, "near_one", Condition())
    assert (found.cause, found.errors.bound) == (Cause.TOLERANCE, 0.1)
    assert found.errors.suggested > 0.1


def test_a_sibling_that_only_has_to_run_first(rust):
    found = finding(rust, "starts_at_one", Condition().plus(Shuffled(scope=(".",)), Threads(1)))
    assert (found.cause, found.culprits) == (Cause.TEST_ORDER, ("then_changes_it",))


def test_the_order_of_a_rust_set(rust):
    found = finding(rust, "lists_tags", Condition())
    assert found.cause is Cause.HASH_ORDER
    assert "`tests/ordering.rs:5`" in found.summary


def test_a_parallel_go_test_that_draws_from_the_librarys_generator(go):
    found = finding(go, "noise::TestRepeats", TOGETHER)
    assert (found.cause, found.culprits) == (Cause.RNG_RACE, ("noise::TestDraws",))


def test_the_order_of_a_go_map_in_another_package(go):
    found = finding(go, "TestJoin", Condition())
    assert found.cause is Cause.HASH_ORDER
    assert "`tags/tags.go:4`" in found.summary


def test_text_and_a_threads_own_variables_are_not_shared():
    source = """
        static RNG: AtomicU64 = AtomicU64::new(0);
        thread_local! { static OWN: Cell<u8> = Cell::new(0); }
        struct Net;
        impl Net { fn new() -> Self { RNG.load(); Net } }
        #[test] fn builds() { Net::new(); OWN.get(); }
        #[test] fn talks() { Vec::new(); OWN.get(); println!("RNG }"); /* RNG */ }
    """
    outline = SourceOutline({"src/lib.rs": source})
    builds, talks = outline.reach("tests::builds"), outline.reach("talks")
    assert sharing(outline, builds, builds).site == "src/lib.rs:5"
    assert not sharing(outline, builds, talks).unguarded


@pytest.mark.parametrize(
    ("message", "size", "rounding"),
    [
        ("runs diverged: 2.0958 vs 2.1333\nat tests/a.rs:19", 0.0375, False),
        ("assertion failed\n  left: [1.0, 0.3]\n right: [1.0, 0.30000000000000004]", 5.55e-17, True),
        ("a_test.go:7: step 3: got 1.0000001, want 1 (tolerance 1e-09)", 1e-7, True),
        ("expected 1.00001 but got 1.0000000000000002", 1e-5, False),
        ("got 3e-17, want 0", 3e-17, True),
    ],
)
def test_the_gap_in_a_message(message, size, rounding):
    gap = read_numbers(message)
    assert (gap.size, gap.rounding) == (pytest.approx(size, rel=0.01), rounding)


@pytest.mark.parametrize("message", ["left: 3\nright: 4", "took 1.5 s", "v1.2.3 and v1.2.4", "1e999 vs 1.0"])
def test_messages_with_no_gap(message):
    assert read_numbers(message) is None
