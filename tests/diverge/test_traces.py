import json
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flakebot
from flakebot.diverge.alignment import align
from flakebot.diverge.compare import compare_paths
from flakebot.diverge.gaps import ulps
from flakebot.diverge.results import Origin, Tolerance
from flakebot.diverge.traces import Event, Output
from flakebot.model.errors import UserError

HERE = Path(__file__).parent
NOISE = threading.local()


def smooth(x):
    return x * 0.5 + getattr(NOISE, "value", 0.0)


def iterate(at=None, steps=5, size=4):
    x = np.ones(size, np.float32)
    for step in range(steps):
        NOISE.value = 0.25 * (step == at)
        x = smooth(x)
    NOISE.value = 0.0
    return x


def same(value):
    return value


def test_the_function_that_makes_a_difference_and_its_step(part):
    comparison = part(iterate, lambda: iterate(at=2))
    first = comparison.first
    assert (first.place.name, first.place.step, first.origin) == ("test_traces.smooth", 2, Origin.MADE)
    assert (first.gap.max_abs, first.gap.max_rel, first.gap.ulps) == (0.25, 0.25 / 0.375, 3 * 2**22)
    assert [maker.first.place.name for maker in comparison.makers] == ["test_traces.smooth"]


@pytest.mark.parametrize(
    "wrap",
    [
        float,
        lambda v: [1.0, v],
        lambda v: [[v], [2]],
        lambda v: {"x": (np.array([v], ">f4"), "text")},
        np.complex64,
    ],
)
def test_numbers_are_found_in_any_container(part, wrap):
    assert part(lambda: same(wrap(1.0)), lambda: same(wrap(1.5))).first.gap.max_abs == 0.5


def test_a_duration_is_no_difference(part):
    def timed():
        iterate()
        return time.perf_counter()

    assert part(timed, timed).first is None


def test_nan_on_one_side_is_a_mismatch_under_any_tolerance(part, tmp_path):
    part(lambda: same([1.0, 2.0]), lambda: same([1.0, np.nan]))
    comparison, _ = compare_paths(tmp_path / "a", tmp_path / "b", Tolerance(1e9, 1e9))
    assert comparison.first.gap.detail.startswith("2 against nan")
    assert [(flaw.side, flaw.value) for flaw in comparison.flaws] == [(str(tmp_path / "b"), "nan")]


def test_tolerance_applies_to_traces(part, tmp_path):
    part(iterate, lambda: iterate(at=2))
    assert compare_paths(tmp_path / "a", tmp_path / "b", Tolerance(atol=0.25))[0].first is None
    assert compare_paths(tmp_path / "a", tmp_path / "b", Tolerance(atol=0.24))[0].first.place.step == 2


def test_one_changed_element_of_a_sampled_array_still_has_a_size(part):
    a = np.ones(100_000, np.float32)
    b = a.copy()
    b[12_346] += 0.125
    gap = part(lambda: same(a), lambda: same(b), max_bytes=100_000).first.gap
    assert (gap.max_abs, gap.exact) == (0.125, False)


def test_a_missing_step_is_a_mismatch(part):
    comparison = part(
        lambda: [smooth(np.ones(2)) for _ in range(3)] and None, lambda: smooth(np.ones(2)) is None
    )
    assert (comparison.first.origin, comparison.first.place.step, comparison.mismatches) == (
        Origin.MISSING,
        1,
        2,
    )


def test_recording_stops_at_the_cap_and_says_so(part, tmp_path):
    comparison = part(lambda: iterate(steps=500), lambda: iterate(steps=500), max_bytes=10_000)
    assert 9000 < sum(file.stat().st_size for file in (tmp_path / "a").iterdir()) <= 10_000
    assert comparison.first is None
    assert "cap" in comparison.notes[0]


def test_threads_that_each_begin_a_trace_and_count_their_own_steps(tmp_path):
    def work(name, rank):
        with flakebot.trace(
            tmp_path / name, rank=rank, root=HERE, ranks=[0, 1, 2] if name != "c" else 0
        ) as trace:
            for step in (10, 20):
                trace.step(step)
                same([1.0 + (name == "b" and rank == 2 and step == 20)])

    for name in "abc":
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [name] * 3, range(3)))
    place = compare_paths(tmp_path / "a", tmp_path / "b")[0].first.place
    assert (place.rank, place.step) == (2, 20)
    assert compare_paths(tmp_path / "a", tmp_path / "c")[0].first.gap.detail.endswith("has no rank 1")


def test_workers_may_take_a_queue_in_any_order(part):
    def drain(items):
        while not items.empty():
            smooth(np.full(2, items.get()))

    def run(shares):
        for share in shares:
            items = queue.Queue()
            for item in share:
                items.put(item)
            worker = threading.Thread(target=drain, args=(items,))
            worker.start()
            worker.join()

    assert part(lambda: run([[1], [2, 3]]), lambda: run([[2, 1], [3]])).first is None


