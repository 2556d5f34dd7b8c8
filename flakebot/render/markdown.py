"""Results as an issue or a comment. The answer comes first, and the evidence is folded away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from flakebot.model.patch import Repair
from flakebot.model.result import ErrorProfile, Finding, Proof, Repro, Result, Verdict, WeaknessFinding
from flakebot.render import bisection, escape, histogram, wording
from flakebot.render.place import Place, fitted, sides
from flakebot.render.text import bound, clip, excerpt, number, plural, sentence
from flakebot.render.wording import Count

LIMIT = 60_000
"""Bytes. GitHub takes 65,536 characters, and the bot's markers and links need some of them."""

_LONGEST_NAME = 300
_LONGEST_SENTENCE = 1500
_MOST_ROWS = 50
"""Nobody reads a longer table, however much room there is."""

_BLAMING = (Verdict.REGRESSION, Verdict.NEW_FLAKE, Proof.STILL_FAILING)
_SHORTENED = "_Shortened to fit. In a checkout, the command line prints all of it._"
_A_CHANGE = Place()


def result_markdown(result: Result, place: Place = _A_CHANGE, *, remark: str = "", limit: int = LIMIT) -> str:
    """One result in at most `limit` bytes. `remark` is trusted Markdown, put under the first two lines."""
    result = fitted(result, place)
    return _within(limit, [_opening(result, place), remark, *_body(result, place), _evidence(result)])


