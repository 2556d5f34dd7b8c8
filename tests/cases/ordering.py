"""Failures that follow the tests that ran before."""

from tests.cases.case import Case

BYSTANDERS = (
    "import pytest\n\n@pytest.mark.parametrize('n', range(12))\ndef test_bystander(n):\n    assert n >= 0\n"
)
READS_THE_ENVIRONMENT = "import os\n\ndef test_it():\n    assert 'SHOP_MODE' not in os.environ\n"
NEEDS_THE_ENVIRONMENT = "import os\n\ndef test_it():\n    mode = os.getenv('SHOP_MODE')\n    assert mode\n"
SETS_THE_ENVIRONMENT = "import os\n\ndef test_debug():\n    os.environ['SHOP_MODE'] = 'debug'\n"

CASES = [
    Case(
        "environment-leaks",
        {"test-order"},
        {"test_a.py": BYSTANDERS, "test_it.py": READS_THE_ENVIRONMENT, "test_z.py": SETS_THE_ENVIRONMENT},
        says=("test_z.py::test_debug", "the environment variable `SHOP_MODE`", "test_z.py:4 in test_debug"),
        fix={"test_z.py": "def test_debug(monkeypatch):\n    monkeypatch.setenv('SHOP_MODE', 'debug')\n"},
    ),
    Case(
        "two-polluters-together",
        {"test-order"},
        {
            "test_a.py": BYSTANDERS,
            "test_it.py": """
            POOL = []

            def test_it():
                assert len(POOL) < 2

            def test_one():
                POOL.append(1)

            def test_two():
                POOL.append(2)
            """,
        },
        says=("test_one", "test_two", "the global `test_it.POOL`"),
    ),
    Case(
        "needs-an-earlier-test",
        {"test-order"},
        {
            "test_it.py": """
            REGISTRY = {}

            def test_registers():
                REGISTRY["model"] = 1

            def test_unrelated():
                pass

            def test_it():
                assert "model" in REGISTRY
            """
        },
        says=("only after running `test_it.py::test_registers`", "test_it.REGISTRY['model']"),
    ),
    Case(
        "needs-a-later-test",
        {"test-order"},
        {"test_it.py": NEEDS_THE_ENVIRONMENT, "test_z.py": SETS_THE_ENVIRONMENT},
        verdict="broken",
        says=("only after running `test_z.py::test_debug`",),
    ),
    Case(
        "needs-an-import",
        {"test-order"},
        {
            "test_it.py": NEEDS_THE_ENVIRONMENT,
            "test_z.py": "import os\nos.environ['SHOP_MODE'] = 'debug'\n" + BYSTANDERS,
        },
        says=("only after importing `test_z.py`",),
    ),
    Case(
        "change-adds-an-import-that-pollutes",
        {"test-order"},
        {"test_a.py": BYSTANDERS, "test_it.py": READS_THE_ENVIRONMENT},
        {"test_z.py": "import os\nos.environ['SHOP_MODE'] = 'debug'\n\ndef test_debug():\n    pass\n"},
        verdict="regression",
        says=("importing `test_z.py`",),
    ),
    Case(
        "change-adds-a-late-polluter",
        {"test-order"},
        {"test_it.py": READS_THE_ENVIRONMENT},
        {"test_z.py": SETS_THE_ENVIRONMENT},
        verdict="new-flake",
    ),
]
