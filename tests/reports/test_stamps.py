"""A log gives the same report, whatever stands before its lines."""

import io
import random
from pathlib import Path

import pytest

from flakebot.reports import log
from flakebot.runners.reading import parse_log

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.log"))
GITLAB = "2026-12-26T08:00:{:02}.123456Z 01O"
STAMPS = [
    "2026-12-26T08:00:{:02}.1234567Z ",
    "test (3.12)\tRun tests\t2026-12-26T08:00:{:02}.1234567Z ",
    "[2026-12-26T08:00:{:02}.123Z] ",
    GITLAB + " ",
    "08:00:{:02} ",
    "08:00:{:02}  ",
    "[08:00:{:02}] ",
    "2026-12-26 08:00:{:02},123 ",
    "2026/12/26 08:00:{:02} | ",
    "Dec  6 08:00:{:02} ",
    "17982720{:02}.123456 ",
    "[pod/tests-x1/main] 2026-12-26T08:00:{:02}.123456789+01:00 ",
    "\x1b_bk;t=17982720{:02}123\x07",
    "[08:00:{:02}] :\t [Step 2/3] ",
    "[08:00:{:02}]W:\t\t [Step 2/3] ",
    "2026-12-26T08:00:00.1234567Z #12 {}.345 ",
    "[2026-12-26T08:00:{:02}.123Z] tests-1  | ",
]


def parse(text):
    return parse_log(io.BytesIO(text.encode()))


@pytest.mark.parametrize("stamp", STAMPS)
def test_stamps_make_no_difference(stamp):
    for sample in SAMPLES:
        lines = ["$ pytest --runxfail; cargo test -r; go test -race", *sample.read_text().splitlines()]
        clean = parse("\n".join(lines))
        assert clean.failures and all(case.replay.options for case in clean.failures)
        stamped = [stamp.format(n % 60) + line for n, line in enumerate(lines)]
        assert parse("\n".join(stamped)) == clean, sample.name
        assert parse("".join(f"{line.rstrip()}\r\n" for line in stamped)) == clean, sample.name


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_gitlab_breaks_lines_anywhere(sample, monkeypatch):
    dice, text = random.Random(1), sample.read_text()
    clean, stamp = parse(text), GITLAB.format(0)
    lines = [f"{stamp} section_start:1798272000:step_script[collapsed=true]\r\x1b[0K"]
    for number, line in enumerate(text.splitlines()):
        cut = dice.randint(0, len(line))
        lines += [f"{stamp}{' ' if number else '+'}{line[:cut]}", f"{stamp}+{line[cut:]}"]
    for block in 2**20, dice.randint(20, 200):
        monkeypatch.setattr(log, "BLOCK", block)
        assert parse("\n".join(lines)) == clean


def test_the_times_that_a_test_prints_are_kept():
    cases = parse(Path(__file__).with_name("samples").joinpath("go.log").read_text()).failures
    assert [case.failure.signature.kind for case in cases] == ["fail", "panic"]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_failure_has_the_time_of_its_stamp(sample):
    lines = sample.read_text().splitlines()
    for stamp, time in ("2026-12-26T09:00:00.1+01:00", 1798272000.1), ("2026-13-26T08:00:00Z", None):
        failures = parse("".join(f"{stamp} {line}\n" for line in lines)).failures
        assert {case.replay.time for case in failures} <= {time, None}
        assert failures[0].replay.time == time or sample.name == "timeout-thread.log"
