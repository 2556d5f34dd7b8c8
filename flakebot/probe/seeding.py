"""Making every source of randomness follow a trial's seed.

The repro scripts in `runners/pytest/repro.py` repeat what happens here, and must agree with it.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import os
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from . import imports, states
from .children.sitecustomize import follow
from .project import PROBE, ProjectCode
from .states import NUMPY, RANDOM, TORCH, restoring

ENTROPY, INSTANCES, RANDOMLY = "os.urandom", "random.Random", "pytest-randomly"
CHILDREN = "child processes"

# Added to the seed, so that generators of one design do not repeat each other.
OFFSETS = {NUMPY: 0, RANDOM: 0, TORCH: 1, ENTROPY: 2, INSTANCES: 3, RANDOMLY: 0, CHILDREN: 4}


def seed_for(generator: str, seed: int) -> int:
    """What a trial's seed gives a generator. One that a library keeps is named as its variable is."""
    return seed + OFFSETS.get(generator, 4 + zlib.crc32(generator.encode()) % 10_000)


class Generator(NamedTuple):
    seed: Callable[[int], object]
    save: Callable[[], Any]
    restore: Callable[[Any], object]
    fingerprint: Callable[[], object]


class Effect:
    """What some code did to the generators."""

    def __init__(self) -> None:
        self.states: dict[str, Any] = {}
        self.taken: list[tuple[str, int]] = []
        self.digest = 0
        """Of what it drew or seeded. Under two seeds it is the same, unless the code follows the seed."""


