"""The states of the global generators: saved before a test in CI, and restored for a trial or a repro."""

from __future__ import annotations

import base64
import struct
import sys
from typing import Any

RANDOM, NUMPY, TORCH = "random", "numpy.random", "torch"
GETTERS = {RANDOM: "getstate", NUMPY: "get_state", TORCH: "get_rng_state"}


def save() -> dict[str, Any]:
    """It imports nothing and draws nothing, and is quick enough to precede every test."""
    getters = ((name, getattr(sys.modules.get(name), getter, None)) for name, getter in GETTERS.items())
    return {name: getter() for name, getter in getters if getter}


def as_json(saved: dict[str, Any]) -> dict[str, list[Any]]:
    """For each generator, its words in base 64 and then its other numbers."""
    states: dict[str, list[Any]] = {}
    if RANDOM in saved:
        states[RANDOM] = [struct.pack("<625I", *saved[RANDOM][1]), saved[RANDOM][2]]
    if isinstance(saved.get(NUMPY), tuple):  # Otherwise the project has put in another kind of generator.
        states[NUMPY] = [struct.pack("<624I", *saved[NUMPY][1]), *saved[NUMPY][2:]]
    if TORCH in saved:
        states[TORCH] = [bytes(saved[TORCH].tolist())]
    return {name: [base64.b64encode(words).decode(), *rest] for name, (words, *rest) in states.items()}


def restoring(name: str, state: list[Any]) -> str:
    """Python that restores one of them. Of `state`, only base 64 and numbers get into it."""
    words = f'base64.b64decode("{base64.b64encode(base64.b64decode(state[0])).decode()}")'
    rest = ", ".join(repr(each) if isinstance(each, (int, float)) else "None" for each in state[1:])
    call = {
        RANDOM: f'random.setstate((3, struct.unpack("<625I", {words}), {rest}))',
        NUMPY: f'numpy.random.set_state(("MT19937", struct.unpack("<624I", {words}), {rest}))',
        TORCH: f"torch.set_rng_state(torch.tensor(list({words}), dtype=torch.uint8))",
    }[name]
    return f"import base64, struct, {name}; {call}"
