"""Seeds the Python processes that a test forks or starts, each with a number of its own.

A started process imports this file as it begins, and a repro holds a copy of it. So it stands alone.

It does not reach a Python that is started with `-I`, `-E` or `-S`, or by a shell script or `make`. So the
seeds that flakebot sets can be ruled out, but never `unseeded-rng` as a whole.
"""

from __future__ import annotations

import _posixsubprocess
import os
import random
import re
import sys
from collections.abc import Callable
from typing import Any

HERE, VARIABLE = os.path.dirname(__file__), b"SEED_OF_CHILD"
real_seed, real_start, real_system = random.Random.seed, _posixsubprocess.fork_exec, os.system
now: dict[str, Any] = {}


def follow(new_seed: Callable[[], int | None]) -> None:
    """Each child gets a seed from this function, unless it returns None."""
    if not now:
        os.register_at_fork(before=before_fork, after_in_child=after_fork)
        _posixsubprocess.fork_exec, os.system = start, system
        if "subprocess" in sys.modules:
            vars(sys.modules["subprocess"]).update(_fork_exec=start, _USE_POSIX_SPAWN=False)
    now["new_seed"] = new_seed


def seed(number: int) -> None:
    stream = random.Random(number)

    def seed_instance(instance: Any, a: Any = None, version: int = 2) -> None:
        real_seed(instance, stream.getrandbits(32) if a is None else a, version)

    os.urandom = vars(random)["_urandom"] = stream.randbytes
    random.Random.seed = seed_instance  # type: ignore[assignment, method-assign]
    random.seed = vars(random)["_inst"].seed
    random.seed()
    follow(lambda: stream.getrandbits(31))


def before_fork() -> None:
    now["forked"] = now["new_seed"]()


def after_fork() -> None:
    if now["forked"] is not None:
        seed(now["forked"])


def start(args: Any, programs: Any, *rest: Any) -> int:
    words = [os.fsencode(word) for word in args]
    shell = words[:2] == [b"/bin/sh", b"-c"]
    env = os.environb if rest[3] is None else dict(each.split(b"=", 1) for each in rest[3])
    if added := variables(b" ".join(words[2:] if shell else words), None if shell else programs, env):
        rest = (*rest[:3], [b"=".join(each) for each in {**env, **added}.items()], *rest[4:])
    return real_start(args, programs, *rest)


def system(command: Any) -> int:
    added = variables(os.fsencode(command), None, os.environb)
    settings = (b"%s='%s' " % (name, value.replace(b"'", b"'\\''")) for name, value in added.items())
    return real_system(b"".join(settings) + os.fsencode(command))


def variables(command: bytes, programs: Any, env: Any) -> dict[bytes, bytes]:
    """Nothing for a shell's script, whose Pythons would all draw the same numbers."""
    if b"resource_tracker" in command or (not programs and re.search(rb"[;&|\n]", command)):
        return {}
    program = next(filter(os.path.isfile, programs or ()), command.partition(b" ")[0])
    if not is_python(program) or (number := now["new_seed"]()) is None:
        return {}
    path = filter(None, [os.fsencode(HERE), env.get(b"PYTHONPATH")])
    return {VARIABLE: b"%d" % number, b"PYTHONPATH": b":".join(path)}


def is_python(program: bytes) -> bool:
    if re.search(rb"(^|/)(python|pypy)(3[\d.]*t?)?['\"]?$", program):
        return True
    try:
        with open(program, "rb") as script:
            return bool(re.match(rb"#!.*python(?!2)", script.read(200)))
    except OSError:
        return False


class SeedTorch:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "torch.random":
            sys.modules["torch._C"].default_generator.manual_seed(now["torch"])


if __name__ == "sitecustomize":
    number = int(os.environb.pop(VARIABLE))
    if hasattr(random, "randbytes"):
        seed(number)
    now["torch"] = number + 1
    sys.meta_path.insert(0, SeedTorch())
    # Leave the process as it would have been, with the `sitecustomize` that this one hid.
    sys.path.remove(HERE)
    if inherited := os.environ.pop("PYTHONPATH")[len(HERE) + 1 :]:
        os.environ["PYTHONPATH"] = inherited
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this
