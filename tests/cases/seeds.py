"""Failures that follow a seed."""

from tests.cases.case import Case

CASES = [
    Case(
        "uuid-prefixes-collide",
        {"unseeded-rng"},
        {
            "test_it.py": """
            from uuid import uuid4

            def test_it():
                assert len({uuid4().hex[:2] for _ in range(8)}) == 8
            """
        },
        says=("test_it.py:4", "entropy"),
    ),
    Case(
        "split-misses-a-class",
        {"unseeded-rng"},
        {
            "test_it.py": """
            import numpy as np

            def test_it():
                labels = np.random.default_rng().permutation([0] * 15 + [1] * 5)
                assert set(labels[:8]) == {0, 1}
            """
        },
    ),
    Case(
        "data-drawn-at-import",
        {"unseeded-rng"},
        {
            "data.py": "import random\nROWS = [random.randrange(4) for _ in range(3)]\n",
            "test_it.py": """
            from data import ROWS

            def test_it():
                assert 0 in ROWS
            """,
        },
        says=("data.py:2", "imported"),
    ),
    Case(
        "cached-draw",
        {"unseeded-rng"},
        {
            "test_it.py": """
            import functools, random

            @functools.cache
            def port():
                return random.Random().randrange(10)

            def test_it():
                assert port() != 3
            """
        },
    ),
    Case(
        "dropout-silences-a-layer",
        {"unseeded-rng"},
        {
            "test_it.py": """
            import torch

            def test_it():
                assert torch.nn.Dropout(0.5)(torch.ones(3)).any()
            """
        },
        says=("PyTorch",),
        needs="torch",
    ),
    Case(
        "property-with-a-rare-counterexample",
        {"unseeded-rng"},
        {
            "test_it.py": """
            from hypothesis import HealthCheck, Phase, given, settings, strategies as st

            @settings(max_examples=4, deadline=None, database=None, derandomize=False,
                      phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck))
            @given(st.integers(0, 9))
            def test_it(digit):
                assert digit < 9
            """
        },
        says=("digit=9",),
    ),
    Case(
        "decoy-rare-branch-is-no-tolerance",
        {"unseeded-rng"},
        {
            "test_it.py": """
            import random
            import pytest

            def normalise(weights):
                total = sum(weights) if weights[0] > 0.05 else 1.0
                return [w / total for w in weights]

            def test_it():
                assert sum(normalise([random.random() for _ in range(9)])) == pytest.approx(1, abs=1e-6)
            """
        },
    ),
    Case(
        "decoy-wide-argmax-is-no-tie",
        {"unseeded-rng"},
        {
            "test_it.py": """
            import numpy as np

            def test_it():
                assert np.argmax(np.array([0.0, 2.0, 0.0]) + np.random.randn(3)) == 1
            """
        },
    ),
    Case(
        "columns-from-a-set",
        {"hash-order"},
        {
            "test_it.py": """
            import unittest

            class TestColumns(unittest.TestCase):
                def test_first(self):
                    self.assertNotEqual(list({"id", "name", "age"} - {"x"})[0], "age")
            """
        },
        test="test_it.py::TestColumns::test_first",
    ),
    Case(
        "shards-by-hash",
        {"hash-order"},
        {
            "test_it.py": """
            import random

            def test_it():
                random.random()  # Drawn, but of no consequence.
                assert hash("alpha") % 3 != hash("beta") % 3
            """
        },
    ),
]
