"""Each family of patches on source text. Nothing runs."""

import subprocess
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.model.failure import Failure, Signature
from flakebot.model.patch import FileChange, StateChange
from flakebot.model.result import ErrorProfile, Forecast
from flakebot.model.trial import Tally
from flakebot.patches import clocks, generators, numerics, orders, pollution, prerequisites, surroundings
from flakebot.patches.candidate import Clues
from flakebot.patches.source import Sources

FILE, TEST, OTHER = "test_a.py", "test_a.py::test_it", "test_a.py::test_other"


def texts(family, content, line=0, test=TEST, **clues):
    """The test's file under each candidate. `line` is both the site and where the test fails."""
    content = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip().encode()
    sources = Sources({FILE: content, "shop.py": b"\n"}.get)
    failure = Failure(Signature(test, "AssertionError"), file=FILE, line=line)
    clues = {"sites": (f"{FILE}:{line} in f",), "ran": {FILE: range(99)}, "others": (OTHER,), **clues}
    found = [
        text for each in family(Clues(sources, test, failure, **clues)) for text in each.texts().values()
    ]
    for text in found:
        compile(text.removeprefix("\ufeff"), FILE, "exec")
    return found


def added(family, content, *args, which=0, **clues):
    old = [line.strip() for line in textwrap.dedent(content).splitlines()]
    new = [line.strip() for line in texts(family, content, *args, **clues)[which].splitlines()]
    return [line for line in new if line and line not in old]


def in_shop(name, how="has changed", **more):
    return StateChange("global", f"shop.{name}", how, "shop", **more)


@pytest.mark.parametrize(
    ("statement", "change", "expected"),
    [
        ("shop.RATE = 1, 2", in_shop("RATE"), 'monkeypatch.setattr(shop, "RATE", (1, 2))'),
        ('shop.D["a"] = 1  # Why', in_shop("D['a']"), 'monkeypatch.setitem(shop.D, "a", 1)  # Why'),
        ('os.environ["A"] = "1"', StateChange("environment variable", "A"), 'monkeypatch.setenv("A", "1")'),
        ("os.chdir(1)", StateChange("working folder", "os.getcwd()"), "monkeypatch.chdir(1)"),
        ("shop.add()", in_shop("D[...]", new=True), "@mock.patch.dict(shop.D)"),
        ("shop.add()", in_shop("RATE"), 'monkeypatch.setattr(shop, "RATE", shop.RATE)'),
        ("shop.add()", in_shop("L", type="list", was_empty=True), "request.addfinalizer(shop.L.clear)"),
        ("shop.f()", in_shop("f", type="_lru_cache_wrapper"), "request.addfinalizer(shop.f.cache_clear)"),
        ("shop.add(X)", StateChange("global", "test_a.X", "", "test_a", "ndarray"), "shop.add(X.copy())"),
    ],
)
def test_state_is_restored_where_it_is_changed(statement, change, expected):
    content = f"import os\n\nimport shop\n\n\ndef test_other():\n    {statement}\n"
    assert expected in added(pollution.candidates, content, state=(change,))


def test_a_test_case_gets_cleanups_and_the_files_own_mock():
    content = """
        import mock
        import shop

        class T(unittest.TestCase):
            def test_other(self):
                shop.RATE = 'x'
    """
    assert added(pollution.candidates, content, state=(in_shop("RATE"),)) == [
        "patcher = mock.patch.object(shop, 'RATE', 'x')",
        "patcher.start()",
        "self.addCleanup(patcher.stop)",
    ]


@pytest.mark.parametrize(
    "name", ["shop.D[exit()]", "shop.f.<locals>.C.x", "shop.x\nimport os", "shop.D[...].x"]
)
def test_a_name_from_the_tests_process_is_never_code(name):
    change = StateChange("global", name, "", "shop")
    assert not texts(pollution.candidates, "def test_other():\n    pass\n", state=(change,))


