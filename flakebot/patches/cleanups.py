"""Code that a test undoes when it ends, in the idiom of pytest or of unittest."""

import libcst as cst

from flakebot.patches.edit import Edit


def cleanup(edit: Edit, test: cst.FunctionDef, function: str, *arguments: str) -> str:
    """A statement that has the function called afterwards, with the values that the arguments have now."""
    if edit.source.in_test_case(test):
        return f"self.addCleanup({', '.join([function, *arguments])})"
    if arguments:
        function = f"{edit.name('functools', 'partial')}({', '.join([function, *arguments])})"
    return f"{edit.ask_for(test, 'request')}.addfinalizer({function})"


def set_attribute(
    edit: Edit, test: cst.FunctionDef, owner: str, name: str, value: str, new: bool = False
) -> str:
    arguments = f"{owner}, {edit.source.quoted(name)}, {value}"
    if edit.source.in_test_case(test):
        return _started(edit, test, f"{edit.mock('patch.object')}({arguments}{', create=True' * new})")
    return f"{edit.ask_for(test, 'monkeypatch')}.setattr({arguments}{', raising=False' * new})"


def set_item(edit: Edit, test: cst.FunctionDef, owner: str, key: str, value: str) -> str:
    if edit.source.in_test_case(test):
        return _started(edit, test, f"{edit.mock('patch.dict')}({owner}, {{{key}: {value}}})")
    call = "setenv(" if owner in ("os.environ", "environ") else f"setitem({owner}, "
    return f"{edit.ask_for(test, 'monkeypatch')}.{call}{key}, {value})"


def for_the_test(edit: Edit, test: cst.FunctionDef, name: str, read: str, write: str, set_up: str) -> Edit:
    """Run `set_up` first, and afterwards call `write` with what `read` was."""
    if edit.source.in_test_case(test):
        return edit.begin(test, f"{cleanup(edit, test, write, read)}\n{set_up}")
    return with_fixture(edit, test, name, f"previous = {read}", set_up, "yield", f"{write}(previous)")


def with_fixture(edit: Edit, test: cst.FunctionDef, name: str, *body: str, uses: str = "") -> Edit:
    name, pytest = edit.source.unused(name), edit.name("pytest")
    edit.define(test, "\n    ".join([f"@{pytest}.fixture\ndef {name}({uses}):", *body]))
    return edit.decorate(test, f"{pytest}.mark.usefixtures({edit.source.quoted(name)})")


def _started(edit: Edit, test: cst.FunctionDef, patch: str) -> str:
    name = edit.source.unused("patcher", test)
    return f"{name} = {patch}\n{name}.start()\nself.addCleanup({name}.stop)"
