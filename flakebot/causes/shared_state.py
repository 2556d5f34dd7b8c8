"""What the source of a Rust or Go test says that it shares with others. Experiments do the proving."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from flakebot.causes.evidence import Evidence
from flakebot.runners.compiled.outline import Reach, SourceOutline, own_files

SUFFIXES = {"cargo": ".rs", "go": ".go"}

SEEDS = re.compile(r"seed|srand", re.IGNORECASE)
MAKES_ITS_OWN = re.compile(r"from_?seed|seed_?from|with_?seed|seeded|new", re.IGNORECASE)
DRAWS = re.compile(
    r"rand|uniform|normal|sample|shuffle|dropout|^(?:Norm)?Float\d+$|^U?[Ii]nt\d*[nN]$|^Perm$|^[fu]\d+$"
)
GENERATOR = re.compile(r"rng|rand|seed|generator|xorshift|pcg|lcg", re.IGNORECASE)
LOCK = re.compile(r"(?:Mutex|RwLock)<\s*\(\)\s*>|^&?\*?sync\.(?:RW)?Mutex|^= *&?sync\.(?:RW)?Mutex")


@dataclass(frozen=True, slots=True)
class Sharing:
    """Between the test and one sibling."""

    generator: str = ""
    """In words, a generator that both reach."""
    variables: tuple[str, ...] = ()
    """Other globals that both reach."""
    locks: tuple[str, ...] = ()
    site: str = ""
    """Where the sibling touches the generator, or else the first variable."""

    @property
    def unguarded(self) -> bool:
        return bool(self.generator or self.variables) and not self.locks


def outline_of(evidence: Evidence) -> SourceOutline:
    checkout = evidence.trials.checkout
    suffix = SUFFIXES.get(evidence.trials.runner.name)
    return SourceOutline(own_files(checkout.tree, checkout.root, suffix) if suffix else {})


def seeders(test: Reach) -> list[str]:
    """The functions through which the test sets a global generator."""
    return sorted(name for name in test.calls if SEEDS.search(name) and not MAKES_ITS_OWN.search(name))


def locks(outline: SourceOutline, test: Reach) -> list[str]:
    return [name for name in test.variables if LOCK.search(outline.globals[name].declared)]


def sharing(outline: SourceOutline, test: Reach, sibling: Reach) -> Sharing:
    common = [name for name in test.variables if name in sibling.variables]
    held = [name for name in locks(outline, test) if name in common]
    seeding = seeders(test)
    generators = [name for name in common if name not in held and _is_generator(outline, name, seeding)]
    others = tuple(name for name in common if name not in held and name not in generators)
    if generators:
        generator, site = f"the global generator `{generators[0]}`", sibling.variables[generators[0]]
    elif (foreign := [name for name in seeding if name not in outline.functions]) and (
        site := _draw(outline, sibling)
    ):
        generator = f"the global generator that `{foreign[0]}` seeds"
    else:
        generator, site = "", sibling.variables[others[0]] if others else ""
    return Sharing(generator, others, tuple(held), site)


def _is_generator(outline: SourceOutline, name: str, seeding: Sequence[str]) -> bool:
    bodies = (function.body for seeder in seeding for function in outline.functions.get(seeder, ()))
    seeded = any(re.search(rf"\b{name}\b", body) for body in bodies)
    return seeded or bool(GENERATOR.search(f"{name} {outline.globals[name].declared}"))


def _draw(outline: SourceOutline, reach: Reach) -> str:
    """A call into a library that looks as if it uses that library's generator."""
    for function in reach.functions:
        for call in re.finditer(r"(\w+)\(", function.body):
            if call[1] not in outline.functions and (DRAWS.search(call[1]) or call[1] in seeders(reach)):
                return outline.site(function.file, function.start + call.start())
    return ""
