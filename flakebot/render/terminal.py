"""A result on a terminal: the answer, the counts, the cause, and a command to copy."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from flakebot.model.patch import Repair
from flakebot.model.result import Arm, ErrorProfile, Finding, Repro, Result, WeaknessFinding
from flakebot.render import bisection, histogram, wording
from flakebot.render.place import Place, fitted
from flakebot.render.text import bound, clip, excerpt, harmless, number, one_line, plural, sentence, spans
from flakebot.render.wording import Count

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}
_WIDEST = 110
"""Longer lines are hard to read."""


def print_results(results: Sequence[Result], console: Console | None = None) -> None:
    """Those that would only repeat each other get a line each."""
    console = console or Console(highlight=False)
    also = [result for result in results if result.together_with]
    quiet = [result for result in results if not (result.verdict or result.blocks) and len(results) > 1]
    listed = set(map(id, [*also, *quiet]))
    for result in results:
        if id(result) not in listed:
            print_result(result, console)
    if also:
        lines = [f"`{result.test}`: {wording.error(result)}" for result in also]
        _print_list(console, f"The change also breaks {plural(len(also), 'other test')}.", "bad", lines)
    if quiet:
        lines = [" ".join([f"{result.head} `{result.test}`", *result.notes]) for result in quiet]
        fewest = min(quiet, key=lambda result: result.head.runs)
        heading = f"{plural(len(quiet), 'test')} never failed. {wording.headline(fewest, Place()).next_step}"
        _print_list(console, heading, "good", lines)


def _print_list(console: Console, heading: str, tone: wording.Tone, lines: Iterable[str]) -> None:
    _print(console, [Text(heading, f"bold {_COLOURS[tone]}"), bullets(lines)])
    console.print()


def print_result(result: Result, console: Console | None = None, *, on_default_branch: bool = False) -> None:
    console = console or Console(highlight=False)
    place = Place(on_default_branch=True) if on_default_branch else wording.place_of(result)
    result = fitted(result, place)
    said = wording.headline(result, place)
    colour = _COLOURS[said.tone]
    badge = Text(f" {wording.label(result)} ", f"bold reverse {colour}")
    console.print(Text.assemble(badge, " ", (one_line(result.test), "bold")), soft_wrap=True)

    answer = Text.assemble((said.answer, f"bold {colour}"), " ", said.observation)
    _print(console, [answer, prose(said.next_step), *map(prose, wording.warnings(result))])
    for section in _sections(result, place):
        if section:
            console.print()
            _print(console, section)
    _print_repro(console, result.repro)
    for weakness in result.weakness_findings:
        console.print()
        _print(console, _weakness(weakness))
        _print_repro(console, weakness.repro)
    if result.repair:
        _print_repair(console, result.repair)
    console.print()


def _print_repair(console: Console, repair: Repair) -> None:
    if repair.rejected:
        console.print()
        _print(console, [Text("Tried in vain", "bold"), bullets(repair.rejected)])
    if patch := repair.patch:
        console.print()
        heading = Text.assemble(("The patch. ", "bold"), prose(f"{sentence(patch.summary)} {patch.caution}"))
        _print(console, [heading, bullets(patch.proof)])
        print(f"\n{harmless(patch.diff)}", end="", file=console.file)


def _print_repro(console: Console, repro: Repro | None) -> None:
    if repro:
        console.print()
        _print(console, [Text.assemble(("Make it fail. ", "bold"), prose(wording.repro_caption(repro)))])
        # Past Rich, which would wrap long lines and expand tabs.
        print(f"\n{harmless(repro.command).rstrip()}", file=console.file)


def _print(console: Console, parts: Iterable[RenderableType]) -> None:
    for part in parts:
        console.print(Padding.indent(part, 2), width=min(console.width, _WIDEST))


def _sections(result: Result, place: Place) -> Iterator[list[RenderableType]]:
    reason, log = wording.reason(result)
    rows = wording.counts(result, place)
    if commits := bisection.commits(result):
        yield [bullets(commits)]
    yield [
        *([_counts(rows)] if rows else []),
        *([prose(reason)] if reason else []),
        *([Text(excerpt(log), "dim")] if log else []),
        *([prose(wording.condition(result), "dim")] if result.condition else []),
    ]
    if result.failure and result.failure.message.strip():
        yield [
            Text.assemble(("The failure ", "bold"), (one_line(wording.where(result)), "cyan")),
            Text(excerpt(result.failure.message, lines=9), "dim"),
        ]
    next_step = wording.headline(result, place).next_step
    for finding in wording.findings(result):
        yield list(_finding(finding, next_step))
    if result.ruled_out and not result.findings:
        yield [Text("Ruled out", "bold"), bullets(result.ruled_out)]
    if notes := [*result.notes, *bisection.skipped(result)]:
        yield [bullets(notes)]


def _finding(finding: Finding, next_step: str) -> Iterator[RenderableType]:
    yield Text.assemble((f"Cause: {finding.cause}. ", "bold"), prose(sentence(finding.summary)))
    if (advice := sentence(finding.advice)) and advice != next_step:
        yield prose(advice)
    if finding.details:
        yield bullets(finding.details)
    if finding.contrast:
        yield _contrast(finding.contrast)
    if finding.errors:
        yield from _errors(finding.errors)


def _weakness(finding: WeaknessFinding) -> Iterator[RenderableType]:
    yield Text.assemble((f"Weakness: {finding.weakness}. ", "bold"), prose(sentence(finding.summary)))
    yield prose(sentence(finding.advice))
    if finding.details:
        yield bullets(finding.details)
    yield _contrast(finding.contrast)
    if finding.failure:
        yield Text(excerpt(finding.failure.message, lines=4), "dim")


def _contrast(arms: Iterable[Arm]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", no_wrap=True)
    for arm in arms:
        table.add_row(Text(str(arm.tally)), prose(arm.label, "dim"))
    return Padding.indent(table, 2)


def _errors(errors: ErrorProfile) -> Iterator[RenderableType]:
    if errors.histogram:
        lines = (Text(line, "red" if past else "dim") for line, past in histogram.drawing(errors))
        yield Padding(Text("\n", no_wrap=True, overflow="crop").join(lines), (1, 0, 1, 2), expand=False)
    if errors.forecasts:
        table = Table("bound", "would fail", "could hide", box=None, pad_edge=False, header_style="dim")
        for each in errors.forecasts:
            table.add_row(bound(each.bound), wording.forecast(each), number(each.hides), style="dim")
        yield Padding.indent(table, 2)
    if suggestion := wording.suggestion(errors):
        yield prose(suggestion)


def _counts(rows: Iterable[Count]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("", "failures", "rate", "95% interval"):
        table.add_column(
            heading, justify="right" if heading in ("failures", "rate") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(row.label, Text(str(row.tally), "bold"), row.rate, Text(row.interval, "dim"))
    return table


def bullets(items: Iterable[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(overflow="fold")
    for item in items:
        table.add_row("-", prose(item))
    return table


def prose(said: str, style: str = "") -> Text:
    pieces = spans(clip(one_line(said), 2000))
    return Text.assemble(*((piece, "cyan" if is_code else "") for piece, is_code in pieces), style=style)
