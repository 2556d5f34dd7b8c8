"""The clock, the zone and the locale, changed from outside a program."""

from contextlib import closing

import pytest

from flakebot.causes.registry import ORDER, explain
from flakebot.executors.local import LocalExecutor
from flakebot.method.repro import find_repro
from flakebot.method.search import Reproduction, Search
from flakebot.model.profile import Profile
from flakebot.trials.trials import Trials
from tests.support.programs import need
from tests.support.trials import CARGO_TOML, GO_MOD, checkout_of

# Its true time is known from a variable, so that it passes on whichever day it really runs.
RUST = """
    #[test] fn on_weekdays() {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        assert!(std::env::var("FAKETIME").is_err() || (now / 86400 + 3) % 7 < 5);
    }
"""
GO = """
    package demo
    import ("testing"; "time")
    func TestEpoch(t *testing.T) { if time.Unix(0, 0).Year() != 1970 { t.Fatal("another year") } }
"""
CASES = {
    "clock": (("cargo", "faketime"), {"Cargo.toml": CARGO_TOML, "src/lib.rs": RUST}, "on_weekdays", {}),
    "timezone": (("go",), {"go.mod": GO_MOD, "it_test.go": GO}, "TestEpoch", {}),
    "locale": ((), {"text": "é\n"}, "", {"runner": "command", "command": "grep -x . text"}),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_cause_is_named_and_its_repro_fails(cause, tmp_path, monkeypatch):
    programs, files, test, settings = CASES[cause]
    for program in programs:
        need(program)
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    checkout = checkout_of(tmp_path.resolve(), files, **settings)
    with closing(LocalExecutor(checkout, None, Profile(jobs=1, seed=1))) as source:
        [test] = source.runner("head").tests([test] if test else [])
        trials = Trials(source, test, 600)
        search = Search(trials)
        search.alone.extend(1)
        while not (provoked := search.survey.turn()):
            assert search.survey.due < 1000
        evidence = explain(Reproduction(provoked.count, provoked.signature).evidence(trials.budget), ORDER)
        repro, findings = find_repro(evidence)
    assert [finding.cause for finding in findings] == [cause]
    assert repro and not repro.needs_flakebot
