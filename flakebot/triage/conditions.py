"""Conditions in words."""

from flakebot.model.trial import Condition, Order


def describe(condition: Condition) -> str:
    scope = (
        "the whole suite"
        if "." in condition.scope
        else ", ".join(f"`{path}`" for path in condition.scope[:3])
    )
    scope = scope or "its file"
    siblings = [f"`{test}`" for test in condition.siblings]
    if not siblings:
        listed = f"with {scope} imported"
    else:
        listed = "with " + (" and ".join(siblings) if len(siblings) < 3 else f"{len(siblings)} other tests")
    parts = [
        {
            Order.ALONE: "alone",
            Order.SUITE: f"in the usual order of {scope}",
            Order.SHUFFLED: f"in shuffled orders of {scope}",
            Order.LISTED: listed,
        }[condition.order]
    ]
    if condition.threads:
        parts.append(f"with {condition.threads} thread{'s' * (condition.threads > 1)}")
    if condition.load:
        where = " on one core" if condition.one_core else ""
        parts.append(f"beside {condition.load} CPU burner{'s' * (condition.load > 1)}{where}")
    schedule = condition.probes.get("schedule", {})
    if "switch" in schedule:
        parts.append("with threads switched as often as possible")
    if True in (schedule.get("jitter"), schedule.get("stagger")):
        parts.append("with threads paused at random")
    held = condition.probes.get("draws", {}).get("holds") or isinstance(schedule.get("stagger"), list)
    if held or "pause" in condition.probes:
        parts.append("with the interleaving forced")
    if "race" in condition.probes:
        parts.append("with `-race`")
    return ", ".join([*parts, *(f"with `{name}={value}`" for name, value in condition.env.items())])