class Seeding:
    """A generator that the project seeds while it is imported is the project's: a trial only rewinds it.

    Seeding it afresh would make failures that CI can never have.
    """

    def __init__(self, project: ProjectCode, seed: int) -> None:
        self.generators: dict[str, Generator] = {}
        self.kept: dict[str, random.Random] = {}
        """Generators that libraries made as they were imported, such as Faker's. Forks would share them."""
        self.on_kept: Callable[[str, random.Random], None] = lambda *_: None
        self.on_entropy: Callable[[str], random.Random | None] = self._note_early_draw
        """Told of each draw from a stream. It may return a generator to draw from in its place."""
        self.drew_at_import = False
        self._project = project
        self._seed = seed
        self._fresh: dict[str, object] = {}
        self._owned: dict[str, Any] = {}
        self._set_in_trial: set[str] = set()
        self._collecting = True
        self._effects: list[Effect] = []
        self._streams = {ENTROPY: random.Random(), INSTANCES: random.Random(), CHILDREN: random.Random()}
        self._stale = set(self._streams)
        self._pin_entropy()
        self._adopt(RANDOM, Generator(random.seed, random.getstate, random.setstate, random.getstate))
        self._watch_seeding(RANDOM, random, "seed", "setstate")
        imports.when_imported(NUMPY, self._adopt_numpy)
        imports.when_imported(TORCH, self._adopt_torch)

    def resume_collecting(self) -> None:
        """Until `collected` is called again, a generator that the project seeds becomes its own."""
        self._collecting = True

    def collected(self) -> None:
        self._collecting = False
        torch = sys.modules.get(TORCH)
        if torch and TORCH in self.generators and torch.initial_seed() != seed_for(TORCH, self._seed):
            self._owned[TORCH] = None
        for name, generator in self.generators.items():
            if name in self._owned:
                self._owned[name] = generator.save()
            elif generator.fingerprint() != self._fresh[name]:
                self.drew_at_import = True

    def start_trial(self, seed: int, recorded: dict[str, Any]) -> None:
        """`recorded` are states from CI, which take the place of the seed."""
        self._seed = seed
        self._stale.update(self._streams)
        for name, generator in self.generators.items():
            if name in self._owned:
                generator.restore(self._owned[name])
            else:
                generator.seed(seed_for(name, seed))
        for name in recorded.keys() - self._owned.keys():
            exec(restoring(name, recorded[name]), {})
        self._set_in_trial.clear()

    def unseeded_states(self) -> dict[str, Any]:
        """Of the global generators that the project has drawn from at most, and has never seeded."""
        torch, seeded = sys.modules.get(TORCH), {*self._owned, *self._set_in_trial}
        if torch and TORCH in self.generators and torch.initial_seed() != seed_for(TORCH, self._seed):
            seeded.add(TORCH)
        return {name: state for name, state in states.save().items() if name not in seeded}

    @contextlib.contextmanager
    def watch(self) -> Iterator[Effect]:
        effect, before = Effect(), {name: each.fingerprint() for name, each in self.generators.items()}
        self._effects.append(effect)
        try:
            yield effect
        finally:
            self._effects.remove(effect)
        for name, generator in self.generators.items():
            if (now := generator.fingerprint()) != before.get(name, self._fresh[name]):
                effect.states[name] = generator.save()
                effect.digest = zlib.crc32(repr(now).encode(), effect.digest)

    def repeat(self, effect: Effect) -> None:
        """Leave the generators as that code would, so that a seed means the same without it."""
        for name, state in effect.states.items():
            self.generators[name].restore(state)
        for name, size in effect.taken:
            self._take(name, size)

    @property
    def collecting(self) -> bool:
        return self._collecting

    def owns(self, name: str) -> bool:
        return name in self._owned

    def _adopt(self, name: str, generator: Generator) -> None:
        self.generators[name] = generator
        generator.seed(seed_for(name, self._seed))
        self._fresh[name] = generator.fingerprint()

    def _adopt_numpy(self, module: Any) -> None:
        save = module.get_state
        self._adopt(NUMPY, Generator(module.seed, save, module.set_state, lambda: _hashable(save())))
        self._watch_seeding(NUMPY, module, "seed", "set_state")

    def _adopt_torch(self, torch: Any) -> None:
        save = torch.get_rng_state
        # Seeding CUDA lazily queues a formatted stack, which takes longer than a small test.
        seed = torch.manual_seed if torch.version.cuda else torch.default_generator.manual_seed
        self._adopt(TORCH, Generator(seed, save, torch.set_rng_state, lambda: save().tolist()))

    def _adopt_kept(self, name: str, instance: random.Random) -> None:
        seed, save = functools.partial(self._real_seed, instance), instance.getstate
        self._adopt(name, Generator(seed, save, instance.setstate, save))
        self._watch_seeding(name, instance, "seed", "setstate")
        self.kept[name] = instance
        self.on_kept(name, instance)

    def _watch_seeding(self, name: str, module: Any, *functions: str) -> None:
        def watched(original: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if all(value is None for value in (*args, *kwargs.values())):
                    return original(self._new_seed()) if name == RANDOM else original()
                result = original(*args, **kwargs)
                self._set_in_trial.add(name)
                # A library that a test imports late may seed its own generator too.
                if self._collecting or (name in self.kept and sys._getframe(1).f_code.co_name == "<module>"):
                    self._owned[name] = self.generators[name].save()
                return result

            return wrapper

        for function in functions:
            setattr(module, function, watched(getattr(module, function)))

    def _pin_entropy(self) -> None:
        real_urandom, self._real_seed = os.urandom, random.Random.seed

        def urandom(size: int) -> bytes:
            # NumPy draws as it is imported, which happens in some trials and not in others.
            return real_urandom(size) if imports.loading else self._draw(ENTROPY, size)

        def seed(instance: random.Random, a: Any = None, version: int = 2) -> None:
            maker = sys._getframe(1).f_back
            if a is None and not imports.loading and maker and maker.f_globals.get("__name__") != "tempfile":
                if not self._project.owns(maker.f_code.co_filename) and (name := _variable(maker)):
                    self._adopt_kept(name, instance)
                    return
                a = self._new_seed()
            self._real_seed(instance, a, version)

        os.urandom = random._urandom = urandom  # type: ignore[attr-defined]
        random.Random.seed = seed  # type: ignore[assignment, method-assign]
        self._child = 0
        follow(self._seed_for_child)
        os.register_at_fork(after_in_child=self._leave_parent)

    def _new_seed(self) -> int:
        return int.from_bytes(self._draw(INSTANCES, 4), "little")

    def _draw(self, name: str, size: int) -> bytes:
        other, drawn = self.on_entropy(name), self._take(name, size)
        for effect in self._effects:
            effect.taken.append((name, size))
            # Most processes that a fixture starts are servers, which draw nothing that matters.
            if name != CHILDREN and self._project.caller() is not None:
                effect.digest = zlib.crc32(drawn, effect.digest)
        return other.randbytes(size) if other else drawn

    def _take(self, name: str, size: int) -> bytes:
        if name in self._stale:
            self._stale.discard(name)
            self._real_seed(self._streams[name], seed_for(name, self._seed))
        return self._streams[name].randbytes(size)

    def _seed_for_child(self) -> int | None:
        """flakebot's own forks are left alone, since a trial seeds them."""
        forker = sys._getframe(2).f_code
        if forker.co_filename.startswith(PROBE) and "fork" in forker.co_names:
            return None
        self._child = int.from_bytes(self._draw(CHILDREN, 4), "little")
        return self._child

    def _leave_parent(self) -> None:
        """A fork may still hold our `urandom` by its name, and must not draw what its siblings do."""
        self._seed = hash((self._seed, self._child)) % (1 << 31)
        self._stale.update(self._streams)

    def _note_early_draw(self, _: str) -> None:
        if self._collecting and self._project.caller() is not None:
            self.drew_at_import = True


def _variable(frame: FrameType) -> str:
    """The dotted name to which a module's own code assigns the result of the call that it is making."""
    if frame.f_code.co_name != "<module>":
        return ""
    following = next((i for i in dis.get_instructions(frame.f_code) if i.offset > frame.f_lasti), None)
    if following is None or following.opname not in ("STORE_NAME", "STORE_GLOBAL"):
        return ""
    return f"{frame.f_globals.get('__name__')}.{following.argval}"


def _hashable(state: Any) -> object:
    return (state[1].tobytes(), *state[2:]) if isinstance(state, tuple) else repr(state)
