import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from flakebot.model.trial import Outcome
from flakebot.reports import archive, junit
from flakebot.reports.junit import duration
from flakebot.runners.reading import parse_junit, read_archive, read_files

RED = '<testsuite><testcase name="é"><failure message="no"/></testcase></testsuite>'


def parse(text):
    return parse_junit(io.BytesIO(text.encode() if isinstance(text, str) else text), "report.xml")


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as made:
        for name, content in members.items():
            made.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("case", "outcome", "flaky"),
    [
        ("><system-out>FAILED</system-out>", Outcome.PASSED, False),
        ("><!-- <failure/> -->", Outcome.PASSED, False),
        ("><skipped/><error/>", Outcome.FAILED, False),
        ('status="NotRun">', Outcome.SKIPPED, False),
        ('status="run" result="skipped">', Outcome.SKIPPED, False),
        ('status="fail">', Outcome.FAILED, False),
        ("><flakyFailure/>", Outcome.PASSED, True),
        ("><flakyFailure/><failure/>", Outcome.FAILED, False),
        ('><failure message="Timeout"/>', Outcome.TIMED_OUT, False),
    ],
)
def test_outcomes(case, outcome, flaky):
    [read] = parse(f'<testsuite><testcase name="t" {case}</testcase></testsuite>').cases
    assert (read.outcome, read.flaky) == (outcome, flaky)


@pytest.mark.parametrize(
    ("title", "case", "test"),
    [
        ("AllTests", 'classname="Sizes/Blur" name="Fits/0" result="completed"', "Sizes/Blur.Fits/0"),
        ("", 'classname="org.shop.CartTest" name="adds(int)[2]"', "org.shop.CartTest#adds"),
        ("vitest tests", 'classname="a.test.ts" name="cart &gt; adds"', "a.test.ts > cart > adds"),
        ("jest tests", 'classname=" adds twice" name=" adds twice"', "adds twice"),
        ("", 'classname="solver.cg" name="solver.cg"', "solver.cg"),
        (
            "pytest tests",
            'classname="tests.test_a.TestK" name="test_b[x.y]"',
            "tests/test_a.py::TestK::test_b[x.y]",
        ),
    ],
)
def test_ids_are_spelled_as_each_runner_takes_them(title, case, test):
    report = parse(f'<testsuites name="{title}"><testsuite><testcase {case}/></testsuite></testsuites>')
    assert report.cases[0].test == test


def test_a_go_parent_is_counted_but_only_its_subtest_is_a_failure():
    cases = "".join(f'<testcase name="{name}"><failure/></testcase>' for name in ("TestA/b", "TestA"))
    report = parse(f'<testsuite name="example.test/m">{cases}</testsuite>')
    assert [case.failed for case in report.cases] == [True, True]
    assert [case.test for case in report.failures] == ["example.test/m::TestA/b"]


def test_a_later_pass_of_the_same_name_does_not_cancel_a_failure():
    assert len(parse(RED.replace("</testsuite>", '<testcase name="é"/></testsuite>')).failures) == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2,503.1", 2503.1), ("0,25", 0.25), ("1e-3", 0.001), ("-1", 0), ("nan", 0), ("...", 0)],
)
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize(
    "content",
    [
        RED.encode("utf-8-sig"),
        RED.encode("utf-16"),
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{RED}'.encode("latin-1"),
        f'\r\n<?xml version="1.0"?>\r\n{RED}\r\n'.encode(),
        RED.replace("<testsuite>", '<testsuite xmlns="urn:junit">').encode(),
    ],
)
def test_the_way_a_file_was_saved_makes_no_difference(content):
    assert parse(content) == parse(RED)


@pytest.mark.parametrize(
    ("text", "reason", "foreign"),
    [
        ("", "empty", False),
        (RED[:-5], "truncated", False),
        ("<coverage/>", "<coverage>", True),
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite name="&a;"/>', "DOCTYPE", False),
        ("<testsuite>" * 100, "nested", False),
    ],
)
def test_a_bad_file_is_named_and_gives_no_cases(text, reason, foreign):
    report = parse(text)
    [file] = report.unreadable
    assert (report.cases, file.name, file.foreign) == ((), "report.xml", foreign)
    assert reason in file.reason


def test_the_limit_of_size(monkeypatch):
    monkeypatch.setattr(junit, "MAX_BYTES", 10)
    assert "larger than" in parse(RED).unreadable[0].reason


@given(st.lists(st.tuples(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1), st.booleans())))
def test_any_names_survive_and_no_cut_goes_unnoticed(cases):
    suite = etree.Element("testsuite")
    for name, fails in cases:
        etree.SubElement(etree.SubElement(suite, "testcase", name=name), "failure" if fails else "system-out")
    content = etree.tostring(suite)
    assert [(case.name, case.failed) for case in parse(content).cases] == cases
    assert parse(content[: len(content) * 2 // 3]).unreadable


def test_an_archives_other_files_are_read_beside_a_bad_one(tmp_path):
    members = {"../up/A.XML": RED, "cut.xml": RED[:20], "__MACOSX/._A.XML": "\0", "plot.png": "\0"}
    report = read_archive(zipped(tmp_path / "a.zip", members), "results")
    assert [case.test for case in report.failures] == ["é"]
    assert [file.name for file in report.unreadable] == ["results/cut.xml"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


@pytest.mark.parametrize(
    ("members", "method", "reason"),
    [
        ({"a.xml": " " * 2**21}, zipfile.ZIP_DEFLATED, "200 times"),
        ({"a.xml": RED}, zipfile.ZIP_BZIP2, "deflate"),
        ({f"{n}.xml": "" for n in range(4)}, zipfile.ZIP_STORED, "3 files"),
    ],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, members, method, reason):
    monkeypatch.setattr(archive, "MAX_MEMBERS", 3)
    assert reason in read_archive(zipped(tmp_path / "a.zip", members, method)).unreadable[0].reason


def test_files_are_told_apart_by_what_they_hold(tmp_path):
    zipped(tmp_path / "artifact", {"a.xml": RED})
    (tmp_path / "report").write_text(RED, "utf-8")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "artifact").read_bytes()[:-30])
    (tmp_path / "notes").write_text("hello")
    report = read_files(tmp_path / name for name in ("artifact", "report", "cut.zip", "notes", "absent"))
    assert (len(report.cases), len(report.failures)) == (2, 1)
    assert [file.name for file in report.unreadable] == [
        str(tmp_path / n) for n in ("cut.zip", "notes", "absent")
    ]


def test_a_failure_comes_after_the_suites_start_and_the_cases_before_it():
    xml = b"""<testsuite name="pytest" timestamp="2026-12-26T08:00:00" time="100">
        <testcase classname="test_it" name="test_a" time="70"/>
        <testcase classname="test_it" name="test_b" time="70"><failure message="no"/></testcase>
        <testcase classname="test_it" name="test_c" time="1"><failure message="no"/></testcase>
    </testsuite>"""
    failures = parse_junit(io.BytesIO(xml), "report.xml").failures
    assert [case.replay.time - 1798272000 for case in failures] == [70, 100]
