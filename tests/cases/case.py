"""A small project whose verdict and causes are known. The labels are model-labelled."""

from dataclasses import dataclass, field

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
    scheduled: bool = False
    """Whether the failure comes from the scheduler, which no seed controls."""

    def project(self, folder):
        return Project(folder, self.base, {**self.head, "NOTES": "changed\n"})

    def triage(self, project, *options):
        return project.flakebot("triage", self.test, "--base", "HEAD~1", "--json", *options)
