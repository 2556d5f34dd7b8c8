"""Remembering what Python's objects hold, so as to tell later what has changed, and to put it back.

Each container is copied shallowly and restored in place, so all that refers to it sees the old state.
No code of an object's own class runs while it is read: it may be a proxy, or count its calls.
"""

from __future__ import annotations

import collections
import contextlib
import logging
import operator
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from .project import ProjectCode, file_of

ABSENT: Any = object()
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# Their state is that of the test run itself.
MACHINERY = frozenset(
    {"_pytest", "pytest", "pluggy", "importlib", "threading", "linecache", "tempfile", __package__}
)
UNFOLLOWED = frozenset({"__builtins__", "__loader__", "__spec__", "__annotations__"})
OWN_DEPTH, LIBRARY_DEPTH = 8, 2
MOST_OBJECTS, MOST_CHILDREN, LARGEST_ARRAY = 200_000, 2000, 8 << 20
HEAP_TYPE = 1 << 9


class Change(NamedTuple):
    kind: str
    """Such as `global` or `environment variable`."""
    name: str
    how: str
    """Completes a sentence that begins with the name."""
    put_back: Callable[[], object]
    type: str = ""
    """Of a value that was changed in place."""
    was_empty: bool = False
    new: bool = False


class Record(NamedTuple):
    """One container, as it was."""

    name: str
    changes: Callable[[], Iterable[Change]]
    depth: int = 0
    """0 for what is the project's or the process's. In a library: 1 for a module, 2 for what that holds."""


class Whole(NamedTuple):
    """How to treat a value that is compared and restored as one."""

    save: Callable[[Any], Any]
    restore: Callable[[Any, Any], object]
    same: Callable[[Any, Any], bool] = operator.eq


def _refilled(kind: Any, add: str) -> Whole:
    def restore(value: Any, saved: list[Any]) -> None:
        kind.clear(value)
        getattr(kind, add)(value, saved)

    return Whole(
        lambda value: list(kind.__iter__(value)),
        restore,
        lambda a, b: len(a) == len(b) and all(map(_same, a, b)),
    )


def _assign(value: Any, saved: Any) -> None:
    value[...] = saved


def _buffer(value: Any, saved: tuple[Any, int]) -> None:
    value.seek(0)
    value.truncate()
    value.write(saved[0])
    value.seek(saved[1])


_BUFFER = Whole(lambda value: (value.getvalue(), value.tell()), _buffer)
WHOLE = {
    "builtins.list": _refilled(list, "extend"),
    "builtins.set": _refilled(set, "update"),
    "builtins.bytearray": _refilled(bytearray, "extend"),
    "collections.deque": _refilled(collections.deque, "extend"),
    "_io.StringIO": _BUFFER,
    "_io.BytesIO": _BUFFER,
    "_contextvars.ContextVar": Whole(lambda v: v.get(None), lambda v, saved: v.set(saved), operator.is_),
    "functools._lru_cache_wrapper": Whole(lambda v: v.cache_info().currsize, lambda v, _: v.cache_clear()),
    "random.Random": Whole(lambda v: v.getstate(), lambda v, saved: v.setstate(saved)),
    "numpy.random.mtrand.RandomState": Whole(
        lambda v: v.get_state(), lambda v, saved: v.set_state(saved), lambda a, b: repr(a) == repr(b)
    ),
    "numpy.random._generator.Generator": Whole(
        lambda v: v.bit_generator.state, lambda v, saved: setattr(v.bit_generator, "state", saved)
    ),
    "numpy.ndarray": Whole(lambda v: v.copy(), _assign, lambda a, b: a.tobytes() == b.tobytes()),
    "torch.Tensor": Whole(
        lambda v: v.detach().clone(), lambda v, saved: v.data.copy_(saved), lambda a, b: a.equal(b)
    ),
    "pandas.core.generic.NDFrame": Whole(
        lambda v: v.copy(), lambda v, saved: v._update_inplace(saved), lambda a, b: a.equals(b)
    ),
}


