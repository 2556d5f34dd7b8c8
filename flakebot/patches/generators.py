"""Seeds that do not leak into other tests, and generators that threads do not share."""

from collections.abc import Iterator

import libcst as cst

from flakebot.patches.candidate import Candidate, Clues
from flakebot.patches.cleanups import for_the_test
from flakebot.patches.edit import Edit
from flakebot.patches.source import Source, called, dotted, keyword

SEEDS = (0, 1, 2)
"""A test that needs more luck than this fails too often for a seed to be its cure."""
# For each global generator: the class that has the same methods, and how it is seeded, saved and restored.
PRIVATE = {"numpy.random": "RandomState", "random": "Random"}
GLOBAL = {
    "numpy.random": ("seed", "get_state", "set_state"),
    "random": ("seed", "getstate", "setstate"),
    "torch": ("manual_seed", "get_rng_state", "set_rng_state"),
}
MAKERS = {"numpy.random.default_rng", "numpy.random.RandomState", "random.Random"}
CAUTION = "The test now sees one sample. Check that the samples which failed show no fault in the code."


def seeded(clues: Clues) -> Iterator[Candidate]:
    if not (found := clues.sources.test(clues.test)):
        return
    source, test = found
    shared = [name for name in dict.fromkeys(clues.generators) if name in GLOBAL]
    sites = list(filter(None, map(clues.sources.site, clues.sites)))
    all_its_own = all(where is source and line in source.lines(test) for where, line in sites)
    makers = [
        call
        for call in source.all(cst.Call)
        if source.full_name(call.func) in MAKERS and not call.args
        if source.around(call, cst.FunctionDef) in (test, None)
        or source.lines(call).start in clues.ran.get(source.path, ())
    ]
    for seed in map(str, SEEDS):
        edit = Edit(source)
        for call in makers if set(clues.generators) - GLOBAL.keys() else ():
            edit.add_argument(call, seed)
        for name in shared:
            if all_its_own and len(shared) == 1 and name in PRIVATE and _privately(edit, test, name, seed):
                continue
            module, (write, read, restore) = edit.name(name), GLOBAL[name]
            fixture = f"seeded_{name.partition('.')[0]}"
            for_the_test(
                edit, test, fixture, f"{module}.{read}()", f"{module}.{restore}", f"{module}.{write}({seed})"
            )
        if any(name.startswith("faker.") for name in clues.generators):
            edit.begin(test, f"{edit.name('faker', 'Faker')}.seed({seed})")
        yield Candidate("Seed the test's random numbers", edit, CAUTION)


def unshared(clues: Clues) -> Iterator[Candidate]:
    for source, function in dict.fromkeys(clues.at_sites(cst.FunctionDef)):
        for name in PRIVATE:
            if _privately(edit := Edit(source), function, name, ""):
                yield Candidate(f"Give `{function.name.value}` a generator of its own", edit)


def _privately(edit: Edit, function: cst.FunctionDef, generator: str, seed: str) -> bool:
    """Where the function seeds the global generator, it makes its own instead."""
    source = edit.source
    calls = [each for each in source.all(cst.Call, function) if _draws(source, each, generator)]
    if not calls:
        return False
    own, make = source.unused("rng", function), f"{edit.name(generator)}.{PRIVATE[generator]}"
    for call in calls:
        line = source.around(call, cst.SimpleStatementLine)
        if call is calls[0] and called(call) == "seed" and line:
            edit.rewrite(line, f"{own} = {source.code(call.with_changes(func=cst.parse_expression(make)))}")
        else:
            edit.replace(call.func, f"{own}.{source.full_name(call.func).rpartition('.')[2]}")
    if called(calls[0]) != "seed":
        edit.begin(function, f"{own} = {make}({seed})")
    return True


def _draws(source: Source, call: cst.Call, generator: str) -> bool:
    home, _, name = (full := source.full_name(call.func)).rpartition(".")
    return home == generator and name.islower() and full not in MAKERS


def bounded_strategies(clues: Clues) -> Iterator[Candidate]:
    """For a property that throws most of its inputs away: draw them within the bounds that it assumes."""
    if not (found := clues.sources.test(clues.test)):
        return
    source, test = found
    edit, names = Edit(source), [each.name.value for each in test.params.params]
    assumed = [c for call in source.all(cst.Call, test) if called(call) == "assume" for c in call.args]
    for given in (each.decorator for each in test.decorators if dotted(each.decorator).endswith("given")):
        arguments = given.args if isinstance(given, cst.Call) else ()
        for name, argument in zip(names[-len(arguments) :], arguments, strict=False):
            strategy, name = argument.value, argument.keyword.value if argument.keyword else name
            if isinstance(strategy, cst.Call) and called(strategy) in ("floats", "integers"):
                bounds = dict(each for arg in assumed for each in _bounds(source, arg.value, name, names))
                for side, bound in sorted(bounds.items(), reverse=True):
                    if not keyword(strategy, side):
                        edit.add_argument(strategy, bound, side)
    yield Candidate("Draw inputs within the bounds that the property assumes", edit)


def _bounds(
    source: Source, test: cst.BaseExpression, name: str, names: list[str]
) -> Iterator[tuple[str, str]]:
    if isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.And):
        yield from (*_bounds(source, test.left, name, names), *_bounds(source, test.right, name, names))
    if isinstance(test, cst.Comparison):
        operands = [test.left, *(each.comparator for each in test.comparisons)]
        for left, step, right in zip(operands, test.comparisons, operands[1:], strict=False):
            sign = source.code(step.operator).strip()[0]
            low, high = (left, right) if sign == "<" else (right, left)
            for side, own, bound in (("max_value", low, high), ("min_value", high, low)):
                fixed = not any(each.value in names for each in source.all(cst.Name, bound))
                if sign in "<>" and source.code(own) == name and fixed:
                    yield side, source.code(bound)
