"""Whole nights, with a scripted engine."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter
from typer.testing import CliRunner

from flakebot.cli import app
from flakebot.model.failure import Failure, Signature
from flakebot.model.result import Result, Verdict
from flakebot.model.scan import Covered, Entry, Margin, Scan
from flakebot.model.trial import Tally
from flakebot.server.nightly.clock import submit_due
from flakebot.server.nightly.night import Night
from flakebot.server.nightly.plan import Log
from tests.support.bot import PROJECT, TEST
from tests.support.world import until

NEW, SHUFFLED, OFFLINE, NEAR, UNCONFIRMED = (
    f"tests/test_{name}.py::test_{name}" for name in ("new", "order", "net", "near", "late")
)


def failure(test):
    return Failure(Signature(test, "AssertionError"), "assert 0", test.partition("::")[0], 2)


def entry(test, verdict):
    return Entry(Result(test, verdict, head=Tally(9, 40), failure=failure(test)), Tally(9, 40))


def digests(world):
    return [issue for issue in world.issues() if "digest" in issue.title]


def night(bot, slot, **fields):
    bot.core.queue.submit(Night(repo=bot.world.repo, slot=slot, **fields))
    bot.settle()


def test_a_night_files_what_it_proves_and_edits_one_digest(world, start_bot):
    bot = start_bot(world)
    bot.ci(world.commit(PROJECT | {"tests/test_new.py": "def test_new():\n    pass\n"}), failing=[TEST])
    (known,) = world.issues()
    bot.lab.present.append(NEW)
    bot.lab.verdicts[UNCONFIRMED] = "not-reproduced"
    margin = Margin(NEAR, "tests/test_near.py:3", "atol", 9e-6, 1e-5, 40)
    entries = entry(SHUFFLED, Verdict.FLAKE), entry(UNCONFIRMED, Verdict.INCONCLUSIVE)
    bot.lab.scanned = Scan(40, entries, always_fail=(failure(OFFLINE),), margins=(margin,), tests=40)
    bot.lab.asked.clear()

    night(bot, "one", budget=900)
    asked = [(kind, getattr(what, "test", what)) for kind, _, what in bot.lab.asked]
    assert asked[0] == ("triage", UNCONFIRMED)
    assert sorted(asked[1:]) == [("soak", TEST), ("soak", NEAR), ("soak", NEW)]
    assert all(bench.base is None and bench.profile.budget <= 300 for _, bench, _ in bot.lab.asked)
    updated, filed, digest = world.issues()
    assert "3/20,000" in updated.body and SHUFFLED in filed.title
    for part in (f"#{known.number}", f"#{filed.number}", "`atol=1e-5`", "9e-6", OFFLINE, "40 tests"):
        assert part in digest.body

    world.edit_issue(digest.number, body=f"A person's words.\n\n{digest.body}")
    bot.lab.scanned = Scan(7, tests=7, covered=(Covered("load", "under load", 0, 0, False),))
    night(bot, "two")
    (again,) = digests(world)
    assert "A person's words" in again.body and "7 tests" in again.body and "40 tests" not in again.body
    assert "no time to run the tests under load" in again.body
    assert len(world.issues()) == 3 and not world.comments(digest.number) and not bot.errors()


def test_a_night_that_an_earlier_release_began_keeps_what_its_sweep_found():
    sweep = {"rounds": 3, "failures": [asdict(failure(SHUFFLED))], "margins": []}
    stored = {"job": "j", "tip": "abc", "environment": "", "began": "2020-01-01T03:00:00Z", "budget": 60}
    scan = TypeAdapter(Log).validate_python(stored | {"sweep": sweep}).sweep
    assert (scan.rounds, scan.failures, scan.results[0].blocks) == (3, (failure(SHUFFLED),), True)


def test_the_clock_runs_a_missed_night_once_and_says_what_is_wrong(github_world, start_bot):
    world, now = github_world, datetime.now(UTC)
    hour = (now.hour + 12) % 24
    world.commit({".flakebot.toml": f'[nightly]\ncron = "0 {hour} * * *"\n'})
    bot = start_bot(world)

    def nights():
        return [job for job in bot.store.jobs.recent() if job.kind == "nightly"]

    assert submit_due(bot.core, world.repo, now).hour == hour and not nights()
    bot.store.notes.set(world.repo, "watched-since", now - timedelta(days=3))
    bot.stop()
    bot.start(nightly=True)
    until(nights, "the missed night")
    bot.settle()
    bot.store.notes.set(world.repo, "nightly-slot", now - timedelta(days=3))  # As a slower replica saw it.
    submit_due(bot.core, world.repo, now)
    assert [job.state for job in nights()] == ["done"]
    assert world.issues() == []

    world.commit({".flakebot.toml": '[nightly]\ntimezone = "Berlin time"\n'})
    assert submit_due(bot.core, world.repo, now) is None
    bot.settle()
    assert "nightly.timezone" in digests(world)[0].body


def test_a_command_does_not_wait_for_the_night(github_world, start_bot, monkeypatch):
    monkeypatch.setattr("flakebot.server.nightly.night.GIVE_WAY_AFTER", timedelta(0))
    monkeypatch.setattr("flakebot.server.nightly.night.LOOK_INTERVAL", 0.1)
    world, bot = github_world, start_bot(github_world)
    tip = world.commit(PROJECT)
    pull = world.open_pull({"a": "1"})
    bot.lab.held.add(tip)
    bot.core.queue.submit(Night(repo=world.repo, slot="one"))
    until(lambda: bot.lab.asked, "the night's first soak")

    world.comment(pull.number, f"/bot soak {TEST} --runs 9")
    until(lambda: "3/9" in "".join(world.bot_said(pull.number)), "the command's answer")
    bot.lab.held.clear()
    bot.settle()
    assert "3/20,000" in digests(world)[0].body


def test_the_command_line_runs_a_night_at_once(github_world, tmp_path, monkeypatch):
    from flakebot.server import context, service
    from tests.support.bot import ScriptedLab

    world, opened = github_world, context.open_bot
    tip = world.commit(PROJECT)
    monkeypatch.setattr(
        context, "open_bot", lambda settings: replace(opened(settings), engines=ScriptedLab())
    )
    monkeypatch.setattr(service, "start_logging", lambda bot: None)
    env = world.bot_env() | {"FLAKEBOT_DATA": str(tmp_path), "FLAKEBOT_SANDBOX": "none"}

    done = CliRunner().invoke(app, ["nightly", "--json", "--budget", "60"], env=env, catch_exceptions=False)
    (ran,) = json.loads(done.stdout)["nights"]
    assert (done.exit_code, ran["commit"]) == (0, tip)
    assert [(each["test"], each["why"]) for each in ran["tests"]] == [(TEST, "changed")]
    assert TEST in digests(world)[0].body
    assert "does not watch" in str(CliRunner().invoke(app, ["nightly", "other/repo"], env=env).exception)


def test_the_command_line_hands_a_night_to_the_running_bot(github_world, start_bot, monkeypatch):
    monkeypatch.setattr("flakebot.server.service.start_logging", lambda bot: None)
    world, bot = github_world, start_bot(github_world)
    world.commit(PROJECT)
    env = world.bot_env() | {"FLAKEBOT_DATA": str(bot.settings["data"])}
    done = CliRunner().invoke(app, ["nightly", "--queue", "--json"], env=env, catch_exceptions=False)
    (queued,) = json.loads(done.stdout)["nights"]
    bot.settle()
    assert bot.store.jobs.get(queued["job"]).state == "done" and TEST in digests(world)[0].body