class Snapshot:
    def __init__(self, project: ProjectCode) -> None:
        self.records: list[Record] = []
        self._project = project
        self._own: set[str] = set()
        unwanted = (os.environ, os.environb, sys.modules, sys.path_importer_cache, logging.Logger.manager)
        self._seen: dict[int, object] = {id(each): each for each in unwanted}
        self._waiting: collections.deque[tuple[Any, str, str, int, int]] = collections.deque()

    def add_modules(self) -> None:
        """The project's first, so that an object has the name that the project knows it by."""
        modules = {name: each for name, each in list(sys.modules.items()) if _is(each, types.ModuleType)}
        self._own = {name for name, each in modules.items() if self._project.owns(file_of(each))}
        for logger in [logging.root, *logging.Logger.manager.loggerDict.values()]:
            if isinstance(logger, logging.Logger):
                self._queue(logger, "logger", logger_name(logger.name), LIBRARY_DEPTH, 0)
        for own in (True, False):
            for name, module in modules.items():
                if (name in self._own) is own and (own or name.partition(".")[0] not in MACHINERY):
                    self._queue(module, "global", name, OWN_DEPTH if own else LIBRARY_DEPTH, int(not own))
            self._walk()

    def add(self, value: object, kind: str, name: str) -> None:
        if self._follows(value, 0):
            self._queue(value, kind, name, OWN_DEPTH, 0)
            self._walk()

    def _queue(self, value: Any, kind: str, name: str, reach: int, depth: int) -> None:
        self._seen[id(value)] = value
        if _is(value, type):
            kind, name = "class attribute", f"{vars(value).get('__module__')}.{value.__qualname__}"
        self._waiting.append((value, kind, name, reach, depth))

    def _walk(self) -> None:
        while self._waiting:
            value, kind, name, reach, depth = self._waiting.popleft()
            with contextlib.suppress(Exception):
                for label, child in self._read(value, kind, name, depth):
                    if reach and self._follows(child, depth):
                        self._queue(child, kind, label(), reach - 1, depth and depth + 1)

    def _follows(self, child: Any, depth: int) -> bool:
        kind: Any = type(child)
        if kind in ATOMS or id(child) in self._seen or len(self._seen) > MOST_OBJECTS:
            return False
        if kind is types.FunctionType:
            return not depth and self._project.owns(child.__code__.co_filename)
        if issubclass(kind, type):  # A library's class waits for its own module's turn.
            return _is_mutable(child) and bool(depth or vars(child).get("__module__") in self._own)
        return _is_state(kind)

    def _read(self, value: Any, kind: str, name: str, depth: int) -> Iterator[tuple[Callable[[], str], Any]]:
        """Records the value, and yields what it holds, each with a way to name it."""
        cls: Any = type(value)
        if whole := _whole(cls):
            if getattr(value, "nbytes", 0) <= LARGEST_ARRAY:
                self.records.append(whole_record(value, whole, kind, name, depth))
            if not _is(value, (list, set, collections.deque)):
                return
        if _is(value, (list, set, collections.deque, tuple, frozenset)):
            for at, child in zip(range(MOST_CHILDREN), value):
                yield partial(_item, name, at), child
        elif _is(value, weakref.ref):
            yield name.__str__, value()
        elif _is(value, (types.MethodType, classmethod, staticmethod)):
            yield name.__str__, getattr(value, "__self__", value.__func__)
        elif cls is types.FunctionType:
            for default in (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()):
                yield f"{name}.__defaults__".__str__, default
            for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
                yield f"{name}.{variable}".__str__, cell
        for fields in _fields(value, name):
            before = fields.read()
            self.records.append(fields_record(fields, before, kind, name, depth))
            for _, (key, child) in zip(range(MOST_CHILDREN), before.items()):
                if type(child) not in ATOMS and not (type(key) is str and key in UNFOLLOWED):
                    yield partial(fields.name, key), child


class Fields(NamedTuple):
    """How to treat a container whose entries are compared and restored one by one."""

    read: Callable[[], dict[Any, Any]]
    put: Callable[[Any, Any], object]
    drop: Callable[[Any], object]
    name: Callable[[Any], str]
    bases: tuple[type, ...] = ()
    """From which it inherits the entries that it lacks."""


def _fields(value: Any, name: str) -> Iterator[Fields]:
    attribute = partial("{}.{}".format, name)
    if _is(value, type):
        put, drop = partial(type.__setattr__, value), partial(type.__delattr__, value)
        yield Fields(lambda: dict(vars(value)), put, drop, attribute, value.__mro__[1:])
        return
    if _is(value, dict):
        base: Any = collections.OrderedDict if _is(value, collections.OrderedDict) else dict
        put, drop = partial(base.__setitem__, value), partial(base.__delitem__, value)
        yield Fields(lambda: dict(dict.items(value)), put, drop, partial(_item, name))
    cls: Any = type(value)
    if slots := _slots(cls):

        def read() -> dict[str, Any]:
            found = {}
            for key, slot in slots.items():
                with contextlib.suppress(AttributeError, ValueError):
                    found[key] = slot.__get__(value)
            return found

        named = (lambda _: name) if cls is types.CellType else attribute
        yield Fields(
            read, lambda k, v: slots[k].__set__(value, v), lambda k: slots[k].__delete__(value), named
        )
    with contextlib.suppress(AttributeError):
        own = vars(value) if _is(value, threading.local) else object.__getattribute__(value, "__dict__")
        yield Fields(own.copy, own.__setitem__, own.__delitem__, attribute, cls.__mro__)


