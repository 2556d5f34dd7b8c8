"""Tests that follow what lies around them. Each gives the same answer on any day and file system."""

from tests.cases.case import Case

PEOPLE = """
    import sqlite3

    def names():
        db = sqlite3.connect(":memory:")
        db.executescript("CREATE TABLE people (name); INSERT INTO people VALUES ('ada'), ('kim')")
        return [name for (name,) in db.execute("SELECT name FROM people ORDER BY name")]
"""
EXPECTS_AN_ORDER = """
    from people import names

    def test_it():
        assert names() == ["ada", "kim"]
"""

CASES = [
    Case(
        "decoy-change-drops-order-by",
        {"row-order"},
        {"people.py": PEOPLE, "test_it.py": EXPECTS_AN_ORDER},
        head={"people.py": PEOPLE.replace(" ORDER BY name", "")},
        verdict="new-flake",
        says=("people.py:6 in names", "SELECT name FROM people"),
        fix={"people.py": PEOPLE},
    ),
    Case(
        "coupon-has-expired",
        {"clock"},
        {
            "test_it.py": """
                from datetime import date

                def test_it():
                    assert date.today() < date(2025, 6, 15)
            """
        },
        verdict="broken",
        says=("test_it.py:4 in test_it",),
    ),
]
