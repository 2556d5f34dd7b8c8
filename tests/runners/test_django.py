"""Django's own runner: its databases, its orders and its workers."""

import io
import sys
from pathlib import Path

import psycopg
import pytest

from flakebot.model.beside import Beside, Hold, Resource
from flakebot.model.condition import Condition, InOrder, Variables
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Outcome
from flakebot.reports.sites import files_of
from flakebot.runners.protocol import Recipe
from flakebot.runners.reading import parse_log, resolve
from flakebot.runners.unittest.runner import UnittestRunner
from tests.support.trials import Project

PLUGINS = Path(sys.prefix, "plugins")
READS = "assert pathlib.Path('out').read_text() == text"
FILES = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
        execute_from_command_line(sys.argv)
    """,
    "settings.py": """
        import os
        SECRET_KEY, INSTALLED_APPS, DEFAULT_AUTO_FIELD = "key", ["shop"], "django.db.models.AutoField"
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
        if port := os.environ.get("PORT"):
            server = {"HOST": "127.0.0.1", "PORT": port, "USER": "postgres", "NAME": "shop"}
            DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **server}}
    """,
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Item(models.Model): pass\n",
    "shop/tests.py": f"""
        import os, pathlib
        from django.core.cache import cache
        from django.test import TestCase, TransactionTestCase
        from shop.models import Item
        def round_trip(text):
            pathlib.Path("out").write_text(text)
            {READS}
        class Cold(TestCase):
            def test_cache(self):
                self.assertIsNone(cache.get("key"))
            def test_file(self): round_trip("cold")
        class Warm(TestCase):
            def test_cache(self): cache.set("key", 1)
            def test_file(self): round_trip("warm")
        class Rows(TransactionTestCase):
            def test_first(self):
                Item.objects.create()
                if "DIE" in os.environ: os.abort()
                self.assertEqual(Item.objects.count(), 1)
    """,
}
COLD, WARM, ROWS = (f"shop/tests.py::{name}::test_" for name in ("Cold", "Warm", "Rows"))
FORK = Condition(Isolation.FORK)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not (PLUGINS / "django").is_dir():
        pytest.skip("`make install` installs Django")
    profile = Profile(env={"PYTHONPATH": str(PLUGINS)})
    return Project(UnittestRunner, tmp_path_factory.mktemp("django"), FILES, profile, python=sys.executable)


def as_user(project, command):
    return project.shell(f"export PATH={Path(sys.executable).parent}:$PATH PYTHONPATH={PLUGINS}; {command}")


def test_a_shuffled_run_is_replayed_from_its_log(project):
    output = as_user(project, "python manage.py test --shuffle 2").stdout
    [case] = resolve(parse_log(io.BytesIO(output.encode())), FILES, source=files_of(project.tree)).failures
    usual = FORK.plus(InOrder(scope=(".",)))
    as_in_ci = usual.plus(Variables(project.runner.with_options(case.replay.options)))
    assert project.trial(case.test, usual).outcome is Outcome.PASSED
    assert project.trial(case.test, as_in_ci).failure.signature == case.failure.signature
    assert "1 is not None" in as_user(project, project.runner.repro(Recipe(case.test, as_in_ci))).stdout


def test_a_log_cannot_choose_the_settings(project):
    assert project.runner.with_options(["--settings=settings"])
    assert not project.runner.with_options(["--settings=shop.tests"])


def test_two_workers_collide_in_a_trial_and_under_parallel(project):
    hold = Hold(COLD + "file", "shop/tests.py", 7, READS)
    beside = Beside(WARM + "file", (Resource("out", ("", "")),), hold, 60, "loadscope", scope=("shop",))
    trial = project.trial(COLD + "file", FORK.plus(beside))
    assert trial.outcome is Outcome.FAILED
    command = project.runner.repro(Recipe(COLD + "file", Condition().plus(beside)))
    assert "--parallel=2" in command
    assert "test_file (shop.tests.Cold" in as_user(project, command).stdout


def test_a_database_on_a_server_is_each_forks_own_and_is_removed(project, postgres):
    on_server = {"PORT": str(postgres.port)}
    with project.worker() as trial:
        assert trial(ROWS + "first", FORK.plus(Variables(on_server))).outcome is Outcome.PASSED
        for isolation in (Isolation.FORK, Isolation.PROCESS):
            dying = Condition(isolation).plus(Variables({**on_server, "DIE": "1"}))
            assert trial(ROWS + "first", dying).outcome is Outcome.CRASHED
    with psycopg.connect(f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres") as connection:
        assert connection.execute("SELECT datname FROM pg_database WHERE datname ~ 'shop'").fetchall() == []
