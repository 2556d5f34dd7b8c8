"""`tolerance`: ordinary noise, from sampling or rounding, sometimes reaches the bound."""

import math
import statistics
from dataclasses import replace

from flakebot.causes.errors import FailingCheck, Reading, at, failing_check
from flakebot.causes.evidence import Answer, Evidence, Found, RuledOut, Unsettled
from flakebot.model.interventions import WatchChecks
from flakebot.model.result import Arm, Cause, ErrorProfile, Finding, Forecast
from flakebot.model.trial import Tally
from flakebot.stats.tails import Tail, fit_tail, histogram, round_up

TARGET_RATE = 1e-4
TRIALS, SECONDS = 3000, 2.0
# The typical failure may be this many times the worst passing error. Beyond that it is a jump.
JUMP = 10
# With fewer passing errors than this, what looks like a jump may be the tail of the noise.
FEWEST_PASSES = 20
# Bounds that are written as a number of digits, and what each allows at zero digits.
DIGITS = {"places": 0.5, "decimal": 1.5}


def investigate(evidence: Evidence) -> Answer:
    check = evidence.once(failing_check)
    if not check or not check.typical.parameter or not math.isfinite(check.typical.error):
        return Unsettled()
    typical = check.typical
    errors = _errors(evidence, check, SECONDS)
    within = [error for error in errors if error <= typical.bound]
    smallest = min(_scaled(reading, typical) for reading in check.failing)
    beyond = statistics.median_low([error for error in errors if error > typical.bound] or [smallest])
    rounding = typical.rounding or evidence.found(Cause.REDUCTION_ORDER)
    if not within:
        return Unsettled()
    if not rounding and beyond > JUMP * max(within):
        if len(within) < FEWEST_PASSES:
            return Unsettled()
        jumps = sum(error > typical.bound for error in errors) or len(check.failing)
        jumped = Arm(f"when the error jumped to about {beyond:.3g}", Tally(jumps, jumps))
        return RuledOut(
            Cause.TOLERANCE, (jumped, Arm(f"when it was at most {max(within):.3g}", Tally(0, len(within))))
        )
    if evidence.found(Cause.HASH_ORDER) and not typical.rounding:
        return Unsettled()

    known = errors if max(errors) > typical.bound else [*errors, smallest]
    tail = fit_tail(known)
    profile = ErrorProfile(
        typical.parameter, typical.bound, histogram(known, typical.bound), caveat=tail.caveat
    )
    over = Tally(sum(error > typical.bound for error in known), len(known))
    contrast = (
        Arm("when the error is past the bound", Tally(over.failures, over.failures)),
        Arm("when it is within", Tally(0, over.passes)),
    )
    written = f"`{typical.parameter}={_as_written(typical.parameter, typical.bound):g}`"
    written = f"its bound of {typical.bound:g}" if typical.parameter == "bound" else written
    summary = (
        f"The error at `{check.site}` is typically {tail.quantile(0.5):.2g} "
        f"and reached {tail.errors[-1]:.2g}: ordinary noise sometimes exceeds {written}."
    )
    if evidence.worse:
        advice = "Do not loosen the bound: the change made the test fail more often."
        return Found(Finding(Cause.TOLERANCE, summary, advice, contrast, errors=profile))

    suggested = _writable(typical.parameter, tail.bound_for(TARGET_RATE))
    fresh = _errors(evidence, check, SECONDS / 2)
    if sum(error > suggested for error in fresh) > max(1, len(fresh) * TARGET_RATE * 5):
        tail = fit_tail(known + fresh)
        suggested = _writable(typical.parameter, tail.bound_for(TARGET_RATE))
        fresh = _errors(evidence, check, SECONDS / 2)
    candidates = sorted(
        {typical.bound, round_up(math.sqrt(typical.bound * suggested)), suggested, 2 * suggested}
    )
    profile = replace(
        profile,
        forecasts=tuple(Forecast(bound, tail.rate_above(bound), _hides(tail, bound)) for bound in candidates),
        suggested=_as_written(typical.parameter, suggested),
        checked=Tally(sum(error > suggested for error in fresh), len(fresh)),
        caveat=tail.caveat,
    )
    setting = "the bound" if typical.parameter == "bound" else f"`{typical.parameter}`"
    advice = (
        f"Reduce the noise, or set {setting} to {profile.suggested:g}. "
        f"That would still catch a bug that moves the result by more than {_hides(tail, suggested):.2g}."
    )
    return Found(Finding(Cause.TOLERANCE, summary, advice, contrast, errors=profile))


def _errors(evidence: Evidence, check: FailingCheck, seconds: float) -> list[float]:
    """On fresh seeds, under the condition in which the failure was first seen."""
    condition = evidence.found_under.plus(WatchChecks())
    natural = replace(evidence, pinned=None)
    sample = natural.sample(condition, failures=TRIALS, most=TRIALS, seconds=seconds)
    if sample.tally.runs < TRIALS / 10:
        sample += natural.sample(condition, failures=TRIALS, most=TRIALS // 10, seconds=2 * seconds)
    found = at(check.site, sample.failing + sample.passing)
    return [_scaled(reading, check.typical) for reading in found if math.isfinite(reading.error)]


def _scaled(reading: Reading, like: Reading) -> float:
    """A bound may be computed from the data. The error is then kept in proportion to it."""
    return (
        reading.error * like.bound / reading.bound if reading.bound not in (0, like.bound) else reading.error
    )


def _hides(tail: Tail, bound: float) -> float:
    """A shift this large is caught 19 times in 20, even when the noise works against it."""
    return bound + tail.quantile(0.9)


def _writable(parameter: str, bound: float) -> float:
    return (
        DIGITS[parameter] * 10.0 ** math.ceil(math.log10(bound / DIGITS[parameter]))
        if parameter in DIGITS
        else round_up(bound)
    )


def _as_written(parameter: str, bound: float) -> float:
    return round(-math.log10(bound / DIGITS[parameter])) if parameter in DIGITS else bound
