"""What a runner's workers have learnt about its tests."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flakebot.runners.pytest.ids import Parameters, compare, function_of, ids_of
from flakebot.runners.pytest.sharing import Sharing

MOST_SAMPLES = 8


@dataclass
class CollectionCache:
    collections: dict[tuple[str, ...], dict[str, Any]] = field(default_factory=dict)
    """What the probe first said of each set of paths."""
    masks: dict[str, set[str]] = field(default_factory=dict)
    """For each test, what in `probe.masks` would have hidden its failures."""
    places: dict[str, int] = field(default_factory=dict)
    """For each test with parameters, its place among its function's. That outlasts a change of its id."""
    sharing: Sharing = field(default_factory=Sharing)
    _samples: dict[str, list[list[str]]] = field(default_factory=dict)
    _parameters: dict[str, Parameters] = field(default_factory=dict)
    _aliases: dict[str, str | None] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def said(self, key: str) -> list[Any]:
        return [collected[key] for collected in list(self.collections.values()) if key in collected]

    def sampled(self, function: str) -> bool:
        return function in self._samples

    def learn(self, function: str, collections: Iterable[Sequence[str]]) -> None:
        with self._lock:
            earlier = self._samples.get(function, [])
            more = [ids for tests in collections if (ids := ids_of(function, tests)) and ids not in earlier]
            if more:
                samples = [*earlier[:MOST_SAMPLES], *more]
                self._parameters[function] = compare(function, samples, time.time())
                self._samples[function], self._aliases = samples, {}

    def aliases(self, names: Iterable[str]) -> dict[str, str]:
        """For those of the names whose ids change: a pattern that finds them in any collection."""
        found, cache = {}, self._aliases
        for name in names if self._parameters else ():
            if name not in cache:
                parameters = self._parameters.get(function_of(name))
                cache[name] = parameters.alias(name) if parameters else None
            if pattern := cache[name]:
                found[name] = pattern
        return found

    def missing(self, names: Sequence[str], collected: Mapping[str, Any]) -> list[str]:
        """The ids among the names that stand for none of the collected tests."""
        tests, aliases = collected.get("tests", ()), self.aliases(names)
        present = {*tests, *collected.get("repeated", ())}
        return [
            name
            for name in names
            if "::" in name
            and name not in present
            and not (name in aliases and any(map(re.compile(aliases[name]).fullmatch, tests)))
        ]

    def note_places(self, tests: Sequence[str]) -> None:
        counted: Counter[str] = Counter()
        for test in tests:
            if (function := function_of(test)) != test:
                self.places[test] = counted[function]
                counted[function] += 1
