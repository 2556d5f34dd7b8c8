"""Changes to one file. New code takes the file's indentation and line endings, and the rest stays."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m

from flakebot.patches.source import Node, Source, dotted, parameters

BLANK = cst.EmptyLine(indent=False)
_DOCSTRING = m.SimpleStatementLine([m.Expr(m.SimpleString())])
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_USUAL_ALIASES = {"numpy": "np"}


class Edit:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._changes: dict[cst.CSTNode, list[Callable[[Any], Any]]] = defaultdict(list)
        self._before: dict[cst.CSTNode, list[cst.BaseStatement]] = defaultdict(list)
        self._openings: dict[cst.FunctionDef, dict[str, None]] = defaultdict(dict)
        self._imports: dict[str, None] = {}

    def change(self, node: Node, how: Callable[[Node], Any]) -> "Edit":
        """`how` gets the node with its children already changed."""
        self._changes[node].append(how)
        return self

    def replace(self, node: cst.BaseExpression, code: str) -> "Edit":
        return self.change(node, lambda old: _expression(code).with_changes(lpar=old.lpar, rpar=old.rpar))

    def wrap(self, node: cst.BaseExpression, function: str) -> "Edit":
        return self.change(node, lambda old: cst.Call(_expression(function), [cst.Arg(old)]))

    def rewrite(self, line: cst.SimpleStatementLine, code: str) -> "Edit":
        """Its comments stay."""

        def rewritten(old: cst.SimpleStatementLine) -> cst.FlattenSentinel[cst.BaseStatement]:
            first, *rest = _statements(code)
            return cst.FlattenSentinel([old.with_changes(body=first.body), *rest])

        return self.change(line, rewritten)

    def add_argument(self, call: cst.Call, code: str, name: str = "") -> "Edit":
        new = cst.Arg(_expression(code), *((cst.Name(name), _TIGHT) if name else ()))
        return self.change(call, lambda old: old.with_changes(args=_with(old.args, new, len(old.args))))

    def ask_for(self, function: cst.FunctionDef, fixture: str) -> str:
        def asking(old: cst.FunctionDef) -> cst.FunctionDef:
            own = old.params.params
            at = next((at for at, each in enumerate(own) if each.default), len(own))
            params = old.params.with_changes(params=_with(own, cst.Param(cst.Name(fixture)), at))
            return old if fixture in parameters(old) else old.with_changes(params=params)

        self.change(function, asking)
        return fixture

    def decorate(self, function: cst.FunctionDef, code: str) -> "Edit":
        def decorated(old: cst.FunctionDef) -> cst.FunctionDef:
            known = code in (self.source.code(each.decorator) for each in old.decorators)
            new = [] if known else [cst.Decorator(_expression(code))]
            return old.with_changes(decorators=[*old.decorators, *new])

        return self.change(function, decorated)

    def begin(self, function: cst.FunctionDef, code: str) -> "Edit":
        """Put statements first in a function, after its docstring and any that were put there before."""
        self._openings[function][code] = None
        return self

    def before(self, statement: cst.CSTNode, code: str) -> "Edit":
        self._before[statement] += _statements(code)
        return self

    def define(self, user: cst.FunctionDef, code: str) -> "Edit":
        """Put a function above the one that uses it, or above that one's class."""
        top: cst.CSTNode = user
        while (parent := self.source.parent(top)) and not isinstance(parent, cst.Module):
            top = parent
        self._before[top] += [each.with_changes(leading_lines=[BLANK] * 2) for each in _statements(code)]
        return self.change(top, _set_apart)

    def name(self, module: str, member: str = "") -> str:
        """What to call a module, or a member of it, in this file. It is imported if need be."""
        if member and self.source.is_module(module):
            return member
        wanted, imports = f"{module}.{member}".rstrip("."), self.source.imports
        for local, full in sorted(imports.items(), key=lambda each: -len(each[1])):
            submodule = wanted.startswith(f"{full}.") and (full == module or full in ("numpy", "torch"))
            if wanted == full or submodule:
                return local + wanted.removeprefix(full)
        top = module.partition(".")[0]
        if member and imports.get(member, "").startswith(f"{top}."):  # The package exports it too.
            return member
        if top in _USUAL_ALIASES:
            self._imports[f"import {top} as {_USUAL_ALIASES[top]}"] = None
            return _USUAL_ALIASES[top] + wanted.removeprefix(top)
        if member and member not in imports:
            self._imports[f"from {module} import {member}"] = None
            return member
        self._imports[f"import {module}"] = None
        return wanted

    def mock(self, name: str) -> str:
        """From whichever `mock` the file has."""
        for local, full in self.source.imports.items():
            if full in ("mock.patch", "unittest.mock.patch"):
                return local + name.removeprefix("patch")
            if full in ("mock", "unittest.mock"):
                return f"{local}.{name}"
        self._imports["from unittest import mock"] = None
        return f"mock.{name}"

    def text(self) -> str:
        module = self.source.module.visit(_Applying(self._applied))
        for code in self._imports:
            module = module.with_changes(body=_with_import(self.source, module.body, code))
        return "\ufeff" * self.source.text.startswith("\ufeff") + _without_orphans(self.source, module).code

    def _applied(self, original: cst.CSTNode, node: Any) -> Any:
        if isinstance(original, cst.FunctionDef) and original in self._openings:
            node = _opened(node, _statements("\n".join(self._openings[original])))
        for how in self._changes.get(original, ()):
            node = how(node)
        if before := self._before.get(original):
            return cst.FlattenSentinel(
                [*before, *(node if isinstance(node, cst.FlattenSentinel) else [node])]
            )
        return node


