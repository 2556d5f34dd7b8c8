"""An `unseeded-rng` that is Hypothesis's own search: the repro is the example that it finds."""

import ast
import keyword
from collections.abc import Mapping
from dataclasses import dataclass, replace

from flakebot.causes.evidence import Evidence, Found
from flakebot.causes.samples import readings
from flakebot.model.condition import Intervention
from flakebot.model.result import Finding
from flakebot.model.script import Script

LONGEST_EXAMPLE = 2000
HEALTH_CHECKS = ("FailedHealthCheck", "Unsatisfiable")
# What the text of an example may name, and the code that stands for it.
NAMES = {
    "nan": "math.nan",
    "inf": "math.inf",
    "Decimal": "decimal.Decimal",
    "Fraction": "fractions.Fraction",
    "UUID": "uuid.UUID",
    **{name: name for name in ("set", "frozenset", "bytearray", "datetime.timezone.utc")},
    **{f"datetime.{name}": f"datetime.{name}" for name in ("date", "time", "datetime", "timedelta")},
}
PLAIN = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Call, ast.keyword, ast.UnaryOp, ast.USub)
ONLY_THE_EXAMPLE = """\
import hypothesis
test = session.items[-1].function
hypothesis.example({})(test)
test._hypothesis_internal_use_settings = hypothesis.settings(
    test._hypothesis_internal_use_settings, phases=[hypothesis.Phase.explicit])"""


@dataclass(frozen=True)
class WatchCounterexample(Intervention):
    instrument = "counterexample"


@dataclass(frozen=True)
class Example(Intervention):
    """For a repro: run the property on these arguments, and on no random ones."""

    arguments: str

    def write(self, script: Script) -> None:
        for module in ("math", "decimal", "fractions", "uuid", "datetime"):
            if f"{module}." in self.arguments:
                script.need(module)
        script.collected.append(ONLY_THE_EXAMPLE.format(self.arguments))


@dataclass(frozen=True)
class SearchSeed(Intervention):
    """For a repro whose example cannot be written down, or that fails a health check and has none."""

    seed: int

    def write(self, script: Script) -> None:
        script.options.append(f"--hypothesis-seed={self.seed}")


def with_counterexample(evidence: Evidence, finding: Finding) -> Found | None:
    """None unless the test is a property."""
    sample = evidence.run(evidence.separately().plus(WatchCounterexample()), [evidence.witness.seeds])
    seen = next(iter(readings(sample.failing, WatchCounterexample)), None)
    if not seen or seen["seed"] is None:
        return None
    gave_up = evidence.signature.kind in HEALTH_CHECKS
    arguments = {} if gave_up else seen["arguments"]
    code = as_code(arguments)
    seed = SearchSeed(int(seen["seed"]))
    if gave_up:
        summary = "Hypothesis tries new inputs in each run, and in some runs it gives up on generating them."
        advice = "Make the strategy produce valid inputs itself, in place of filtering for them."
    else:
        shown = ", ".join(f"{name}={value}" for name, value in arguments.items())[:200]
        summary = f"Hypothesis tries new inputs in each run, and in some it finds one that fails: `{shown}`."
        advice = "The property is false for that input. Fix the code or narrow the strategy" + (
            ", and keep the input as an `@example`." if code else "."
        )
    finding = replace(finding, summary=summary, advice=finding.advice if evidence.worse else advice)
    return Found(finding, replace(evidence, replays=(Example(code), seed) if code else (seed,)))


def as_code(arguments: Mapping[str, str]) -> str:
    """Keyword arguments from values' `repr`s, which are untrusted. Empty unless they are all plain data."""
    try:
        code = ", ".join(
            f"{name}={ast.unparse(_PlainData().visit(ast.parse(text, mode='eval').body))}"
            for name, text in arguments.items()
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
    named = all(name.isidentifier() and not keyword.iskeyword(name) for name in arguments)
    # In a string, an escape means what the character does, and it survives any terminal.
    code = code.encode("ascii", "backslashreplace").decode()
    return code if named and len(code) <= LONGEST_EXAMPLE else ""


class _PlainData(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name | ast.Attribute) and (name := NAMES.get(ast.unparse(node))):
            return ast.Name(name)
        if not isinstance(node, (*PLAIN, ast.Load)):
            raise ValueError("not plain data")
        return self.generic_visit(node)
