"""Failures that follow the scheduler.

A thread is late in every third run. Runs are counted in a file outside the project, which no seed pins, so
there are no lucky streaks, and a busy machine can only change how often the same failure comes.
"""

from tests.cases.case import Case

UNEVEN = """
import time

def sometimes():
    with open("OUTSIDE/runs", "ab", buffering=0) as runs:
        runs.write(b".")
        return runs.tell() % 3 == 0

def stall(seconds=0.01):
    time.sleep(seconds if sometimes() else 0)
"""
AUGMENTER = """
import threading, time
import {module}
from uneven import sometimes

def augment():
    if sometimes():
        time.sleep(0.01)
        {draw}

def weights(augmented):
    {seed}(1)
    worker = threading.Thread(target=augment if augmented else None, name="augmenter")
    worker.start()
    worker.join()
    return {use}
"""
SAME_TWICE = "from model import weights\n\ndef test_it():\n    assert weights(True) == weights(False)\n"
SHARDS = """
import threading
from uneven import stall

def total(parts, zero=0.0):
    arrived = []

    def send(part):
        if part == parts[0]:
            stall()
        arrived.append(part)

    threads = [threading.Thread(target=send, args=(part,)) for part in parts]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    for part in arrived:
        zero = zero + part
    return zero
"""
WRITER = """
import queue, threading

def written(row):
    waiting, rows = queue.Queue(), []

    def write():
        row = waiting.get()
        {}
        {}

    waiting.put(row)
    worker = threading.Thread(target=write)
    worker.start()
    waiting.join()
    seen = list(rows)
    worker.join()
    return seen
"""
DONE_LAST = ("rows.append(row)", "waiting.task_done()")
FLUSHES = "from writer import written\n\ndef test_it():\n    assert written(7) == [7]\n"
STDLIB_RACE = {"module": "random", "seed": "random.seed", "draw": "random.random()", "use": "random.random()"}
TORCH_RACE = {
    "module": "torch",
    "seed": "torch.manual_seed",
    "draw": "torch.rand(2)",
    "use": "torch.randn(1).item()",
}

CASES = [
    Case(
        "augmenter-draws-from-random",
        {"rng-race"},
        {"uneven.py": UNEVEN, "model.py": AUGMENTER.format(**STDLIB_RACE), "test_it.py": SAME_TWICE},
        says=("augmenter", "model.py:8"),
        fix={"model.py": AUGMENTER.format(**{**STDLIB_RACE, "draw": "random.Random(0).random()"})},
    ),
    Case(
        "augmenter-draws-from-torch",
        {"rng-race"},
        {"uneven.py": UNEVEN, "model.py": AUGMENTER.format(**TORCH_RACE), "test_it.py": SAME_TWICE},
        says=("PyTorch", "model.py:8"),
        needs="torch",
    ),
    Case(
        "floats-summed-on-arrival",
        {"reduction-order"},
        {
            "uneven.py": UNEVEN,
            "shards.py": SHARDS,
            "test_it.py": """
            from shards import total

            def test_it():
                assert total([0.1, 0.2, 0.3]) == 0.1 + 0.2 + 0.3
            """,
        },
        may={"tolerance"},
        says=("ULP",),
    ),
    Case(
        "last-bit-grows-chaotically",
        {"reduction-order"},
        {
            "uneven.py": UNEVEN,
            "shards.py": SHARDS,
            "test_it.py": """
            import math
            from shards import total

            def orbit(x):
                for _ in range(200):
                    x = math.sin(1000 * x)
                return x

            def test_it():
                assert orbit(total([0.1, 0.2, 0.3])) == orbit(0.1 + 0.2 + 0.3)
            """,
        },
        may={"tolerance"},
        says=("shards.py",),
    ),
    Case(
        "rounding-flips-a-ranking",
        {"tie"},
        {
            "uneven.py": UNEVEN,
            "shards.py": SHARDS,
            "test_it.py": """
            from shards import total

            def test_it():
                scores = {"old": 0.6, "new": total([0.1, 0.2, 0.3]), "none": 0.1}
                assert max(scores, key=scores.get) == "new"
            """,
        },
        may={"reduction-order"},
        says=("'old'", "'new'"),
    ),
    Case(
        "lost-update",
        {"thread-race"},
        {
            "uneven.py": UNEVEN,
            "test_it.py": """
            import random, threading
            from uneven import stall

            def test_it():
                random.seed(0)  # It seeds and has threads, but they draw nothing.
                account = {"balance": 0.0}

                def deposit(first):
                    seen = account["balance"]
                    if first:
                        stall()
                    account["balance"] = seen + 1.5

                threads = [threading.Thread(target=deposit, args=(first,)) for first in (True, False)]
                [thread.start() for thread in threads]
                [thread.join() for thread in threads]
                assert abs(account["balance"] - 3.0) < 1e-9
            """,
        },
        says=("deposit",),
    ),
    Case(
        "results-in-order-of-arrival",
        {"thread-race"},
        {
            "uneven.py": UNEVEN,
            "test_it.py": """
            from concurrent.futures import ThreadPoolExecutor
            from uneven import stall

            def test_it():
                log = []

                def load(name):
                    if name == "a":
                        stall()
                    log.append(name)

                with ThreadPoolExecutor(2) as pool:
                    list(pool.map(load, "ab"))
                assert log == ["a", "b"]
            """,
        },
    ),
    Case(
        "reports-done-before-it-is",
        {"thread-race"},
        {"writer.py": WRITER.format(*DONE_LAST[::-1]), "test_it.py": FLUSHES},
        says=("window", "writer.py:"),
        fix={"writer.py": WRITER.format(*DONE_LAST)},
    ),
    Case(
        "decoy-change-opens-a-window",
        {"thread-race"},
        {"writer.py": WRITER.format(*DONE_LAST), "test_it.py": FLUSHES},
        {"writer.py": WRITER.format(*DONE_LAST[::-1])},
        "new-flake",
    ),
    Case(
        "tasks-finish-out-of-order",
        {"thread-race"},
        {
            "uneven.py": UNEVEN,
            "test_it.py": """
            import asyncio
            from uneven import sometimes

            async def fetch(name, log):
                for _ in range(3 if name == "a" and sometimes() else 1):
                    await asyncio.sleep(0)
                log.append(name)

            async def both(log):
                await asyncio.gather(fetch("a", log), fetch("b", log))
                return log

            def test_it():
                assert asyncio.run(both([])) == ["a", "b"]
            """,
        },
        says=("fetch('b')` overtakes `fetch('a')",),
    ),
    Case(
        "sleeps-for-a-worker",
        {"timing"},
        {
            "uneven.py": UNEVEN,
            "test_it.py": """
            import threading, time
            from uneven import stall

            def test_it():
                done = []
                worker = threading.Thread(target=lambda: (stall(0.05), done.append(1)))
                worker.start()
                time.sleep(0.015)
                finished = bool(done)
                worker.join()
                assert finished
            """,
        },
        says=("test_it.py:8",),
    ),
]
# These follow the machine's own load, so only the benchmark runs them.
BY_CHANCE = [
    Case(
        "deadline-on-a-busy-machine",
        {"timing"},
        {
            "test_it.py": """
            import time

            def test_it():
                started, cpu = time.perf_counter(), time.process_time()
                while time.process_time() - cpu < 0.01:
                    pass
                assert time.perf_counter() - started < 0.045
            """
        },
        says=("CPU burners",),
    ),
]