class _Applying(cst.CSTTransformer):
    def __init__(self, apply: Callable[[cst.CSTNode, Any], Any]) -> None:
        self._apply = apply

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        return self._apply(original_node, updated_node)


def _expression(code: str) -> cst.BaseExpression:
    return cst.parse_expression(code)


def _statements(code: str) -> list[Any]:
    return list(cst.parse_module(f"{code}\n").visit(_BareBlankLines()).body)


class _BareBlankLines(cst.CSTTransformer):
    """LibCST would indent them with the block that they move into."""

    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node if updated_node.comment else BLANK


def _set_apart(node: Any) -> Any:
    comments = [line for line in node.leading_lines if line.comment]
    return node.with_changes(leading_lines=[BLANK, BLANK, *comments])


def _opened(function: cst.FunctionDef, statements: list[Any]) -> cst.FunctionDef:
    block = function.body
    if isinstance(block, cst.SimpleStatementSuite):
        block = cst.IndentedBlock([cst.SimpleStatementLine(block.body)])
    at = int(m.matches(block.body[0], _DOCSTRING))
    rest: list[Any] = list(block.body[at:])
    if rest and isinstance(rest[0], cst.FunctionDef | cst.ClassDef) and not rest[0].leading_lines:
        rest[0] = rest[0].with_changes(leading_lines=[BLANK])
    return function.with_changes(body=block.with_changes(body=[*block.body[:at], *statements, *rest]))


def _with(items: Sequence[Any], new: Any, at: int) -> list[Any]:
    """Arguments or parameters with one more. Where each has a line of its own, so has the new one."""
    if not items or at < len(items):
        return [*items[:at], new, *items[at:]]
    *rest, last = items
    space = "whitespace_after_arg" if isinstance(last, cst.Arg) else "whitespace_after_param"
    between = rest[-1].comma if rest else cst.MaybeSentinel.DEFAULT
    new = new.with_changes(comma=last.comma, **{space: getattr(last, space)})
    return [*rest, last.with_changes(comma=between, **{space: cst.SimpleWhitespace("")}), new]


def _with_import(source: Source, body: Sequence[Any], code: str) -> list[Any]:
    """Sorted into its group: the standard library, other people's packages, or the project."""

    def rank(line: Any) -> tuple[int, bool, str]:
        statement = line.body[0]
        is_from = isinstance(statement, cst.ImportFrom)
        name = source.imported_from(statement) if is_from else dotted(statement.names[0].name)
        top = name.partition(".")[0]
        own = (is_from and statement.relative) or source.is_own(top)
        return (
            0 if top == "__future__" else 3 if own else 1 if top in sys.stdlib_module_names else 2,
            is_from,
            name,
        )

    (new,), body = _statements(code), list(body)
    for at, line in enumerate(body):
        listed = m.matches(line, m.SimpleStatementLine([m.ImportFrom(names=[m.AtLeastN(n=1)])]))
        if listed and rank(line) == rank(new):
            body[at] = line.with_changes(body=[_with_name(line.body[0], new.body[0].names[0])])
            return body
    start = end = int(m.matches(body[0], _DOCSTRING))
    while end < len(body) and m.matches(body[end], m.SimpleStatementLine([m.Import() | m.ImportFrom()])):
        end += 1
    group = [at for at in range(start, end) if rank(body[at])[0] == rank(new)[0]]
    earlier = [at for at in group or range(start, end) if rank(body[at]) < rank(new)]
    at = earlier[-1] + 1 if earlier else group[0] if group else start
    if earlier:
        new = new.with_changes(leading_lines=[] if group else [BLANK])
    elif at < end:
        new = new.with_changes(leading_lines=body[at].leading_lines)
        body[at] = body[at].with_changes(leading_lines=[] if group else [BLANK])
    elif not body[at].leading_lines:
        body[at] = _set_apart(body[at])
    return [*body[:at], new, *body[at:]]


def _with_name(statement: Any, new: cst.ImportAlias) -> Any:
    *rest, last = statement.names
    between = rest[-1].comma if rest else cst.MaybeSentinel.DEFAULT
    at = next(
        (at for at, each in enumerate(statement.names) if each.evaluated_name > new.evaluated_name), None
    )
    if at is None:
        return statement.with_changes(
            names=[*rest, last.with_changes(comma=between), new.with_changes(comma=last.comma)]
        )
    return statement.with_changes(
        names=[*statement.names[:at], new.with_changes(comma=between), *statement.names[at:]]
    )


def _without_orphans(source: Source, module: cst.Module) -> cst.Module:
    """Without the imports whose last use the edit took away."""

    def uses(tree: cst.Module, name: str) -> int:
        return tree.code.count(name)

    orphans = {name for name in source.imports if uses(module, name) == 1 < uses(source.module, name)}

    def pruned(_: cst.CSTNode, node: Any) -> Any:
        if not isinstance(node, cst.Import | cst.ImportFrom) or isinstance(node.names, cst.ImportStar):
            return node
        kept = [each for each in node.names if (each.evaluated_alias or each.evaluated_name) not in orphans]
        if not kept:
            return cst.RemoveFromParent()
        return node.with_changes(names=[*kept[:-1], kept[-1].with_changes(comma=node.names[-1].comma)])

    return module.visit(_Applying(pruned)) if orphans else module
