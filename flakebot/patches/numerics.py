"""For rounding and ties: a fixed order of additions, a stable sort, or else a wider bound."""

from collections.abc import Iterator

import libcst as cst

from flakebot.model.result import CEILING, FLOOR
from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.cleanups import for_the_test
from flakebot.patches.edit import Edit
from flakebot.patches.source import called, keyword


def fixed_order(clues: Clues) -> Iterator[Candidate]:
    for source, call in clues.that_ran(cst.Call, "as_completed"):
        if source.full_name(call.func) == "concurrent.futures.as_completed" and len(call.args) == 1:
            edit = Edit(source).change(call, lambda old: old.args[0].value)
            yield Candidate("Combine the results in the order of their tasks, not as they arrive", edit)
    found = clues.sources.test(clues.test)
    if found and any(
        b"import torch" in (clues.sources.read(path) or b"") for path in (clues.file, *clues.ran)
    ):
        edit = Edit(found[0])
        torch = edit.name("torch")
        read, write = (
            f"{torch}.are_deterministic_algorithms_enabled()",
            f"{torch}.use_deterministic_algorithms",
        )
        for_the_test(edit, found[1], "deterministic", read, write, f"{write}(True)")
        yield Candidate("Use PyTorch's deterministic algorithms in the test", edit)


def stable_sorts(clues: Clues) -> Iterator[Candidate]:
    edits = Edits()
    for source, call in clues.that_ran(cst.Call, "argsort"):
        if called(call) == "argsort" and not (keyword(call, "kind") or keyword(call, "stable")):
            in_torch = source.full_name(call.func).startswith("torch.")
            edits[source].add_argument(
                call, *(("True", "stable") if in_torch else (source.quoted("stable"), "kind"))
            )
    yield Candidate("Break ties by position, with a stable sort", edits)


def wider_bound(clues: Clues) -> Iterator[Candidate]:
    """Only a bound that fresh trials have kept to."""
    errors, found = clues.errors, clues.failing_line()
    if not (found and errors and errors.suggested is not None and errors.checked) or errors.checked.failures:
        return
    source, line = found
    new, edit = f"{errors.suggested:.12g}".replace("e-0", "e-"), Edit(source)
    calls = source.all(cst.Call, line)
    numbers: list[cst.Float | cst.Integer] = [*source.all(cst.Float, line), *source.all(cst.Integer, line)]
    written = [each for each in numbers if each.evaluated_value == errors.bound]
    if given := next(filter(None, (keyword(call, errors.parameter) for call in calls)), None):
        edit.replace(given.value, new)
    elif len(written) == 1:
        edit.replace(written[0], new)
    elif errors.parameter not in (CEILING, FLOOR):
        for call in [c for c in calls if any(w in called(c).lower() for w in ("close", "approx", "almost"))][
            :1
        ]:
            edit.add_argument(call, new, errors.parameter)
    hides = [each.hides for each in errors.forecasts if each.bound == errors.suggested] or [errors.suggested]
    caution = f"A bug that moves the result by up to {hides[0]:.2g} could now pass. {errors.caveat}".strip()
    yield Candidate(f"Move the bound from {errors.bound:g} to {new}", edit, caution, loosened=True)
