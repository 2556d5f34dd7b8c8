"""Checks that are fragile: bounds that noise reaches, and ties."""

from tests.cases.case import Case

SAMPLED = {"tolerance", "unseeded-rng"}
MEAN = "import random\n\ndef mean(n=100):\n    return sum(random.gauss(5, 1) for _ in range(n)) / n\n"
CLASSIFIER = (
    "import random\n\ndef evaluate():\n    return sum(random.random() < {} for _ in range(200)) / 200\n"
)
FLOOR = """
import unittest
from model import evaluate

class TestModel(unittest.TestCase):
    def test_accuracy(self):
        self.assertGreater(evaluate(), 0.87)
"""

CASES = [
    Case(
        "approx-relative",
        SAMPLED,
        {
            "sampler.py": MEAN,
            "test_it.py": """
            from pytest import approx
            from sampler import mean

            def test_it():
                assert mean() == approx(5, rel=0.04)
            """,
        },
        tolerance=(0.07, 0.14),
    ),
    Case(
        "plain-abs",
        SAMPLED,
        {
            "sampler.py": MEAN,
            "test_it.py": """
            from sampler import mean

            def test_it():
                off = abs(mean() - 5)
                assert off < 0.2
            """,
        },
        tolerance=(0.35, 0.7),
    ),
    Case(
        "accuracy-floor",
        SAMPLED,
        {"model.py": CLASSIFIER.format(0.9), "test_it.py": FLOOR},
        test="test_it.py::TestModel::test_accuracy",
        says=("floor of 0.87",),
        tolerance=(0.72, 0.83),
    ),
    Case(
        "decoy-change-lowers-accuracy",
        SAMPLED,
        {"model.py": CLASSIFIER.format(0.92), "test_it.py": FLOOR},
        {"model.py": CLASSIFIER.format(0.88)},
        "new-flake",
        test="test_it.py::TestModel::test_accuracy",
        says=("Do not loosen",),
    ),
    Case(
        "almost-equal-places",
        SAMPLED,
        {
            "sampler.py": MEAN,
            "test_it.py": """
            import unittest
            from sampler import mean

            class TestMean(unittest.TestCase):
                def test_mean(self):
                    self.assertAlmostEqual(mean() / 40, 0.125, places=2)
            """,
        },
        test="test_it.py::TestMean::test_mean",
        tolerance=(1, 1),
    ),
    Case(
        "float32-matmul-rounding",
        SAMPLED,
        {
            "test_it.py": """
            import torch
            from torch.testing import assert_close

            def test_it():
                a, b, c = torch.randn(3, 8, 8)
                assert_close((a @ b) @ c, a @ (b @ c), rtol=0, atol=4e-6)
            """
        },
        tolerance=(5e-6, 5e-5),
        needs="torch",
    ),
    Case(
        "votes-tie-in-a-set",
        {"tie", "hash-order"},
        {
            "test_it.py": """
            def majority(votes):
                return max(set(votes), key=votes.count)

            def test_it():
                assert majority(["cat", "dog", "cat", "dog", "owl"]) == "cat"
            """
        },
        says=("`max`", "'dog'", "exactly equal"),
    ),
    Case(
        "half-precision-scores-tie",
        {"tie", "unseeded-rng"},
        {
            "test_it.py": """
            import numpy as np

            def test_it():
                scores = np.random.rand(400)
                assert scores.astype(np.float16).argmax() == np.argmax(scores)
            """
        },
        says=("argmax", "test_it.py:5"),
    ),
    Case(
        "tie-at-the-top-of-a-long-ranking",
        {"tie", "unseeded-rng"},
        {
            "test_it.py": """
            import numpy as np

            def test_it():
                scores = np.random.normal(size=200).round(1)
                assert np.argsort(scores, kind="stable")[-1] == np.argsort(-scores, kind="stable")[0]
            """
        },
        says=("argsort",),
    ),
    Case(
        "bfloat16-top-k",
        {"tie", "unseeded-rng"},
        {
            "test_it.py": """
            import torch

            def test_it():
                logits = torch.randint(4, 7, (2,)) + torch.rand(2) / 1000
                assert logits.bfloat16().topk(2).indices.tolist() == logits.topk(2).indices.tolist()
            """
        },
        says=("topk",),
        needs="torch",
    ),
    Case(
        "decoy-harmless-tie",
        SAMPLED,
        {
            "sampler.py": MEAN,
            "test_it.py": """
            import math
            from sampler import mean

            def test_it():
                sorted([("a", 1.0), ("b", 1.0)], key=lambda pair: pair[1])
                assert math.isclose(mean(), 5, abs_tol=0.2)
            """,
        },
    ),
]
