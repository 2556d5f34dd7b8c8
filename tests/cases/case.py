"""A small project whose verdict and causes are known. The labels are model-labelled."""

from dataclasses import dataclass, field
from pathlib import Path

from tests.support.projects import Project

TEST = "test_it.py::test_it"


@dataclass(frozen=True)
class Case:
    name: str
    causes: set
    """All of these must be named, those in `may` can be, and no other."""
    base: dict
    head: dict = field(default_factory=dict)
    verdict: str = "flake"
    may: set = field(default_factory=set)
    test: str = TEST
    says: tuple = ()
    """Text that the findings must hold."""
    fix: dict = field(default_factory=dict)
    tolerance: tuple = ()
    needs: str = ""

    def project(self, folder, head=None):
        """`OUTSIDE` in a file stands for a folder that all copies of the project share."""
        base = {name: text.replace("OUTSIDE", str(folder)) for name, text in self.base.items()}
        return Project(Path(folder, "project"), base, head or {**self.head, "NOTES": "changed\n"})

    def triage(self, project, *options, base="HEAD~1", **how):
        return project.flakebot("triage", self.test, "--base", base, "--json", *options, **how)
