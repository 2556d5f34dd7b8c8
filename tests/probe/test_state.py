"""Naming the state that an earlier test left, for each of the forms that it takes."""

import pytest

from flakebot.causes.left_state import TraceState
from flakebot.model.condition import After, Condition
from flakebot.model.trial import Isolation, Outcome

# For each form: what the polluter does, what the victim asserts, and the name of the state.
FORMS = {
    "global": ("shop.MODE = 'debug'", "shop.MODE == 'live'", "shop.MODE"),
    "nested": (
        "shop.CONFIG['db']['hosts'].append(1)",
        "not shop.CONFIG['db']['hosts']",
        "shop.CONFIG['db']['hosts']",
    ),
    "class": ("shop.Cart.tax = 2", "shop.Cart().tax == 1", "shop.Cart.tax"),
    "slot": ("shop.POINT.x = 2", "shop.POINT.x == 1", "shop.POINT.x"),
    "default": ("shop.add(1)", "shop.add(2) == [2]", "shop.add.__defaults__"),
    "cache": ("monkeypatch.setattr(shop, 'MODE', 'x'); shop.mode()", "shop.mode() == 'live'", "shop.mode"),
    "context": ("shop.USER.set('ann')", "shop.USER.get(None) is None", "shop.USER"),
    "patch": ("mock.patch('json.dumps').start()", "json.dumps(1) == '1'", "json.dumps"),
    "variable": ("os.environ['SHOP'] = 'secret'", "'SHOP' not in os.environ", "SHOP"),
    "folder": ("os.chdir(os.sep)", "os.path.exists('shop.py')", "os.getcwd()"),
    "file": ("open('out.txt', 'w').close()", "not os.path.exists('out.txt')", "out.txt"),
    "handler": (
        "shop.LOG.addHandler(logging.NullHandler())",
        "not shop.LOG.handlers",
        "logging.getLogger('shop').handlers",
    ),
    "fixture": ("wide['n'] = 1", "not wide", "wide['n']"),
    "database": (
        "db.execute('insert into t values (1)')",
        "not db.execute('select * from t').fetchall()",
        "db",
    ),
}
SHOP = """
import contextvars, functools, logging

MODE, CONFIG, CALLS = "live", {"db": {"hosts": []}}, []
LOG, USER = logging.getLogger("shop"), contextvars.ContextVar("user")

class Cart:
    tax = 1

class Point:
    __slots__ = ("x",)

class Proxy:
    def __getattribute__(self, name):
        if name != "__class__":
            CALLS.append(name)
        return object.__getattribute__(self, name)

POINT, PROXY = Point(), Proxy()
POINT.x = 1

def add(item, to=[]):
    to.append(item)
    return to

@functools.lru_cache
def mode():
    return MODE

def bystander():
    Cart.seen = CONFIG["seen"] = True
"""
TESTS = """
import json, logging, os, sqlite3, pytest, shop
from unittest import mock

@pytest.fixture(scope="module")
def wide():
    return {}

@pytest.fixture(scope="session")
def db():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (x)")
    return connection

def test_proxy():
    assert not shop.CALLS
"""
PAIR = """
def test_{0}_polluter(wide, db, monkeypatch):
    shop.bystander()
    {1}

def test_{0}(wide, db):
    assert {2}
"""
SEARCH = {"alone": None, "seconds": 600, "timeout": 600}


@pytest.fixture(scope="module")
def traced(project):
    pairs = "".join(PAIR.format(form, *parts) for form, parts in FORMS.items())
    made = project({"shop.py": SHOP, "test_it.py": TESTS + pairs})
    with made.worker() as run:

        def trial(test, polluter, **settings):
            after = After((f"test_it.py::test_{polluter}_polluter",))
            return run(
                f"test_it.py::test_{test}", Condition(Isolation.FORK).plus(after, TraceState(settings))
            )

        yield trial


@pytest.mark.parametrize("form", FORMS)
def test_of_all_that_changed_it_names_what_decides(traced, form):
    trial = traced(form, form, **SEARCH)
    assert trial.outcome is Outcome.FAILED
    assert [change["name"] for change in trial.seen["state"]["decisive"]] == [FORMS[form][2]]
    assert "secret" not in str(trial.seen)


def test_it_finds_the_line_that_makes_a_change(traced):
    sites = traced("default", "default", locate={"shop.add.__defaults__": "shop.add.__defaults__"})
    inner, outer = sites.seen["state"]["sites"]["shop.add.__defaults__"]
    assert inner == f"shop.py:{SHOP.split(chr(10)).index('    to.append(item)')} in add"
    assert outer.endswith("in test_default_polluter")


def test_reading_an_object_runs_none_of_its_code(traced):
    assert traced("proxy", "global", **SEARCH).outcome is Outcome.PASSED
