"""Ranks a trace's operations by the error that they add against a higher precision."""

from dataclasses import replace

from flakebot.diverge.results import AddedError
from flakebot.diverge.traces import StoredTrace

SHOWN = 10


def rank_errors(trace: StoredTrace) -> tuple[AddedError, ...]:
    worst: dict[tuple[str, str | None, str], AddedError] = {}
    for key, stream in trace.streams.items():
        for event in stream.events() if stream.header.reference else ():
            if event.error:
                place = event.place(key.rank)
                found = AddedError(place, event.outputs[0].dtype, *event.error, calls=0)
                site = (place.title, place.phase, place.source)
                known = worst.get(site, found)
                worst[site] = replace(max(known, found, key=lambda error: error.share), calls=known.calls + 1)
    ranked = sorted(worst.values(), key=lambda error: -error.share)
    return tuple(error for error in ranked[:SHOWN] if error.share)