SHARED = """
    @pytest.fixture(scope="module")
    def router():
        return Router()

    @pytest.fixture(scope="module", autouse=True)
    def app(router):
        return App(router)

    def test_other(router, capsys):
        path = "/"
        print(path)
        router.add(path)
        assert len(router) == 1

    def test_it(router):
        assert len(router) == 1
"""
ROUTES = StateChange(
    "module fixture", "router.routes", type="list", was_empty=True, sites=(f"{FILE}:12 in f",)
)


def test_a_wide_fixture_is_narrowed_with_those_that_use_it():
    assert added(pollution.candidates, SHARED, state=(ROUTES,)) == [
        "@pytest.fixture",
        "@pytest.fixture(autouse=True)",
    ]


def test_a_test_borrows_only_the_set_up_that_it_needs():
    borrowed = texts(prerequisites.candidates, SHARED, state=(ROUTES,))[1]
    assert borrowed.endswith('(router):\n    path = "/"\n    router.add(path)\n    assert len(router) == 1\n')


def test_borrowed_blank_lines_end_in_no_spaces():
    spaced = SHARED.replace('path = "/"\n', 'path = "/"\n\n')
    assert spaced != SHARED
    assert all(" \n" not in text for text in texts(prerequisites.candidates, spaced, state=(ROUTES,)))


def test_a_class_is_set_up_for_each_test():
    content = """
        class TestIt:
            @classmethod
            def setup_class(cls):
                cls.graph = Graph()

            def test_it(self):
                pass
    """
    change = StateChange("class attribute", "test_a.TestIt.graph._edges[...].name", "", "test_a")
    (text,) = texts(pollution.candidates, content, state=(change,))
    assert "TestIt:\n    def setup_method(self):\n        self.graph" in text


def test_a_file_keeps_its_encoding_line_endings_and_indentation():
    content = "# coding: latin-1\r\nimport shop\r\ndef test_other():\r\n\t'caf\xe9'\r\n\tshop.f('a')"
    assert texts(pollution.candidates, content.encode("latin-1"), state=(in_shop("RATE"),))[0] == (
        "# coding: latin-1\r\nimport shop\r\ndef test_other(monkeypatch):\r\n\t'caf\xe9'\r\n"
        "\tmonkeypatch.setattr(shop, 'RATE', shop.RATE)\r\n\tshop.f('a')"
    )


def test_a_seed_for_the_codes_draws_is_a_fixture_that_restores_the_generator():
    content = "import numpy as np\n\nimport shop\n\n\ndef test_it():\n    assert shop.f()\n"
    assert texts(generators.seeded, content, 1, generators=("numpy.random",))[0] == textwrap.dedent("""\
        import numpy as np
        import pytest

        import shop


        @pytest.fixture
        def seeded_numpy():
            previous = np.random.get_state()
            np.random.seed(0)
            yield
            np.random.set_state(previous)


        @pytest.mark.usefixtures("seeded_numpy")
        def test_it():
            assert shop.f()
    """)


HEADER = """\
import glob, random, sqlite3
from concurrent.futures import as_completed
from datetime import date, datetime, timedelta
import numpy as np
def test_it():
"""
BOUND = ErrorProfile("atol", 0.1, (), (Forecast(0.25, 0, 0.3),), 0.25, Tally(0, 900))


