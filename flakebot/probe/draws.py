"""Records who seeds and draws from the global generators, and can change when and from what they draw."""

from __future__ import annotations

import collections
import functools
import random
import threading
import time
from typing import Any

from .imports import when_imported
from .patching import Function, Instrument
from .states import NUMPY, RANDOM, TORCH

SEEDERS = {"seed", "manual_seed", "setstate", "set_state", "set_rng_state"}
NOT_DRAWS = {"getstate", "get_state"}
TORCH_FUNCTIONS = (
    "rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "normal", "bernoulli",
    "multinomial", "poisson", "dropout", "_standard_gamma", "_sample_dirichlet",
    "manual_seed", "set_rng_state",
)  # fmt: skip
TORCH_METHODS = (
    "uniform_", "normal_", "random_", "bernoulli_", "bernoulli", "exponential_", "geometric_", "cauchy_",
    "log_normal_", "multinomial",
)  # fmt: skip
MOST_RECORDS = 50
AT_IMPORT, EARLIER, IN_TEST = "import", "earlier", "test"

Place = tuple[str, str, str]


class Draws(Instrument):
    """Options, all optional:

    - `private`: `"threads"` gives each other thread its own copy of a generator, as it was last seeded;
      `"calls"` gives every call one, so that the order of draws cannot matter.
    - `holds`: pauses, each `[function, in the test's thread?, nth call, seconds, after the call?]`.
    - `redraw`: places, each `[generator, site, when]`, that get other values, which follow from `salt`.
      The generator moves on as it would have, so every other place draws what it drew before.
    """

    early = True

    def install(self) -> None:
        self._lock = threading.RLock()
        self._sleep = time.sleep
        self._drawn: dict[Place, dict[str, Any]] = {}
        self._running = False
        self._reset()
        self._redrawn = {tuple(place) for place in self.options.get("redraw", ())}
        self._dice = random.Random(f"salt {self.options.get('salt')}")
        self._drawing = False
        seeding = self.context.seeding
        seeding.on_entropy, seeding.on_kept = self._on_entropy, self._watch_kept
        self._watch(RANDOM, RANDOM, random, _methods_of(random, random._inst))
        for name, instance in seeding.kept.items():
            self._watch_kept(name, instance)
        when_imported(NUMPY, self._watch_numpy)
        when_imported(TORCH, self._watch_torch)

    def start(self) -> None:
        self._running = True
        self._reset()

    def finish(self) -> Any:
        self._running = False
        loaded = list(self.context.seeding.generators)
        draws = list(self._drawn.values())
        self._drawn = {place: draw for place, draw in self._drawn.items() if draw["when"] == AT_IMPORT}
        return {"draws": draws, "intrusions": self._intrusions, "loaded": loaded}

    def _reset(self) -> None:
        self._calls: collections.Counter[tuple[str, bool]] = collections.Counter()
        self._seeded: dict[str, dict[str, Any]] = {}
        self._states: dict[tuple[str, int], Any] = {}
        self._others: dict[str, dict[str, Any]] = {}
        self._intrusions: list[dict[str, Any]] = []

    def _on_entropy(self, name: str) -> random.Random | None:
        return self._dice if self.context.safely(self._note_draw, name) in self._redrawn else None

    def _watch_kept(self, name: str, instance: random.Random) -> None:
        self._watch(name, name, instance, _methods_of(random, instance))

    def _watch_numpy(self, module: Any) -> None:
        shared = module.mtrand._rand
        names = [name for name in dir(shared) if name[0] != "_" and hasattr(module, name)]
        self._watch(NUMPY, NUMPY, module, [*names, "sample", "ranf"])
        # scikit-learn, SciPy and NetworkX reach the global generator through this object.
        methods = {name: staticmethod(getattr(module, name)) for name in names}
        methods["seed"] = staticmethod(shared.seed)  # The module's own `seed` calls this one.
        module.mtrand._rand = type("RandomState", (module.RandomState,), methods)(shared._bit_generator)

    def _watch_torch(self, torch: Any) -> None:
        self._watch(TORCH, TORCH, torch, TORCH_FUNCTIONS)
        self._watch(TORCH, "torch.Tensor", torch.Tensor, TORCH_METHODS)
        self._watch(TORCH, "torch.nn.functional", torch.nn.functional, ("dropout",))

    def _watch(self, generator: str, path: str, owner: Any, names: Any) -> None:
        for name in set(names) - NOT_DRAWS:
            self.context.replace(owner, name, functools.partial(self._wrap, generator, f"{path}.{name}"))

    def _wrap(self, generator: str, function: str, original: Function) -> Function:
        seeds = function.rpartition(".")[2] in SEEDERS

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("generator") is not None:
                return original(*args, **kwargs)
            in_test = threading.current_thread() is threading.main_thread()
            self._calls[function, in_test] += 1
            call = [function, in_test, self._calls[function, in_test]]
            self._hold(call, after=False)
            with self._lock:
                place = self.context.safely(self._note_seed if seeds else self._note_draw, generator, call)
                action = functools.partial(original, *args, **kwargs)
                if place in self._redrawn and not self._drawing:
                    value = self._redraw(generator, action)
                else:
                    value = self._call(generator, seeds, in_test, action)
            self._hold(call, after=True)
            return value

        return wrapper

    def _hold(self, call: list[Any], after: bool) -> None:
        for *which, seconds, afterwards in self.options.get("holds", ()):
            if self._running and which == call and afterwards == after:
                self._sleep(seconds)

    def _redraw(self, name: str, action: Function) -> Any:
        generator = self.context.seeding.generators[name]
        self._drawing = True  # One of a generator's functions may call another.
        try:
            action()
            state = generator.save()
            generator.seed(self._dice.getrandbits(31))
            value = action()
            generator.restore(state)
            return value
        finally:
            self._drawing = False

    def _call(self, name: str, seeds: bool, in_test: bool, action: Function) -> Any:
        private = self.options.get("private")
        if not private or not self._running:
            return action()
        generator = self.context.seeding.generators[name]
        if in_test and (seeds or private == "threads"):
            value = action()
            if seeds:
                self._states = {key: state for key, state in self._states.items() if key[0] != name}
                self._states[name, 0] = generator.save()
            return value
        shared, key = generator.save(), (name, id(threading.current_thread()))
        generator.restore(self._states.get(key, self._states.get((name, 0), shared)))
        try:
            return action()
        finally:
            if private == "threads" or seeds:
                self._states[key] = generator.save()
            generator.restore(shared)

    def _place(self, call: list[Any] | None) -> dict[str, Any]:
        frame = self.project.caller() or self.project.direct_caller()
        return {"site": self.project.site(frame), "thread": threading.current_thread().name, "call": call}

    def _note_seed(self, generator: str, call: list[Any]) -> None:
        place = self._place(call)
        earlier = self._seeded.get(generator)
        if earlier and earlier["thread"] != place["thread"]:
            self._others[generator] = {"seeded": earlier, "other": place}
            if not call[1]:
                return
        self._others.pop(generator, None)
        self._seeded[generator] = place

    def _note_draw(self, generator: str, call: list[Any] | None = None) -> Place | None:
        if not self._running and self.project.caller() is None:
            return None
        place = self._place(call)
        seeded = self._seeded.get(generator)
        when = IN_TEST if self._running else AT_IMPORT if self.context.seeding.collecting else EARLIER
        key = generator, place["site"], when
        if key not in self._drawn and sum(other[2] == when for other in self._drawn) < MOST_RECORDS:
            self._drawn[key] = {
                "generator": generator,
                "site": place["site"],
                "when": when,
                "thread": place["thread"],
                "in_test": threading.current_thread() is threading.main_thread(),
                "seeded": bool(seeded) or self.context.seeding.owns(generator),
            }
        if seeded:
            self._note_intrusion(generator, seeded, place)
        return key

    def _note_intrusion(self, generator: str, seeded: dict[str, Any], place: dict[str, Any]) -> None:
        other = self._others.get(generator)
        if other and other["other"]["thread"] != place["thread"] and len(self._intrusions) < MOST_RECORDS:
            self._intrusions.append({"generator": generator, **other, "next": place})
            del self._others[generator]
        if place["thread"] != seeded["thread"]:
            self._others.setdefault(generator, {"seeded": seeded, "other": place})


def _methods_of(module: Any, instance: object) -> list[str]:
    return [name for name in module.__all__ if name.islower() and hasattr(instance, name)]
