import importlib
from pathlib import Path

import pytest

import flakebot
from flakebot.diverge.compare import compare_paths
from tests.support.programs import need_module


@pytest.fixture(scope="session")
def torch():
    need_module("torch")
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)  # With more, PyTorch's own sums could differ between runs.
    return torch


@pytest.fixture
def part(tmp_path):
    """Traces two callables and compares them. The functions of this folder count as the project's own."""

    def compare(a, b, **options):
        for name, run in (("a", a), ("b", b)):
            with flakebot.trace(tmp_path / name, root=Path(__file__).parent, **options):
                run()
        return compare_paths(tmp_path / "a", tmp_path / "b")[0]

    return compare
