"""For a test that passes only after another: let it set up what it needs."""

from collections.abc import Iterator, Sequence

import libcst as cst

from flakebot.patches import fixtures
from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.pollution import reset, subject
from flakebot.patches.source import Source, called, parameters

MOST_STATEMENTS = 8


def candidates(clues: Clues) -> Iterator[Candidate]:
    """Where the other test has run already, the set-up may not bear repeating. Then it starts afresh."""
    if not (found := clues.sources.test(clues.test)):
        return
    source, test = found
    edits = Edits()
    if clues.state and all(reset(edits[source], test, change) for change in clues.state):
        yield Candidate(f"Reset {subject(clues)} before the test", edits)
    summary = f"Set up {subject(clues)} in the test that needs it"
    for whole in (False, True):
        for start in [Edits(), *(each.edits for each in fixtures.narrowed(clues))]:
            if isinstance(start, Edits) and _borrow(clues, start, source, test, whole):
                yield Candidate(summary, start)
        afresh = Edits()
        reset_first = all(reset(afresh[source], test, change) for change in clues.state)
        if reset_first and _borrow(clues, afresh, source, test, whole):
            yield Candidate(summary, afresh)


def _borrow(clues: Clues, edits: Edits, source: Source, test: cst.FunctionDef, whole: bool) -> bool:
    """The other tests' statements that change the state, or with `whole` all but their checks."""
    edit, count = edits[source], 0
    sites = filter(None, (clues.sources.site(site) for change in clues.state for site in change.sites))
    lines = {line for where, line in sites if where is source}
    for where, other in filter(None, map(clues.sources.test, clues.others)):
        if where is not source:
            return False
        steps = [each for each in other.body.body if not _only_checks(source, each)]
        wanted = steps if whole else [each for each in steps if lines & set(source.lines(each))]
        needed = _with_definitions(source, steps, wanted)
        used = {name.value for each in needed for name in source.all(cst.Name, each)}
        for fixture in (name for name in parameters(other) if name in used and name != "self"):
            edit.ask_for(test, fixture)
        if needed:
            edit.begin(test, "".join(map(source.code, needed)).replace("\r\n", "\n").strip())
        count += len(needed)
    return 0 < count <= MOST_STATEMENTS


def _only_checks(source: Source, statement: cst.CSTNode) -> bool:
    match statement:
        case cst.SimpleStatementLine([cst.Assert() | cst.Expr(cst.SimpleString())]):
            return True
        case cst.SimpleStatementLine([cst.Expr(cst.Call() as call)]):
            return called(call).startswith(("assert", "print"))
    return False


def _with_definitions(
    source: Source, steps: Sequence[cst.CSTNode], wanted: Sequence[cst.CSTNode]
) -> list[cst.CSTNode]:
    kept: list[cst.CSTNode] = []
    used: set[str] = set()
    for step in reversed(steps):
        if step in wanted or used & _bound(source, step):
            kept.insert(0, step)
            used |= {name.value for name in source.all(cst.Name, step)} - {"self"}
    return kept


def _bound(source: Source, statement: cst.CSTNode) -> set[str]:
    if isinstance(statement, cst.FunctionDef | cst.ClassDef):
        return {statement.name.value}
    targets = [*source.all(cst.AssignTarget, statement), *source.all(cst.ImportAlias, statement)]
    return {name.value for target in targets for name in source.all(cst.Name, target)}
