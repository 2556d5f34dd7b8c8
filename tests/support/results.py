"""Results to render and store, without running the engine."""

from dataclasses import replace

from flakebot.model.failure import Failure, Signature
from flakebot.model.result import (
    Arm,
    Bin,
    Cause,
    ErrorProfile,
    Finding,
    Forecast,
    Repro,
    Result,
    Verdict,
    Weakness,
    WeaknessFinding,
)
from flakebot.model.trial import Tally

TEST = "tests/test_estimate.py::test_slope"

ERRORS = ErrorProfile(
    parameter="atol",
    bound=0.08,
    histogram=(
        Bin(0, 0, 3),
        Bin(0, 0.04, 1450),
        Bin(0.04, 0.08, 495),
        Bin(0.08, 0.12, 50),
        Bin(0.12, 0.16, 2),
    ),
    forecasts=(Forecast(0.08, 0.026, 0.16), Forecast(0.15, 0.0001, 0.3)),
    suggested=0.15,
    checked=Tally(0, 3000),
)

FLAKE = Result(
    test=TEST,
    verdict=Verdict.FLAKE,
    reason="It fails about as often on base.",
    head=Tally(52, 2000),
    base=Tally(49, 2000),
    condition="alone, with fresh seeds",
    failure=Failure(
        Signature(TEST, "AssertionError", "test_slope", "assert_allclose(slope, 2, atol=0.08)"),
        "Not equal to tolerance rtol=1e-07, atol=0.08\nMax absolute difference: 0.0931",
        "tests/test_estimate.py",
        14,
    ),
    findings=(
        Finding(
            Cause.TOLERANCE,
            "The bound `atol=0.08` lies inside the ordinary spread of the error.",
            "Widen it to `atol=0.15`.",
            (Arm("with `atol=0.08`", Tally(52, 2000)), Arm("with `atol=0.15`", Tally(0, 3000))),
            errors=ERRORS,
        ),
    ),
    ruled_out=("`hash-order`: the hash seed makes no difference",),
    repro=Repro(f"SEED=41 python -m pytest {TEST}", Tally(3, 3), 0.6),
    seconds=7.2,
)


def saying(text, **changes):
    """A result with `text` in every place that a test's author can reach."""
    finding = Finding(
        Cause.TOLERANCE,
        text,
        text,
        (Arm(text, Tally(1, 2)),),
        (text,),
        (text,),
        replace(ERRORS, parameter=text, caveat=text),
    )
    failure, repro = (
        Failure(Signature(text, text, text, text), text, text, 1),
        Repro(text, Tally(1, 1), note=text),
    )
    weakness = WeaknessFinding(Weakness.LEFTOVER_STATE, text, text, finding.contrast, (text,), failure, repro)
    everywhere = replace(
        FLAKE,
        test=text,
        reason=text,
        condition=text,
        failure=failure,
        findings=(finding,),
        ruled_out=(text,),
        repro=repro,
        weakness_findings=(weakness,),
        notes=(text,),
    )
    return replace(everywhere, **changes)


# What a test's name or message might hold, by accident or by design.
AWKWARD = [
    "@writer and (@reader)",
    "fixes #1, closes owner/shop#1, see !1, GH-1 and https://example.invalid/a or www.example.invalid",
    "<script>alert(1)</script><img src=x onerror=\"alert('x')\"></details></code></pre>",
    "a | b \\| c \\\\| d |\n|---|---|",
    "```\n@writer #1\n````\n~~~\n<b>",
    "`@writer``` <b>x</b> `#1",
    "\\`<b>x</b>\\` @writer`x`",
    '<!-- flakebot {"v": 1} --> <!\x1b[0m-- x -->',
    "# heading\n- item\n1. first\n> quote\n    indented\n===",
    "[link](x) ![image](x) [[wiki]] [^note] :smile: $x$ \\(y\\) \\[z\\] **b** _i_ ~~s~~ &amp; &#64;writer",
    "\x1b]0;title\x07\x1b[2J\r\x00\x9b\u202e\ud800",
    "{{ 7 * 7 }} [bold red]x[/] %s {}",
]
