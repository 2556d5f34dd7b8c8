"""The part of a repro that runs the right tests and lets their failure show, as `probe/masks.py` does."""

import json
import re

from flakebot.model.beside import Beside
from flakebot.model.script import Script
from flakebot.model.trial import Order
from flakebot.probe import masks
from flakebot.runners.protocol import Recipe
from flakebot.runners.pytest.collection import paths_to_collect
from flakebot.runners.pytest.ids import function_of
from flakebot.runners.pytest.known import CollectionCache

SELECT = """\
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(self, items):
    items[:] = [i for test in {} for i in items if {}]"""
NO_XFAIL = """\
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(self, item, call):
    own = call.excinfo and re.fullmatch({}, item.nodeid)
    if own and call.excinfo.type is pytest.xfail.Exception:
        own = error = call.excinfo.value.__context__
        if error: call.excinfo = pytest.ExceptionInfo.from_exc_info((type(error), error, error.__traceback__))
    report = (yield).get_result()
    if own and hasattr(report, "wasxfail"):
        report.outcome = "failed"
        del report.wasxfail"""
NO_RERUNS = """\
class NoReruns:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item, nextitem):
        return item.config.pluginmanager.getplugin("runner").pytest_runtest_protocol(item, nextitem)"""
AFTER_COLLECTION = {
    masks.RERUNS: "session.config.pluginmanager.register(NoReruns())",
    masks.RETRY: f"import {masks.RETRY}; {masks.RETRY}.should_handle_retry = lambda call: False",
    masks.EXAMPLES: "from hypothesis.database import DirectoryBasedExampleDatabase as Examples\n"
    "Examples.save = Examples.move = Examples.delete = lambda *_: None",
}


def select(recipe: Recipe, script: Script, known: CollectionCache) -> list[str]:
    """The arguments, and if they are not enough a hook, that run the right tests in the right order."""
    condition = recipe.condition
    if condition.order is Order.SUITE:
        return _paths(recipe, known)
    if beside := condition.get(Beside):
        return [*beside.arguments, recipe.test]
    tests = [_first_copy(test, known) for test in (*condition.siblings, recipe.test)]
    aliases = known.aliases(tests)
    if aliases and not condition.scope and not condition.siblings:
        function = function_of(recipe.test)
        if known.aliases([function]).get(function) == aliases[recipe.test]:
            return [function]
    if aliases:
        script.need("re")
        *earlier, own = (_pattern(test, known) for test in tests)
        patterns = [*(pattern for pattern in dict.fromkeys(earlier) if pattern != own), own]
        script.hooks.append(SELECT.format(_literal(patterns), "re.fullmatch(test, i.nodeid)"))
    elif condition.scope:
        script.hooks.append(SELECT.format(_literal(tests), "i.nodeid == test"))
    else:
        return tests
    return _paths(recipe, known)


def _paths(recipe: Recipe, known: CollectionCache) -> list[str]:
    """Trials go on when another module does not import, and so must the repro."""
    paths = paths_to_collect(recipe.test, recipe.condition)
    broken = known.collections.get(tuple(paths), {}).get("broken") and recipe.condition.scope
    return ["--continue-on-collection-errors", *paths] if broken else paths


def unmask(recipe: Recipe, script: Script, known: CollectionCache) -> list[str]:
    """Adds to the script, and returns the arguments that are needed."""
    found = known.masks.get(recipe.test, set()).union(*known.said("masks"))
    if masks.RERUNS in found:
        script.before.append(NO_RERUNS)
    script.collected += [line for mask, line in AFTER_COLLECTION.items() if mask in found]
    # `--runxfail` would make other tests fail too, and turns `pytest.xfail()` into a pass.
    if masks.CAUGHT in found or (masks.MARKED in found and recipe.condition.order is not Order.ALONE):
        script.need("re")
        script.hooks.append(NO_XFAIL.format(_literal(_pattern(_first_copy(recipe.test, known), known))))
        return []
    return ["--runxfail"] if masks.MARKED in found else []


def _first_copy(test: str, known: CollectionCache) -> str:
    return next((str(repeated[test]) for repeated in known.said("repeated") if test in repeated), test)


def _pattern(test: str, known: CollectionCache) -> str:
    return known.aliases([test]).get(test) or re.escape(test)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