def results_markdown(
    results: Sequence[Result],
    place: Place = _A_CHANGE,
    *,
    remarks: Mapping[str, str] | None = None,
    limit: int = LIMIT,
) -> str:
    """Several results in at most `limit` bytes, the gravest first.

    `remarks` has a line of trusted Markdown for some tests, such as a link to the test's issue.
    """
    remarks = remarks or {}
    if not results:
        return _within(limit, ["No test was run."])
    ranked = sorted(results, key=lambda r: (r.verdict not in _BLAMING, not r.blocks, not r.quarantine))
    if len(ranked) == 1:
        remark = remarks.get(ranked[0].test, "")
        return result_markdown(ranked[0], place, remark=remark, limit=limit)

    rows = min(len(ranked), _MOST_ROWS)
    while rows > 1 and _size(_overview(ranked, rows, remarks, place)) > limit // 2:
        rows //= 2
    parts = [_joint_opening(ranked, place), _overview(ranked, rows, remarks, place)]
    tests = {result.test for result in ranked[:rows]}
    for result in (result for result in ranked[:rows] if result.together_with not in tests):
        whole = result_markdown(result, place, limit=limit // 3)
        summary = f"{result.verdict or result.head}: {clip(result.test, _LONGEST_NAME)}"
        # The failure to start with is worth its room; the rest open on a click.
        parts.append(
            f"---\n\n{whole}" if result is ranked[0] and result.blocks else escape.folded(summary, whole)
        )
    return _within(limit, parts)


def counts_table(rows: Iterable[Count], heading: str = "") -> str:
    cells = [(_prose(row.label), str(row.tally), row.rate, row.interval) for row in rows]
    return escape.table((heading, "Failures", "Rate", "95% interval"), cells, "lrrl") if cells else ""


def _opening(result: Result, place: Place) -> str:
    said = wording.headline(result, place)
    verdict = f" (`{result.verdict}`)" if result.verdict else ""
    return (
        f"**{said.answer}** {_name(result.test)} {said.behaviour}{verdict}.\n"
        f"**Next:** {_prose(said.next_step)}"
    )


def _joint_opening(ranked: Sequence[Result], place: Place) -> str:
    gravest = fitted(ranked[0], place)
    said = wording.headline(gravest, place)
    answer, next_step = said.answer, said.next_step
    if gravest.verdict is None:
        failing = sum(result.blocks for result in ranked)
        answer = f"{failing:,} of {len(ranked):,} tests failed." if failing else "No failures."
    elif isinstance(gravest.verdict, Proof):
        if loosened := next((result for result in ranked if result.loosened and not gravest.blocks), None):
            said = wording.headline(loosened, place)
            answer, next_step = said.answer, said.next_step
    elif gravest.quarantine and not gravest.blocks:
        listed = sum(result.quarantine is not None for result in ranked)
        answer = f"Let through by quarantine, not by evidence: {plural(listed, 'failure')}."
    elif place.on_default_branch:
        answer, next_step = f"{plural(len(ranked), 'test')} failed.", "Start with the first one below."
    elif gravest.verdict in _BLAMING:
        answer = "This change is at fault."
    verdicts = Counter(result.verdict for result in ranked if result.verdict)
    tally = ", ".join(f"{count:,} `{verdict}`" for verdict, count in verdicts.items())
    breakdown = f" Of {len(ranked):,} tests: {tally}." if tally else ""
    return f"**{answer}**{breakdown}\n**Next:** {_prose(next_step)}"


def _overview(ranked: Sequence[Result], rows: int, remarks: Mapping[str, str], place: Place) -> str:
    shown, (_, base) = ranked[:rows], sides(ranked[0], place)
    columns = {
        # A column of their own would squeeze the remarks to a word a line.
        "Test": ["<br>".join(filter(None, (_name(r.test), remarks.get(r.test)))) for r in shown],
        "Verdict": [f"`{result.verdict}`" if result.verdict else "" for result in shown],
        "Cause": [", ".join(f"`{cause}`" for cause in result.causes) for result in shown],
        "Weakness": [", ".join(f"`{each}`" for each in result.weaknesses) for result in shown],
        "Error": [_name(wording.error(result)) if result.together_with else "" for result in shown],
        "Failures": [_head_count(result) for result in shown],
        base.where.capitalize(): [
            str(result.base) if result.base and result.base.runs else "" for result in shown
        ],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    table = escape.table(list(filled), zip(*filled.values(), strict=True))
    return table if rows == len(ranked) else f"{table}\n\n…and {len(ranked) - rows:,} more."


def _head_count(result: Result) -> str:
    if not result.head.runs:
        return ""
    return f"{result.head} when provoked" if result.as_ci else str(result.head)


def _body(result: Result, place: Place) -> Iterator[str]:
    yield from (f"> {_prose(warning)}" for warning in wording.warnings(result))
    yield _bullets(bisection.commits(result))
    reason, log = wording.reason(result)
    if result.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE, Proof.UNPROVEN) or log:
        # Here the reason is what the reader acts on. Elsewhere it explains the counts, and follows them.
        yield _prose(reason)
        yield escape.block(excerpt(log)) if log else ""
        reason = ""
    next_step = wording.headline(result, place).next_step
    for finding in wording.findings(result):
        advice = sentence(finding.advice)
        said = _prose(sentence(finding.summary)), "" if advice == next_step else _prose(advice)
        yield f"**Cause: `{finding.cause}`.** {' '.join(said)}".strip()
    yield from _repair(result.repair) if result.repair else ()
    yield _repro(result.repro)
    yield counts_table(wording.counts(result, place))
    yield f"{_prose(reason)} {_prose(wording.condition(result))}".strip()
    yield _bullets(result.notes)
    for weakness in result.weakness_findings:
        said = _prose(sentence(weakness.summary)), _prose(sentence(weakness.advice))
        yield f"**Weakness: `{weakness.weakness}`.** {' '.join(said)}"
        yield _repro(weakness.repro)


def _repair(repair: Repair) -> Iterator[str]:
    if patch := repair.patch:
        yield f"**The patch.** {_prose(sentence(patch.summary))} {_prose(patch.caution)}".strip()
        yield escape.block(patch.diff, "diff")
        yield f"**Its proof**\n\n{_bullets(patch.proof)}"
    if repair.rejected:
        yield escape.folded("Tried in vain", _bullets(repair.rejected))


def _repro(repro: Repro | None) -> str:
    if not repro:
        return ""
    return f"**Make it fail.** {_prose(wording.repro_caption(repro))}\n\n{escape.block(repro.command, 'sh')}"


def _evidence(result: Result) -> str:
    parts = [part for finding in wording.findings(result) for part in _finding(finding)]
    parts += [part for weakness in result.weakness_findings for part in _weakness(weakness)]
    if tried := wording.commits_tried(result):
        parts += [counts_table(tried, "Commit tried"), _bullets(bisection.skipped(result))]
    if result.ruled_out:
        parts += ["**Ruled out**", _bullets(result.ruled_out)]
    if result.failure and result.failure.message.strip():
        site = f" at {_name(wording.where(result))}" if wording.where(result) else ""
        parts += [f"**The failure**{site}", escape.block(excerpt(result.failure.message))]
    return escape.folded("Evidence", _join(parts)) if parts else ""


def _finding(finding: Finding) -> Iterator[str]:
    yield f"**Why `{finding.cause}`**"
    yield counts_table(wording.contrast(finding), "Experiment")
    yield _bullets(finding.details)
    if finding.errors:
        yield from _errors(finding.errors)


def _weakness(finding: WeaknessFinding) -> Iterator[str]:
    yield f"**Why `{finding.weakness}`**"
    yield counts_table(wording.contrast(finding), "Experiment")
    yield _bullets(finding.details)
    if finding.failure:
        yield escape.block(excerpt(finding.failure.message))


def _errors(errors: ErrorProfile) -> Iterator[str]:
    if errors.histogram:
        yield escape.block("\n".join(line for line, _ in histogram.drawing(errors)))
    if errors.forecasts:
        rows = [(bound(f.bound), wording.forecast(f), number(f.hides)) for f in errors.forecasts]
        yield escape.table(("Bound", "Would fail", "Could hide a bug of"), rows, "rlr")
    yield _prose(wording.suggestion(errors))


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items)


def _name(untrusted: str) -> str:
    return escape.code(clip(untrusted, _LONGEST_NAME))


def _prose(untrusted: str) -> str:
    return escape.prose(clip(untrusted, _LONGEST_SENTENCE))


def _within(limit: int, parts: Sequence[str]) -> str:
    """Leaves out whole parts, so that no fence or table is left open and no command is cut short."""
    if _size(whole := _join(parts)) <= limit:
        return whole
    kept: list[str] = []
    room = limit - _size(_SHORTENED)
    for part in filter(None, parts):
        if _size(part) + 2 <= room:
            kept.append(part)
            room -= _size(part) + 2
    return _join([*kept, _SHORTENED]) if room >= 0 else ""


def _join(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _size(markdown: str) -> int:
    return len(markdown.encode())