def test_a_subprocess_joins_the_trace_without_flakebot(tmp_path):
    (tmp_path / "job.py").write_text("import sys\ndef loss():\n    return float(sys.argv[1])\nloss()\n")
    for name, value in (("a", "1"), ("b", "3")):
        with flakebot.trace(tmp_path / name, root=tmp_path):
            command = [sys._base_executable, "-s", tmp_path / "job.py", value]
            subprocess.run(command, env={**os.environ, "RANK": "1"}, check=True)
    first = compare_paths(tmp_path / "a", tmp_path / "b")[0].first
    assert (first.place.name, first.place.rank, first.gap.max_abs) == ("job.loss", 1, 2.0)


def test_spawned_and_forked_ranks_are_named_alike(tmp_path):
    script = (
        "import multiprocessing, flakebot\n"
        "def work(rank, value):\n"
        "    return [value]\n"
        "if __name__ == '__main__':\n"
        "    for method, value in (('spawn', 1.0), ('fork', 1.5)):\n"
        "        with flakebot.trace(method):\n"
        "            process = multiprocessing.get_context(method).Process(target=work, args=(3, value))\n"
        "            process.start()\n"
        "            process.join()\n"
    )
    (tmp_path / "job.py").write_text(script)
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, check=True)
    first = compare_paths(tmp_path / "spawn", tmp_path / "fork")[0].first
    assert (first.place.name, first.place.rank, first.gap.max_abs) == ("job.work", 3, 0.5)


def test_empty_traces_are_an_error(part):
    with pytest.raises(UserError, match="nothing to compare"):
        part(lambda: None, lambda: None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "upgrade flakebot"),
        ('"offset":0', '"offset":99999', "shorter"),
        ('"offset":0', '"offset":-1', "offset"),
        ('"float32"', '"object"', "unknown type"),
        ('"step":0', '"step":"x"', "step"),
        ('"kind"', '"pad":"' + "x" * 2**20 + '","kind"', "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_trace_is_refused(part, tmp_path, old, new, message):
    part(iterate, lambda: iterate(at=0))
    events = tmp_path / "b" / "main.jsonl"
    events.write_text(events.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        compare_paths(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to(path.parent.parent / "a" / path.name)]
)
def test_values_must_be_a_plain_file(part, tmp_path, make):
    part(iterate, lambda: iterate(at=0))
    (tmp_path / "b" / "main.bin").unlink()
    make(tmp_path / "b" / "main.bin")
    with pytest.raises(UserError, match="cannot read"):
        compare_paths(tmp_path / "a", tmp_path / "b")


def test_version_1_as_documented_stays_readable(tmp_path):
    for name, value in (("a", 1.0), ("b", 1.5)):
        output = {"dtype": "float32", "shape": [1], "crc": int(value * 2), "offset": 0}
        event = {
            "kind": "module",
            "name": "fc",
            "module": "fc",
            "phase": "forward",
            "step": 3,
            "task": "main",
        }
        lines = [{"format": "flakebot-trace", "version": 1, "rank": 4}, {**event, "outputs": [output]}]
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines) + '{"ki')
        (tmp_path / f"{name}.bin").write_bytes(np.array([value], "<f4").tobytes())
    first = compare_paths(tmp_path / "a.jsonl", tmp_path / "b.jsonl")[0].first
    assert (first.place.title, first.place.step, first.place.rank, first.gap.max_abs) == ("fc", 3, 4, 0.5)


@given(st.data(), st.sampled_from([16, 32, 64]))
def test_ulps_count_representable_numbers(data, bits):
    a, b = (data.draw(st.floats(allow_nan=False, allow_infinity=False, width=bits)) for _ in range(2))
    ordinals = [
        int(np.array(abs(x), f"float{bits}").view(f"uint{bits}")) * (-1 if x < 0 else 1) for x in (a, b)
    ]
    assert ulps(a, b, f"float{bits}") == abs(ordinals[0] - ordinals[1])


EVENTS = st.lists(
    st.builds(
        lambda name, step, crc: Event("operation", name, "forward", step, (Output("float32", (), crc, 0),)),
        st.sampled_from("abcd"),
        st.integers(0, 2),
        st.integers(0, 3),
    )
)


@given(EVENTS, EVENTS)
def test_alignment_uses_every_event_once(a, b):
    pairs = list(align(a, b))
    assert sorted(id(pair.a) for pair in pairs if pair.a) == sorted(map(id, a))
    assert sorted(id(pair.b) for pair in pairs if pair.b) == sorted(map(id, b))
    assert all(pair.a is pair.b for pair in align(a, a))
