"""The hooks that move the clock and reorder files and rows, in real trials and in their repros."""

from datetime import UTC, datetime

import pytest

from flakebot.model.ambient import Clock, FileOrder, Locale, RowOrder, WatchAmbient, Zone, for_a_suite
from flakebot.model.condition import Condition
from flakebot.model.trial import Isolation, Outcome, Seeds
from flakebot.runners.launcher import Finished
from flakebot.runners.protocol import Recipe
from tests.support.trials import request

LEAP_DAY = datetime(2032, 2, 29, 12, tzinfo=UTC)
FORK = Condition(Isolation.FORK)
TESTS = """
    import dataclasses, glob, logging, os, pathlib, sqlite3, time
    from datetime import date, datetime as stamp, timezone
    from time import time as seconds

    IMPORTED = stamp.now(timezone.utc)

    @dataclasses.dataclass
    class Event:
        at: stamp = dataclasses.field(default_factory=stamp.now)
        timer = time.time

    def test_every_clock():
        years = {date.today().year, stamp.utcnow().year, Event().at.year, time.gmtime().tm_year}
        years |= {int(time.strftime("%Y")), int(time.ctime()[-4:]), time.localtime(Event().timer()).tm_year}
        years |= {date.fromtimestamp(seconds()).year, date.fromtimestamp(time.time_ns() / 1e9).year}
        assert years == {2032} and type(Event().at) is stamp and time.gmtime(0).tm_year == 1970

    def test_import():
        assert IMPORTED.strftime("%F") == "2032-02-29"

    def test_same_day():
        logging.warning("This read does not count.")
        assert stamp.now(timezone.utc).date() == stamp.now(timezone.utc).date()

    def test_listings(tmp_path):
        for name in "bca":
            (tmp_path / name).touch()
        with os.scandir(tmp_path) as entries:
            found = [[entry.name for entry in entries], os.listdir(tmp_path), next(os.walk(tmp_path))[2]]
        found += [[path[-1] for path in glob.glob(f"{tmp_path}/*")]]
        found += [[path.name for path in paths] for paths in (tmp_path.iterdir(), tmp_path.rglob("*"))]
        assert found == [list("abc")] * 6

    def test_rows():
        db = sqlite3.connect(":memory:")
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
        assert db.execute("SELECT n FROM t").fetchall() == [(1,), (2,)]

    def test_zone():
        assert stamp.fromtimestamp(0).minute == 0

    def test_encoding(tmp_path):
        print("\\u00e9")
        (tmp_path / "text").write_text("é")
"""


@pytest.fixture(scope="module")
def ambient(project):
    return project({"test_it.py": TESTS})


@pytest.fixture(scope="module")
def run(ambient):
    worker = ambient.runner.worker(ambient.tree, ambient.checkout.scratch / "shared")

    def trial(name, *interventions):
        [ran] = worker.run(request(f"test_it.py::{name}", FORK.plus(*interventions)))
        return ran

    yield trial
    worker.close()


def test_a_fork_moves_every_name_for_the_clock(run):
    assert run("test_every_clock", Clock(LEAP_DAY)).outcome is Outcome.PASSED


def test_the_clock_moves_for_imports_where_the_watch_saw_a_read(run):
    seen = run("test_import", WatchAmbient()).seen["ambient"]
    assert (list(seen["places"]["clock"]), seen["early"]) == (["test_it.py:5 in <module>"], ["clock"])
    assert run("test_import", Clock(LEAP_DAY, at_import=True)).outcome is Outcome.PASSED


def test_the_watch_names_each_kind_of_call(run):
    def places(test, kind):
        return run(test, WatchAmbient()).seen["ambient"]["places"][kind]

    assert places("test_rows", "rows") == {"test_it.py:37 in test_rows": "SELECT n FROM t"}
    assert list(places("test_zone", "zone")) == ["test_it.py:40 in test_zone"]
    assert list(places("test_encoding", "locale")) == ["test_it.py:44 in test_encoding"]


MIDNIGHT = LEAP_DAY.replace(hour=23, minute=59, second=59, microsecond=999_000)
PAIRS = [
    ("test_same_day", Clock(MIDNIGHT, 1), Clock(MIDNIGHT, 2)),
    ("test_listings", FileOrder("reversed"), FileOrder("sorted")),
    ("test_rows", RowOrder(), WatchAmbient()),
    ("test_zone", Zone("IST-5:30"), Zone("UTC")),
    ("test_encoding", Locale("C"), Locale("C.UTF-8")),
]


@pytest.mark.parametrize(("test", "failing", "passing"), PAIRS, ids=[pair[0] for pair in PAIRS])
def test_a_variation_decides_a_trial_and_its_repro(ambient, run, test, failing, passing):
    assert run(test, passing).outcome is Outcome.PASSED
    failure = run(test, failing).failure
    assert "print" not in failure.signature.statement
    command = ambient.runner.repro(Recipe(f"test_it.py::{test}", Condition().plus(failing), Seeds(1, 1, 1)))

    def shell(command, _):
        ran = ambient.shell(ambient.activate + command)
        return Finished(ran.returncode, ran.stdout)

    assert ambient.runner.shows(command, failure, Condition(), shell)
    assert "flakebot" not in command and "'\"'\"'" not in command


def test_a_suite_can_have_all_at_once(run):
    first = for_a_suite(LEAP_DAY)[0]
    assert all(run(test, *first).failure for test in ("test_listings", "test_rows", "test_encoding"))


def test_it_lives_beside_freezegun_and_time_machine(project):
    text = """
        import time
        from datetime import datetime
        import freezegun, time_machine

        def test_it():
            for frozen in (freezegun.freeze_time("2001-06-01"), time_machine.travel("2001-06-01")):
                with frozen:
                    assert datetime.now().year == time.gmtime().tm_year == 2001
                assert datetime.now().year == time.gmtime().tm_year == 2032
    """
    made, condition = project({"test_it.py": text}, "time_machine"), FORK.plus(Clock(LEAP_DAY))
    assert made.trial("test_it.py::test_it", condition).outcome is Outcome.PASSED
    ran = made.shell(made.activate + made.runner.repro(Recipe("test_it.py::test_it", condition)))
    assert ran.returncode == 0, ran.stdout


def test_postgresql_reverses_only_what_asks_for_no_order(project, postgres_url):
    text = f"""
        import sqlalchemy as sa

        def test_it():
            table = sa.Table("t", sa.MetaData(), sa.Column("n", sa.Integer), prefixes=["TEMPORARY"])
            with sa.create_engine("{postgres_url}").connect() as db:
                table.create(db)
                db.execute(table.insert(), [dict(n=n) for n in (1, 2, 3)])
                query = sa.select(table.c.n, table.c.n).where(table.c.n > 0)
                queries = query, query.limit(1).offset(0), query.order_by("n"), query.with_for_update()
                assert [db.scalars(each).all() for each in queries] == [[3, 2, 1], [3], [1, 2, 3], [3, 2, 1]]
    """
    made, condition = project({"test_it.py": text}), FORK.plus(RowOrder(("psycopg",)))
    trial = made.trial("test_it.py::test_it", condition)
    assert trial.outcome is Outcome.PASSED, trial.failure
    assert trial.seen["rows"]["drivers"] == ["psycopg"]
    ran = made.shell(made.activate + made.runner.repro(Recipe("test_it.py::test_it", condition)))
    assert ran.returncode == 0, ran.stdout
