"""The project's Python files as syntax trees, and finding things in them."""

import io
import posixpath
import re
import tokenize
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import TypeVar

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

Node = TypeVar("Node", bound=cst.CSTNode)


class Source:
    def __init__(self, path: str, content: bytes, is_own: Callable[[str], bool] = lambda _: False) -> None:
        """`is_own` tells the project's top modules. Raises `ValueError` or `SyntaxError`."""
        self.path, self.is_own = path, is_own
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0].removesuffix("-sig")
        self.text = content.decode(self.encoding)
        try:
            self.module = cst.parse_module(self.text.removeprefix("\ufeff"))
        except cst.ParserSyntaxError as error:
            raise SyntaxError(error.message) from None
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._nodes = list(self._walk(self.module))

    def _walk(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        yield node
        for child in node.children:
            self._parents[child] = node
            yield from self._walk(child)

    @cached_property
    def _positions(self) -> dict[cst.CSTNode, CodeRange]:
        return dict(MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider))

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def lines(self, node: cst.CSTNode) -> range:
        return range(self._positions[node].start.line, self._positions[node].end.line + 1)

    def all(self, kind: type[Node], within: cst.CSTNode | None = None) -> list[Node]:
        return [node for node in (self._walk(within) if within else self._nodes) if isinstance(node, kind)]

    def at(self, line: int, kind: type[Node]) -> list[Node]:
        """Those that span the line, the outermost first."""
        return [node for node in self.all(kind) if line in self.lines(node)]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(node)

    def around(self, node: cst.CSTNode, kind: type[Node]) -> Node | None:
        parent = self.parent(node)
        return parent if parent is None or isinstance(parent, kind) else self.around(parent, kind)

    def test(self, test: str) -> cst.FunctionDef | None:
        """The function of a test's id. Its class may inherit it, and `parameterized` numbers its name."""
        *classes, name = test.partition("[")[0].split("::")[1:] or [""]
        names = (name, re.sub(r"_\d+(_.*)?$", "", name))
        found = [f for each in names for f in self.all(cst.FunctionDef) if f.name.value == each]
        exact = [f for f in found if self._class_name(f) == classes[-1:]]
        return next(iter(exact or found), None)

    def _class_name(self, function: cst.FunctionDef) -> list[str]:
        return [owner.name.value] if (owner := self.around(function, cst.ClassDef)) else []

    def in_test_case(self, function: cst.FunctionDef) -> bool:
        """Whether it is a method of a `unittest.TestCase`, which cannot ask for fixtures."""
        owner = self.around(function, cst.ClassDef)
        signs = r"\Aclass [^:]*Case\b|self\.assert[A-Z_]|def setUp"
        return bool(
            owner and re.search(signs, self.code(owner.with_changes(leading_lines=(), decorators=())))
        )

    @cached_property
    def imports(self) -> dict[str, str]:
        """For all that the module itself imports: what it is called here, and its full name."""
        found = {}
        for alias in self.all(cst.ImportAlias):
            statement, name = self.parent(alias), alias.evaluated_name
            if not self.around(alias, cst.FunctionDef):
                home = f"{self.imported_from(statement)}." if isinstance(statement, cst.ImportFrom) else ""
                found[alias.evaluated_alias or name] = home + name
        return found

    def imported_from(self, statement: cst.ImportFrom) -> str:
        package = self.path.split("/")[: -len(statement.relative)] if statement.relative else []
        return ".".join(filter(None, [*package, dotted(statement.module) if statement.module else ""]))

    def full_name(self, node: cst.CSTNode) -> str:
        """`numpy.random.seed` for `np.random.seed`. Empty unless it is a dotted name."""
        first, dot, rest = (name := self.code(node)).partition(".")
        return self.imports.get(first, first) + dot + rest if re.fullmatch(r"[\w.]+", name) else ""

    def is_module(self, name: str) -> bool:
        return f".{self.path.removesuffix('.py').replace('/', '.')}".endswith(f".{name}")

    def unused(self, name: str, within: cst.CSTNode | None = None) -> str:
        """A name like this one that hides no other."""
        attributes = {each.attr for each in self.all(cst.Attribute, within)}
        taken = {each.value for each in self.all(cst.Name, within) if each not in attributes}
        return next(each for each in (name, *(f"{name}{n}" for n in range(2, 99))) if each not in taken)

    def quoted(self, text: str) -> str:
        """A literal with the quotes that the file prefers."""
        literal = ascii(text)
        return f'"{literal[1:-1]}"' if self._prefers_double and not {'"', "'"} & set(text) else literal

    @cached_property
    def _prefers_double(self) -> bool:
        quotes = [each.quote for each in self.all(cst.SimpleString)]
        return quotes.count('"') >= quotes.count("'")


class Sources:
    """Paths are relative to the project's root."""

    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self.read = cache(read)
        self._parsed: dict[str, Source | None] = {}

    def get(self, path: str) -> Source | None:
        """None for a file that is not there, or that cannot be written back as it is."""
        if path not in self._parsed:
            self._parsed[path] = self._parse(path)
        return self._parsed[path]

    def _parse(self, path: str) -> Source | None:
        try:
            content = self.read(path) if path.endswith(".py") else None
            source = Source(path, content, self._is_own) if content else None
        except (SyntaxError, ValueError, RecursionError):
            return None
        return source if source and source.module.code == source.text.removeprefix("\ufeff") else None

    def _is_own(self, module: str) -> bool:
        paths = (f"{folder}{module}{end}" for folder in ("", "src/") for end in (".py", "/__init__.py"))
        return any(self.read(path) is not None for path in paths)

    def test(self, test: str) -> tuple[Source, cst.FunctionDef] | None:
        source = self.get(test.partition("::")[0])
        function = source.test(test) if source and "::" in test else None
        return (source, function) if source and function else None

    def site(self, site: str) -> tuple[Source, int] | None:
        """From `file:line in function`."""
        found = re.match(r"(.+?):(\d+)(?: in |$)", site)
        source = self.get(found[1]) if found else None
        return (source, int(found[2])) if found and source else None

    def with_conftests(self, source: Source) -> list[Source]:
        """Where its tests' fixtures come from, the nearest first."""
        folders = source.path.split("/")[:-1]
        paths = (posixpath.join(*folders[:n], "conftest.py") for n in range(len(folders), -1, -1))
        return [source, *filter(None, map(self.get, paths))]


def dotted(node: cst.CSTNode) -> str:
    return get_full_name_for_node(node) or ""


def called(call: cst.Call) -> str:
    """The last part of the name that is called."""
    function = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
    return function.value if isinstance(function, cst.Name) else ""


def keyword(call: cst.Call, name: str) -> cst.Arg | None:
    return next((each for each in call.args if each.keyword and each.keyword.value == name), None)


def parameters(function: cst.FunctionDef) -> list[str]:
    return [each.name.value for each in (*function.params.params, *function.params.kwonly_params)]