@pytest.mark.parametrize(
    ("family", "body", "clues", "expected"),
    [
        (generators.seeded, "random.random()", {"generators": ("random",)}, "rng = random.Random(0)"),
        (generators.seeded, "np.random.default_rng()", {"generators": ("x",)}, "np.random.default_rng(0)"),
        (generators.unshared, "np.random.seed(3)\nnp.random.rand()", {}, "rng = np.random.RandomState(3)"),
        (orders.sets, "x = list(set(y))", {}, "x = sorted(set(y))"),
        (orders.sets, "x = a.keys() - b\nfor y in x: f(y)", {}, "for y in sorted(x): f(y)"),
        (orders.sets, "assert f() == [1, 2]", {}, "assert sorted(f()) == sorted([1, 2])"),
        (orders.listings, "f(glob.glob('*'))", {}, "f(sorted(glob.glob('*')))"),
        (orders.rows, "db.execute('select a from t;')", {}, "db.execute('select a from t order by id;')"),
        (clocks.candidates, "f(datetime.now(UTC))", {}, "f(datetime(2022, 6, 15, 12, tzinfo=UTC))"),
        (clocks.candidates, "f(date.today(), date.today())", {}, "f(today, today)"),
        (
            clocks.candidates,
            "(d - timedelta(days=30)).month",
            {},
            "(d.replace(day=1) - timedelta(days=1)).month",
        ),
        (surroundings.named_encoding, "open(p, 'w')", {}, "open(p, 'w', encoding='utf-8')"),
        (surroundings.fixed_zone, "f()", {}, 'monkeypatch.setenv("TZ", "UTC")'),
        (surroundings.own_resource, "s.bind((h, 8080))", {"resources": ("port 8080",)}, "s.bind((h, 0))"),
        (surroundings.own_resource, "f('/tmp/x')", {"resources": ("$TMPDIR/x",)}, "f(str(tmp_path / 'x'))"),
        (numerics.fixed_order, "for x in as_completed(y): f(x)", {}, "for x in y: f(x)"),
        (numerics.stable_sorts, "np.argsort(x)", {}, 'np.argsort(x, kind="stable")'),
        (numerics.wider_bound, "close(a, 0.1, atol=0.1)", {"errors": BOUND}, "close(a, 0.1, atol=0.25)"),
    ],
)
def test_the_first_patch_of_each_family(family, body, clues, expected):
    assert expected in added(family, HEADER + textwrap.indent(body, "    ") + "\n", 6, **clues)


@pytest.mark.parametrize(
    ("family", "body", "clues"),
    [
        (orders.sets, "assert f() == 'ab'", {}),
        (orders.rows, "db.execute('select a from t limit 1')", {}),
        (surroundings.named_encoding, "open(p, 'rb')", {}),
        (clocks.candidates, "f(date.today())", {"sites": ("shop.py:1 in f", f"{FILE}:6 in test_it")}),
        (numerics.wider_bound, "close(atol=0.1)", {"errors": ErrorProfile("atol", 0.1, (), suggested=1)}),
    ],
)
def test_no_patch_that_would_hide_or_guess(family, body, clues):
    assert not texts(family, f"{HEADER}    {body}\n", 6, **clues)


def test_a_name_joins_the_import_from_its_module():
    content = "from shop import A, add\n\ndef test_other():\n    add()\n"
    assert "from shop import A, D, add" in added(pollution.candidates, content, state=(in_shop("D[1]"),))


def test_an_import_goes_with_its_last_use():
    assert "as_completed" not in texts(numerics.fixed_order, f"{HEADER}    f(as_completed(y))\n")[0]


def test_a_strategy_gets_the_bounds_that_are_assumed():
    content = """
        @given(st.floats(), n=st.integers())
        def test_it(x, n):
            assume(-1 <= x < 0 and x < n)
            assume(n > 2)
    """
    assert added(generators.bounded_strategies, content) == [
        "@given(st.floats(min_value=-1, max_value=0), n=st.integers(min_value=2))"
    ]


def test_a_doctest_sorts_its_set():
    content = 'def f():\n    """\n    >>> f()\n    {\'b\', \'a\'}\n    """\n'
    assert added(orders.sets, content, test=f"{FILE}::test_a.f") == [">>> sorted(f())", "['a', 'b']"]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(*[st.text("ab \n\r\f\xe9", min_size=1, max_size=12)] * 2)
def test_git_applies_any_diff(tmp_path_factory, before, after):
    file = tmp_path_factory.mktemp("diff") / "a b.py"
    file.write_bytes(before.encode())
    if diff := FileChange(file.name, before, after).diff:
        subprocess.run(
            ["git", "apply"], input=diff.encode(), cwd=file.parent, check=True, capture_output=True
        )
    assert file.read_bytes() == after.encode()
