"""Finding the outside programs that tests need."""

import importlib.util
import os
import shutil

import pytest


def missing(what):
    """A laptop may lack a program. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def need(program):
    return shutil.which(program) or missing(program)


def need_module(name):
    if importlib.util.find_spec(name) is None:
        missing(name)
