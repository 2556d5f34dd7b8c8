"""`tolerance`: ordinary noise, from sampling or rounding, sometimes reaches the bound."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from flakebot.causes.evidence import Answer, Evidence, Found, RuledOut, Unsettled
from flakebot.causes.measures import Measure, watched_measure
from flakebot.causes.message_bounds import message_measure
from flakebot.model.interventions import WatchChecks
from flakebot.model.result import CEILING, FLOOR, Arm, Bin, Cause, ErrorProfile, Finding, Forecast
from flakebot.model.trial import Tally
from flakebot.stats.scales import UP, Offset, Scale, scale_for
from flakebot.stats.tails import Tail, fit_beyond, fit_tail

TARGET_RATE = 1e-4
TRIALS, SECONDS = 3000, 2.0
# The typical failure may be this many times the worst passing error. Beyond that it is a jump.
JUMP = 10
# A value with a level of its own may fail by this many times the whole range of the passing ones.
JUMP_IN_LEVEL = 2
# With fewer passing errors than this, what looks like a jump may be the tail of the noise.
FEWEST_PASSES = 20
# Bounds that are written as a number of digits, and what each allows at zero digits.
DIGITS = {"places": 0.5, "decimal": 1.5}


def investigate(evidence: Evidence) -> Answer:
    measure = watched_measure(evidence) if evidence.trials.can(WatchChecks) else message_measure(evidence)
    if not measure:
        return Unsettled()
    values = _values(evidence, measure, SECONDS)
    within = [value for value in values if not measure.beyond(value)]
    if len(within) == len(values):
        values += sorted(filter(math.isfinite, measure.failing), key=lambda value: measure.way * value)[:1]
    beyond = list(filter(measure.beyond, values))
    if not within or not beyond or not measure.is_noise(values):
        return Unsettled()
    scale = _scale(measure, values)
    rounding = measure.rounding or evidence.found(Cause.REDUCTION_ORDER)
    if measure.watch and not rounding and jumps(within, beyond, scale):
        return _jumped(measure, within, beyond) if len(within) >= FEWEST_PASSES else Unsettled()
    if evidence.found(Cause.HASH_ORDER) and not measure.rounding:
        return Unsettled()

    tail = _fit(measure, scale, values)
    profile = ErrorProfile(
        measure.parameter, measure.bound, _bins(measure, scale, values), caveat=tail.caveat
    )
    noun = "value" if isinstance(scale, Offset) else "error"
    contrast = (
        Arm(f"when the {noun} is past the bound", Tally(len(beyond), len(beyond))),
        Arm("when it is within", Tally(0, len(within))),
    )
    summary = _summary(measure, noun, values)
    if evidence.worse:
        advice = "Do not loosen the bound: the change made the test fail more often."
        return Found(Finding(Cause.TOLERANCE, summary, advice, contrast, errors=profile))

    profile = _with_suggestion(evidence, measure, scale, values, profile)
    setting = {CEILING: "the bound", FLOOR: "the floor"}.get(measure.parameter, f"`{measure.parameter}`")
    advice = (
        f"Reduce the noise, or set {setting} to {profile.suggested:.12g}. "
        f"That would still catch a bug that moves the result by more than {profile.forecasts[-2].hides:.2g}."
    )
    return Found(Finding(Cause.TOLERANCE, summary, advice, contrast, errors=profile))


def jumps(within: Sequence[float], beyond: Sequence[float], scale: Scale) -> bool:
    """Whether the failures lie too far from the passes to be the tail of the same noise."""
    failing, passing = statistics.median_low(map(scale.error, beyond)), list(map(scale.error, within))
    if type(scale) is Offset:
        return failing - max(passing) > JUMP_IN_LEVEL * (max(within) - min(within))
    # Errors that already span orders of magnitude, as an optimiser's do, may go on to span as many again.
    positive = sorted(filter(None, passing)) or [1.0]
    span = max(passing) / statistics.median(positive)
    if len(passing) < 2 * FEWEST_PASSES and span > JUMP:  # A few trials show little of such a tail.
        span = min(positive[-1] / positive[0], 1e100) ** 1.5
    return failing > max(JUMP, span) * max(passing)


def _jumped(measure: Measure, within: Sequence[float], beyond: Sequence[float]) -> RuledOut:
    edge = f"at most {max(within):.3g}" if measure.way == UP else f"at least {min(within):.3g}"
    noun = "error" if measure.way == UP else "value"
    jumped = f"when the {noun} jumped to about {statistics.median_low(beyond):.3g}"
    contrast = Arm(jumped, Tally(len(beyond), len(beyond))), Arm(f"when it was {edge}", Tally(0, len(within)))
    return RuledOut(Cause.TOLERANCE, contrast)


def _values(evidence: Evidence, measure: Measure, seconds: float) -> list[float]:
    """On fresh seeds, under the condition in which the failure was first seen."""
    condition, natural = evidence.found_under.plus(measure.watch), evidence.unpinned()
    sample = natural.sample(condition, failures=TRIALS, most=TRIALS, seconds=seconds)
    if sample.tally.runs < TRIALS / 10:
        sample += natural.sample(condition, failures=TRIALS, most=TRIALS // 10, seconds=2 * seconds)
    return list(filter(math.isfinite, measure.read(sample)))


def _scale(measure: Measure, values: Sequence[float]) -> Scale:
    if measure.parameter not in (CEILING, FLOOR):
        return Scale()
    if measure.watch:
        return scale_for(values, measure.bound, measure.way)
    # The passes are unseen. Normal noise with this rate and these failures would have its middle here.
    excesses = [abs(value - measure.bound) for value in values if measure.beyond(value)]
    normal, rate = statistics.NormalDist(), min(len(excesses) / len(values), 0.45)
    z = -normal.inv_cdf(rate)
    middle = measure.bound - measure.way * z * statistics.fmean(excesses) / (normal.pdf(z) / rate - z)
    return scale_for([max(middle, 0) if min(values) > 0 else middle], measure.bound, measure.way)


def _fit(measure: Measure, scale: Scale, values: Sequence[float]) -> Tail:
    errors = list(map(scale.error, values))
    if measure.watch:
        return fit_tail(errors, counted=type(scale) is Offset)
    return fit_beyond(errors, scale.error(measure.bound))


def _bins(measure: Measure, scale: Scale, values: Sequence[float]) -> tuple[Bin, ...]:
    bins = scale.histogram(values, measure.bound)
    if measure.watch:
        return bins
    passes, *failures = (each for each in bins if each.count or measure.beyond((each.low + each.high) / 2))
    return replace(passes, low=-math.inf) if measure.way == UP else replace(passes, high=math.inf), *failures


def _summary(measure: Measure, noun: str, values: Sequence[float]) -> str:
    digits = 2 if noun == "error" else 4
    typical = f"is typically {statistics.median(values):.{digits}g} and " if measure.watch else ""
    written = {
        CEILING: f"exceeds its bound of {measure.bound:g}",
        FLOOR: f"takes it through its floor of {measure.bound:g}",
    }.get(measure.parameter, f"exceeds `{measure.parameter}={_as_written(measure, measure.bound):g}`")
    worst = f"reached {max(values):.{digits}g}" if measure.way == UP else f"fell to {min(values):.{digits}g}"
    return f"The {noun} at `{measure.site}` {typical}{worst}: ordinary noise sometimes {written}."


def _with_suggestion(
    evidence: Evidence, measure: Measure, scale: Scale, values: list[float], profile: ErrorProfile
) -> ErrorProfile:
    """The forecasts are for the bound as written, a halfway one, the suggested one and one twice as wide."""
    for _ in range(2):
        tail = _fit(measure, scale, values)
        suggested = _writable(measure, scale, tail.bound_for(TARGET_RATE))
        fresh = _values(evidence, measure, SECONDS / 2)
        checked = Tally(sum(measure.beyond(value, suggested) for value in fresh), len(fresh))
        if checked.failures <= max(1, len(fresh) * TARGET_RATE * 5):
            break
        values = values + fresh
    now, then = scale.error(measure.bound), scale.error(suggested)
    halfway = scale.rounded(math.sqrt(now * then) or then / 2)
    bounds = [measure.bound, *([halfway] if now < scale.error(halfway) < then else []), suggested]
    forecasts = tuple(
        Forecast(
            bound,
            tail.rate_above(scale.error(bound)),
            scale.hides(bound, tail.quantile(0.9)),
            not tail.estimates(scale.error(bound)),
        )
        for bound in (*bounds, scale.rounded(2 * then))
    )
    written = _as_written(measure, suggested)
    return replace(profile, forecasts=forecasts, suggested=written, checked=checked, caveat=tail.caveat)


def _writable(measure: Measure, scale: Scale, error: float) -> float:
    if unit := DIGITS.get(measure.parameter):
        return float(unit * 10.0 ** math.ceil(math.log10(error / unit)))
    return scale.rounded(error)


def _as_written(measure: Measure, bound: float) -> float:
    return round(-math.log10(bound / unit)) if (unit := DIGITS.get(measure.parameter)) else bound