def fields_record(fields: Fields, before: dict[Any, Any], kind: str, name: str, depth: int = 0) -> Record:
    def changes() -> Iterator[Change]:
        now = fields.read()
        for key in {**before, **now}:
            old, new = before.get(key, ABSENT), now.get(key, ABSENT)
            if not _same(old, new) and not (depth and old is ABSENT and _is(new, types.ModuleType)):
                put_back = partial(fields.drop, key) if old is ABSENT else partial(fields.put, key, old)
                added = old is ABSENT and not any(key in vars(base) for base in fields.bases)
                yield Change(kind, fields.name(key), _how(old, new), put_back, "", not before, added)

    return Record(name, changes, depth)


def whole_record(value: Any, whole: Whole, kind: str, name: str, depth: int = 0) -> Record:
    before = whole.save(value)

    def changes() -> Iterator[Change]:
        if not whole.same(before, now := whole.save(value)):
            how = _gained_and_lost(before, now) if type(now) is list else "has changed"
            empty = type(before) is list and not before
            yield Change(kind, name, how, partial(whole.restore, value, before), type(value).__name__, empty)

    return Record(name, changes, depth)


def logger_name(name: str) -> str:
    return "logging.root" if name == "root" else f"logging.getLogger({name!r})"


def _how(old: Any, new: Any) -> str:
    if old is ABSENT or new is ABSENT:
        return "is gone" if new is ABSENT else f"is new: {_shown(new)}"
    was, now = _shown(old), _shown(new)
    return "has another value" if was == now else f"was {was}, and is now {now}"


def _gained_and_lost(old: list[Any], new: list[Any]) -> str:
    def only(ours: list[Any], theirs: list[Any]) -> str:
        known = set(map(id, theirs))
        more = [each for each in ours if id(each) not in known] or ours[len(theirs) :]
        return _shown(more[0]) + f" and {len(more) - 1:,} more" * (len(more) > 1) if more else ""

    said = [f"{verb} {what}" for verb, what in (("gained", only(new, old)), ("lost", only(old, new))) if what]
    return "has " + (", and ".join(said) or "changed")


def _shown(value: Any) -> str:
    """Never a string's text, which may be a secret."""
    if value is None or type(value) in (bool, float) or (type(value) is int and abs(value) < 1e9):
        return f"`{value}`"
    if type(value) in (types.FunctionType, types.BuiltinFunctionType, types.MethodType) or _is(value, type):
        return f"`{getattr(value, '__qualname__', 'a function')}`"
    if _is(value, logging.Logger) and value.handlers:
        return f"a logger with {', '.join(map(_shown, value.handlers[:3]))}"
    name = type(value).__name__
    return f"{'an' if name[:1] in 'AEIOaeio' else 'a'} `{name}`"


def _item(name: str, key: Any) -> str:
    shown = type(key) in ATOMS and len(repr(key)) < 60
    return f"{name}[{repr(key) if shown else key.__name__ if _is(key, type) else '...'}]"


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in ATOMS and a == b)


def _is(value: object, kinds: Any) -> bool:
    return issubclass(type(value), kinds)


def _is_mutable(kind: Any) -> bool:
    return bool(kind.__flags__ & HEAP_TYPE) and _is_state(kind)


@cache
def _is_state(kind: Any) -> bool:
    home = str(vars(kind).get("__module__", "")).partition(".")[0]
    plain = (types.BuiltinFunctionType, types.GetSetDescriptorType, types.MemberDescriptorType, property)
    return home not in MACHINERY and not issubclass(kind, (types.ModuleType, *plain))


@cache
def _whole(kind: Any) -> Whole | None:
    return next(filter(None, (WHOLE.get(f"{b.__module__}.{b.__name__}") for b in kind.__mro__)), None)


@cache
def _slots(kind: Any) -> dict[str, Any]:
    if kind is types.CellType:
        return {"cell_contents": vars(kind)["cell_contents"]}
    members = (vars(base).items() for base in kind.__mro__ if "__slots__" in vars(base))
    return {k: v for items in members for k, v in items if type(v) is types.MemberDescriptorType}
