"""For the zone, the encoding, and the ports and paths that tests share."""

import re
from collections.abc import Iterator

import libcst as cst

from flakebot.patches.candidate import Candidate, Clues, Edits
from flakebot.patches.cleanups import cleanup, set_item, with_fixture
from flakebot.patches.edit import Edit
from flakebot.patches.source import Source, called, keyword

LOCAL_TIME = "The code still uses the machine's zone. If it should not, give its times a zone instead."


def fixed_zone(clues: Clues) -> Iterator[Candidate]:
    if not (found := clues.sources.test(clues.test)):
        return
    source, test = found
    edit, name, zone = Edit(source), source.quoted("TZ"), source.quoted("UTC")
    tzset = (
        edit.name("time", "tzset")
        if source.imports.get("time", "time") != "time"
        else f"{edit.name('time')}.tzset"
    )
    if source.in_test_case(test):
        variable = set_item(edit, test, f"{edit.name('os')}.environ", name, zone)
        edit.begin(test, f"{cleanup(edit, test, tzset)}\n{variable}\n{tzset}()")
    else:
        body = (
            f"monkeypatch.setenv({name}, {zone})",
            f"{tzset}()",
            "yield",
            "monkeypatch.undo()",
            f"{tzset}()",
        )
        with_fixture(edit, test, "in_utc", *body, uses="monkeypatch")
    yield Candidate("Run the test in UTC, which it expects", edit, f"{LOCAL_TIME} Windows has no `tzset`.")


def named_encoding(clues: Clues) -> Iterator[Candidate]:
    """Where the failure is, and then wherever else the test gets to."""
    shown = list(clues.at_sites(cst.Call))
    for calls in (shown, dict.fromkeys([*shown, *clues.that_ran(cst.Call)])):
        edits = Edits()
        for source, call in calls:
            if _opens_text(source, call):
                edits[source].add_argument(call, source.quoted("utf-8"), "encoding")
        yield Candidate("Read and write the file as UTF-8", edits)


def _opens_text(source: Source, call: cst.Call) -> bool:
    arguments = [source.code(each.value) for each in call.args]
    binary = any(re.fullmatch(r"['\"][rwax+]*b\+?['\"]", each) for each in arguments)
    opens = called(call) in ("open", "read_text", "write_text") and source.full_name(call.func) != "os.open"
    return opens and not (binary or keyword(call, "encoding") or "os.devnull" in arguments)


def own_resource(clues: Clues) -> Iterator[Candidate]:
    """No line moves: the experiment that proves it holds the test at a line."""
    if not (found := clues.sources.test(clues.test)):
        return
    source, test = found
    ports = {name.removeprefix("port ") for name in clues.resources}
    edit = Edit(source)
    for number in (each for each in source.all(cst.Integer, test) if each.value in ports):
        edit.replace(number, "0")
    yield Candidate("Let the system choose a free port", edit)
    edit = Edit(source)
    for text in () if source.in_test_case(test) else source.all(cst.SimpleString, test):
        name = text.raw_value.rstrip("/").rpartition("/")[2]
        if name and any(f"/{each}".endswith(f"/{name}") for each in clues.resources):
            edit.replace(text, f"str({edit.ask_for(test, 'tmp_path')} / {source.quoted(name)})")
    yield Candidate("Give the test a path of its own", edit)
